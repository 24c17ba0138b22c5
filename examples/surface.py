"""A surface over two columns at degrees 1, 2 and 15, evaluated on its own rows and on new ones.

Writes surface.png into the current directory.
"""

import matplotlib.pyplot as plt
import numpy as np

import polywise as pw

rng = np.random.default_rng(0)


def generate_rows(row_count):
    a, b = rng.uniform(-3, 3, (2, row_count))
    return {"a": a, "b": b, "z": 1 + a + 0.5 * a**2 + 0.6 * b**2 - 0.3 * a * b + rng.normal(0, 1, row_count)}


rows = {"training": generate_rows(300), "new": generate_rows(300)}
figure, panels = plt.subplots(1, 3, figsize=(11, 3.6), subplot_kw={"projection": "3d"})
figure.subplots_adjust(left=0, right=0.97, bottom=0.02, top=0.93, wspace=0.08)

print("degree  rows      mean error    variance      RMSE")
for degree, panel in zip((1, 2, 15), panels, strict=True):
    model = pw.fit(y="z", data=rows["training"], degree=degree)
    for name, data in rows.items():
        scores = model.evaluate(data=data)
        print(f"{degree:6}  {name:8}  {scores.mean_error:z10.3f}  {scores.variance:10.3f}  {scores.rmse:8.3f}")
    pw.plot.fit(model, data=rows["training"], ax=panel, equation=False).set_title(f"degree {degree}")
pw.plot.save(panels, "surface.png", dpi=90)
