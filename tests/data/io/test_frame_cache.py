import numpy as np
import polars as pl
import pytest

import polywise as pw
from polywise.data.io import reader
from support.models import assert_models_equal


@pytest.mark.parametrize(("max_bytes", "expected_count"), [(2**27, 1), (1000, 2)])
def test_a_file_is_parsed_again_only_if_its_columns_are_large(monkeypatch, tmp_path, max_bytes, expected_count):
    x = np.random.default_rng(0).normal(size=500)
    frame = pl.DataFrame({"x": x, "y": x**2 + np.cos(1000 * x)})
    frame.write_csv(tmp_path / "rows.csv")
    calls, iter_batches = [], reader.FileTable.iter_batches
    monkeypatch.setattr(reader, "_MAX_CACHED_BYTES", max_bytes)
    monkeypatch.setattr(reader.FileTable, "iter_batches", lambda *values: calls.append(1) or iter_batches(*values))
    assert_models_equal(pw.fit("x", "y", data=tmp_path / "rows.csv"), pw.fit("x", "y", data=frame))
    assert len(calls) == expected_count
