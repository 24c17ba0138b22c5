"""Multiple linear regression by gradient descent, beside the exact answer.

Writes descent.png into the current directory.
"""

import matplotlib.pyplot as plt
import numpy as np

import polywise as pw

rng = np.random.default_rng(0)
hours, sleep = rng.normal(size=(2, 200))
score = 60 + 8 * hours + 3 * sleep + rng.normal(0, 3, 200)

# The textbook method takes a design matrix, whose column of ones stands for the constant.
X = np.column_stack([np.ones(200), hours, sleep])
theta, errors = pw.descent.gradient_descent(X, score, learning_rate=0.1, max_iters=100)

data = {"hours": hours, "sleep": sleep, "score": score}
exact = pw.fit(y="score", data=data, degree=1)
print(pw.Table({"term": exact.terms, "descent": theta, "exact": exact.coef}))

# The plane of the descent: a linear fit to its own predictions has the coefficients theta.
descent_model = pw.fit(y="score", data=data | {"score": pw.descent.hypothesis(X, theta)}, degree=1)

figure = plt.figure(figsize=(10, 4.2), layout="constrained")
pw.plot.descent(errors, ax=figure.add_subplot(1, 2, 1)).set_title("The error falls")
plane = pw.plot.fit(descent_model, data=data, ax=figure.add_subplot(1, 2, 2, projection="3d"))
pw.plot.save(plane, "descent.png", dpi=90)
