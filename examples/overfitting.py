"""Underfitting and overfitting, bias and variance, on 30 noisy points about a parabola.

Writes overfitting.png, sweep.png and bias_variance.png into the current directory.
"""

import matplotlib.pyplot as plt
import numpy as np

import polywise as pw


def compute_true_curve(x):
    return 2 + 3 * x - 0.5 * x**2


rng = np.random.RandomState(0)
x = rng.rand(30) * 10
y = compute_true_curve(x) + rng.randn(30) * 2

table = pw.compare_degrees(x, y, degrees=range(100))
for degree in (1, 2, 15, 29, 99):
    print(f"degree {degree}: training RMSE {table['rmse'][degree]:.4f}, cross-validated {table['cv_rmse'][degree]:.4f}")
print(f"best: {table.best}")

fits = {"degree 1: underfits": table.models[1], "degree 2": table.models[2], "degree 15: overfits": table.models[15]}
pw.plot.save(pw.plot.fit(fits, x, y), "overfitting.png", dpi=90)

_, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
pw.plot.degrees(table, textbook=True, ax=left).set_title("The textbook's curves")
pw.plot.degrees(pw.compare_degrees(x, y), ax=right).set_title("The error on held-out rows")
pw.plot.save(left, "sweep.png", dpi=90)

new_x = np.linspace(x.min(), x.max(), 200)
decomposition = pw.bias_variance(x, y, degrees=range(11), truth=compute_true_curve, noise=2, at=new_x)
print(decomposition)
pw.plot.save(pw.plot.bias_variance(decomposition), "bias_variance.png", dpi=90)
