"""Seeded fuzzing of the layout detection."""

import csv
import io
import random
from contextlib import suppress

import polars as pl
import pytest

from polywise.data.file_options import File
from polywise.data.io import byte_stream, delimited
from polywise.data.io.reader import open_table
from polywise.errors import InputError
from support.file_tables import infer_kind, iter_frames, iter_records

SEED = 0
TOKENS = [
    *',,,;;\t  |\n\n\n\r""#\0é−%$()',
    *("1", "2.5", "3,5", "1,234", "-", "NA", "x", "y", "Total", "kg", "1e999", "sep=;", "٣", "\ufeff"),
    *("2020-01-31", "01/02/2020", "13.01.20", "10:30", "Jan 2020", "0000-01-01", "Data:", "NIST/ITL StRD"),
]
TABLES = ["x,y,z\n" + "1,2.5,a\n" * 6, "T\n\nd;v\n" + "31.01.2020;2,5\n" * 6, "# a b\n" + "1 2\n" * 6, ""]


@pytest.fixture(params=[byte_stream.CHUNK_BYTES, 16], ids=["whole", "in chunks"])
def chunk_size(request, monkeypatch):
    monkeypatch.setattr(byte_stream, "CHUNK_BYTES", request.param)
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 4 * request.param)


def count_readable_columns(path, **options):
    """Read the first columns, any of which may be refused with InputError, and count those that are accepted."""
    accepted_count = 0
    with suppress(InputError):
        table = open_table(File(path, **options))
        assert len(set(table.names)) == len(table.names)
        for name in table.names[:4]:
            assert infer_kind(table, name) in ("number", "date", "text", "empty")
            with suppress(InputError):
                assert all(len(written) == len(typed) for written, typed in iter_records(table, [name]))
                assert all(frame.columns == [name] for frame in iter_frames(table, [name]))
                accepted_count += 1
    return accepted_count


@pytest.mark.filterwarnings("ignore::polywise.FitWarning")
@pytest.mark.usefixtures("chunk_size")
def test_damaged_text_gives_rows_or_a_message(tmp_path):
    rng = random.Random(SEED)
    accepted_count = 0
    for _ in range(250):
        parts = list(rng.choice(TABLES) * rng.choice([1, 3]))
        for _ in range(rng.choice([1, 3, 30])):
            index = rng.randint(0, len(parts))
            parts[index : index + rng.randint(0, 2)] = [rng.choice(TOKENS)]
        (tmp_path / "a").write_bytes("".join(parts).encode(rng.choice(["utf-8"] * 6 + ["utf-16", "cp1252"]), "replace"))
        accepted_count += count_readable_columns(tmp_path / "a", header=rng.choice([None, None, True, False])) > 0
    assert accepted_count >= 100


@pytest.mark.parametrize("write", [pl.DataFrame.write_parquet, pl.DataFrame.write_excel])
def test_damaged_binary_files_give_rows_or_a_message(tmp_path, write):
    rng, buffer = random.Random(SEED), io.BytesIO()
    write(pl.DataFrame({"x": [1.5, 2.5], "site": ["a", "b"]}), buffer)
    accepted_count = 0
    for _ in range(60):
        content = bytearray(buffer.getvalue())
        content[rng.randrange(len(content))] = rng.randrange(256)
        (tmp_path / "a").write_bytes(content[: rng.choice([None, None, rng.randrange(len(content))])])
        accepted_count += count_readable_columns(tmp_path / "a") > 0
    assert accepted_count >= 10


def test_what_the_csv_module_writes_is_read_back(tmp_path, monkeypatch):
    monkeypatch.setattr(byte_stream, "CHUNK_BYTES", 256)
    rng = random.Random(SEED)
    for _ in range(60):
        words = ["a" + "".join(rng.choices('b ,;"\n#\t|', k=rng.randint(0, 3))) + "z" for _ in range(3)]
        rows = [
            [rng.uniform(-9, 9), rng.choice(words), rng.choice([None, 1.5, 20.0])] for _ in range(rng.choice([3, 200]))
        ]
        order = rng.sample(range(3), 3)
        with (tmp_path / "a").open("w", newline="") as file:
            writer = csv.writer(file, delimiter=rng.choice(",;\t|"), quoting=rng.choice([0, 1, 2]))
            writer.writerows([row[index] for index in order] for row in [["u", "note", "w"], *rows])
        frames = iter_frames(open_table(File(tmp_path / "a")), ["u", "note", "w"])
        assert [list(row) for frame in frames for row in frame.rows()] == rows
