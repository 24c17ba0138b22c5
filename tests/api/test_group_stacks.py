"""Many groups are predicted and saved as arrays, and must behave as one model for each group does."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest

import polywise as pw
from polywise.serialization import container
from tests.support.models import assert_models_equal, record_behavior

pytestmark = pytest.mark.filterwarnings("ignore::polywise.FitWarning", "ignore::polywise.ExtrapolationWarning")


def create_table(seed=0):
    """300 shuffled groups: one is empty, some are too small, one has a remote row, and one is long."""
    random = np.random.default_rng(seed)
    sizes = np.append(random.integers(8, 30, 296), [1, 2, 3, 5000])
    g = random.permutation(np.repeat(random.permutation(300), sizes))
    x, z = random.uniform(1, 2, (2, len(g)))
    x[np.flatnonzero(g == 5)[0]] = 1e5
    y = np.where(g == 9, np.nan, 9 + (g % 3) * np.minimum(x, 2) ** 3 + random.normal(0, 0.05, len(g)))
    day = np.datetime64("2020-01-01") + random.integers(0, 900, len(g))
    return pd.DataFrame({"g": g, "x": x, "z": z, "day": day, "w": random.integers(1, 4, len(g)), "y": y})


@pytest.mark.parametrize(
    "options",
    [
        {"x": "x", "y": "y"},
        {"x": "x", "y": "log(y)", "degree": 3, "weights": "w"},
        {"x": ["x", "z"], "y": "y", "degree": 2, "interactions": False, "counts": "w"},
        {"x": "day", "y": "y", "degree": 2},
        {"x": "log(x)", "y": "y", "degree": 2},
    ],
)
def test_stacked_groups_equal_separate_fits(tmp_path, options):
    table = create_table()
    groups = pw.fit_groups(by="g", data=table, **options)
    groups.save(tmp_path / "groups.json")
    loaded = pw.load(tmp_path / "groups.json")
    assert json.loads((tmp_path / "groups.json").read_text())["stacks"]
    assert (list(loaded), loaded.empty, loaded.aliased) == (list(groups), [9], groups.aliased)
    pd.testing.assert_frame_equal(*(pd.DataFrame(dict(each.table())) for each in (loaded, groups)))

    table.loc[3, ["x", "day"]] = None
    expected = np.full(len(table), np.nan)
    for key, model in groups.items():
        expected[table["g"] == key] = model.predict(table[table["g"] == key])
    np.testing.assert_array_equal(groups.predict(table), expected)
    np.testing.assert_array_equal(loaded.predict(table), expected)
    np.testing.assert_array_equal(loaded.predict(table[:40]), expected[:40])

    for key in range(0, 300, 50):
        rows = create_table().query(f"g == {key}")
        assert_models_equal(loaded[key], pw.fit(data=rows, **options), rtol=1e-9)
        assert record_behavior(loaded[key], rows, 10) == record_behavior(groups[key], rows, 10)


@pytest.mark.parametrize("degree", [1, 2, 6])
def test_groups_warn_exactly_when_the_model_of_a_row_does(degree):
    def list_warnings(predict, rows):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            predict(rows)
        return [str(warning.message) for warning in caught]

    groups, random = pw.fit_groups("x", "y", "g", degree, data=create_table()), np.random.default_rng(1)
    for key, x in zip(range(10, 110), random.uniform(0.8, 2.2, 100), strict=True):
        row = {"g": [key], "x": [x]}
        assert list_warnings(groups.predict, row) == list_warnings(groups[key].predict, row)


@pytest.mark.parametrize(("name", "source"), [("degrees", "groups"), ("groups", "degrees"), ("bases", "ranges")])
def test_a_stack_with_inconsistent_arrays_is_refused(tmp_path, name, source):
    path = tmp_path / "groups.json"
    pw.fit_groups("x", "y", "g", 1, data=create_table()).save(path)
    fields = json.loads(path.read_text())
    arrays = fields["stacks"][0]["arrays"]
    arrays[name] = arrays[source]
    values = {key: value for key, value in fields.items() if key not in ("format", "version", "checksum")}
    path.write_text(json.dumps(fields | {"checksum": container._compute_checksum(values)}))
    with pytest.raises(pw.InputError, match=r"damaged.*(out of|length|reshape)"):
        pw.load(path)
