import re
import runpy
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest

ROOT = Path(__file__).parents[2]

matplotlib.use("agg")
pytestmark = pytest.mark.filterwarnings("error")


def check_gradient_descent(namespace):
    expected = np.linalg.lstsq(namespace["X"], namespace["score"], rcond=None)[0]
    np.testing.assert_allclose(namespace["exact"].coef, expected)
    np.testing.assert_allclose(namespace["theta"], expected, atol=0.01)
    np.testing.assert_allclose(namespace["descent_model"].coef, namespace["theta"])
    assert (np.diff(namespace["errors"]) < 0).all()


def check_raising_the_degree(namespace):
    expected = [0.8919326382437994, 0.937213227713278, 0.938489530798705]
    assert [model.r2 for model in namespace["models"]] == pytest.approx(expected, rel=1e-12)


def check_overfitting(namespace):
    expected = [4.674272359175, 2.215915972160, 1.514039944256, 0, 0]
    assert namespace["table"]["rmse"][[1, 2, 15, 29, 99]] == pytest.approx(expected, abs=1e-11)
    assert namespace["table"].best == namespace["decomposition"]["total"].argmin() == 2


def check_surface(namespace):
    training, new = (namespace["model"].evaluate(data=data).rmse for data in namespace["rows"].values())
    assert training < 1 < 10 < new  # the noise is 1


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.stem)
def test_an_example_runs_and_draws_the_images_of_the_tutorial(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = runpy.run_path(str(example))
    plt.close("all")
    globals()[f"check_{example.stem}"](namespace)
    images = {path.name for path in tmp_path.iterdir()}
    assert images == {*re.findall(r"\w+\.png", namespace["__doc__"])}
    tutorial = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
    for image in images:
        assert f"(images/{image})" in tutorial
        assert (ROOT / "docs" / "images" / image).is_file()
