"""Saved and pickled models, and files that are damaged or newer."""

import json
import pickle
import random
import zlib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import polywise as pw
from polywise.serialization.container import VERSION
from support.oracle import ExactFit

SAVED = Path(__file__).parents[1] / "model_files"
DAYS = np.array([0, 9, 20, 31, 45, 52, 70, 88, 93, 110])
ROWS = {
    "day": np.datetime64("2024-01-05") + DAYS,
    "site": ["north", "south"] * 5,
    "load": [3.5, 1.0, 4.5, 2.0, 5.0, 0.5, 2.5, 4.0, 1.5, 3.0],
    "w": [1, 2, 0.5, 4, 1, 3, 2, 1, 0.25, 2],
    "y": [52.0, 47.5, 46.1, 41.8, 45.6, 42.0, 47.3, 55.9, 51.2, 63.4],
}
OPTIONS = [
    {"degree": 2, "weights": "w"},
    {"sigma": "w"},
    {"degree": 4, "counts": "w"},
    {"degree": 1, "intercept": False},
    {"terms": ["site", "day*load", "day^3"], "through": [("2024-02-01", "south", 1, 40)]},
    {"degree": 3, "ridge": "auto"},
]


def fit_model(**options):
    return pw.fit(["day", "site", "load"], "y", data=ROWS, **options)


@pytest.mark.filterwarnings("ignore::polywise.FitWarning")
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_a_saved_or_pickled_model_is_identical(options, tmp_path):
    model = fit_model(**options)
    model.save(tmp_path / "model.json")
    for copy in (pw.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert copy.summary() == model.summary()
        assert_array_equal(copy.coef, model.coef)
        assert_array_equal(copy.predict(ROWS), model.predict(ROWS))
        if not model.ridge:
            assert_array_equal(copy.interval(ROWS, "confidence"), model.interval(ROWS, "confidence"))


def test_an_ill_conditioned_model_keeps_every_bit(tmp_path):
    a, b, y = np.random.default_rng(0).normal(size=(3, 50))
    x = np.column_stack([a, a + 1e-3 * b]) * 1e-150
    model = pw.fit(x, y, 3)
    model.save(tmp_path / "model.json")
    assert_array_equal(pw.load(tmp_path / "model.json").interval(x), model.interval(x))


def test_a_model_holds_no_rows():
    small_model, large_model = (
        len(pickle.dumps(pw.fit(*np.random.default_rng(0).normal(size=(2, n)), 3))) for n in (10, 100_000)
    )
    assert large_model == small_model < 5000


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_file_of_every_format_version_loads_to_fixed_predictions(version):
    model = pw.load(SAVED / f"version-{version}.json")
    x = np.column_stack([np.arange(10) % 2, DAYS, ROWS["load"]])
    exact = ExactFit(x, ROWS["y"], [(), (0,), (1,), (2,), (1, 1), (1, 2), (2, 2)], weights=ROWS["w"])
    assert model.terms == ["1", "site[south]", "day", "load", "day^2", "day*load", "load^2"]
    assert_allclose(model.predict(["2024-03-01", "south", 2]), exact.predict([[1, 56, 2]]), rtol=1e-14)
    assert_allclose(model.predict(ROWS), exact.fitted, rtol=1e-14)
    assert_allclose(model.stderr, exact.stderr, rtol=1e-13)


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_groups_file_of_every_format_version_loads(version):
    groups = pw.load(SAVED / f"groups-version-{version}.json")
    assert list(groups) == ["north", "south"]
    for start in range(2):
        exact = ExactFit(np.array(ROWS["load"][start::2])[:, None], ROWS["y"][start::2], 2)
        assert_allclose(groups.predict(ROWS)[start::2], exact.fitted, rtol=1e-14)


def test_a_version_1_file_solves_within_its_fitted_range():
    model = pw.load(SAVED / "line-version-1.json")
    assert model.solve(10) == []
    assert model.optimum("min").x == 10


def test_a_byte_order_mark_is_ignored(load, text):
    assert load("\ufeff" + text).summary() == load(text).summary()


@pytest.fixture
def text():
    return (SAVED / f"version-{VERSION}.json").read_text()


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "model.json").write_bytes(content if isinstance(content, bytes) else content.encode())
        return pw.load(tmp_path / "model.json")

    return load


def test_a_newer_file_asks_for_an_upgrade(load):
    with pytest.raises(pw.InputError, match=f"version {VERSION + 1}.*upgrade"):
        load(json.dumps({"format": "polywise-model", "version": VERSION + 1, "all": "new"}))


def test_a_damaged_or_foreign_file_is_refused(load, text):
    foreign = ["", "[]", "[" * 100_000, '{"format": "other", "version": 9}', pickle.dumps(fit_model(degree=1))]
    for content in (*foreign, text[: len(text) // 2], text.replace("south", "youth")):
        with pytest.raises(pw.InputError, match="damaged, or is not a polywise model"):
            load(content)


def test_a_missing_file_or_directory_is_named(tmp_path):
    with pytest.raises(pw.InputError, match="nowhere"):
        pw.load(tmp_path / "nowhere.json")
    with pytest.raises(pw.InputError, match="nowhere"):
        fit_model(degree=1).save(tmp_path / "nowhere" / "model.json")


def test_a_reformatted_file_still_loads(load, text):
    assert load(json.dumps(json.loads(text), indent=4, sort_keys=True)).summary() == load(text).summary()


def test_a_changed_byte_is_refused_or_changes_nothing(load, text):
    rng, expected, refused = random.Random(0), load(text).predict(ROWS), 0
    for _ in range(400):
        content = bytearray(text.encode())
        content[rng.randrange(len(content))] = rng.choice(b'0123456789-e.,"[]{} \xff')
        try:
            assert_array_equal(load(bytes(content)).predict(ROWS), expected)
        except pw.InputError:
            refused += 1
    assert refused > 300


def mutate_value(value, rng):
    """The same JSON value with one mutation, mostly of the right type."""
    if isinstance(value, dict):
        key = rng.choice(list(value))
        return value | {key: mutate_value(value[key], rng)}
    if isinstance(value, list) and value:
        at = rng.randrange(len(value))
        new = rng.choice([[], [value[at]] * 2, *[[mutate_value(value[at], rng)]] * 4])
        return rng.choice([[], *[value[:at] + new + value[at + 1 :]] * 9])
    return rng.choice(
        {
            bool: [not value],
            int: [0, 1, 2, 7, 500, -1, 2**40],
            float: [0.0, -1.0, 0.5, 7.0, 1e308, -1e308, 1e-320],
            str: ["", "text", "date", "number", "counts", "sigma", "north", "load"],
        }.get(type(value), [1.0, [0], ["a"], [[0.0, 9.0, 0.0, 0.0]], [[0.0, -1.0, 0.0, 0.0]], [[]]])
    )


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::polywise.ExtrapolationWarning")
def test_an_edited_file_with_a_fresh_checksum_gives_only_results_or_refusals(load, text):
    rng, loaded = random.Random(0), 0
    fields = json.loads(text)
    header = {key: fields.pop(key) for key in ("format", "version", "checksum")}
    for _ in range(1500):
        edited = mutate_value(rng.choice([fields, mutate_value(fields, rng)]), rng)
        checksum = zlib.crc32(json.dumps(edited, sort_keys=True).encode())
        try:
            model = load(json.dumps(header | edited | {"checksum": checksum}))
            assert len(model.terms) == len(model.coef)
            model.summary(), model.predict(ROWS), model.derivative(ROWS), model.interval(ROWS, "confidence")
            loaded += 1
        except pw.InputError:
            pass
    assert 100 < loaded < 1400
