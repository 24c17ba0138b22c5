"""What each further degree adds, on points about a quintic.

Writes raising_the_degree.png into the current directory.
"""

import numpy as np

import polywise as pw

rng = np.random.RandomState(1)
x = rng.rand(50, 1)
y = 0.7 * x**5 - 2.1 * x**4 + 2.3 * x**3 + 0.2 * x**2 + 0.3 * x + 0.4 * rng.rand(50, 1)

models = [pw.fit(x, y, degree=degree) for degree in (1, 2, 3)]
for model in models:
    print(f"degree {model.degree}: R² = {model.r2:.6f}")
print(pw.fit(x, y).summary())

pw.plot.save(pw.plot.fit(models, x, y), "raising_the_degree.png", dpi=90)
