"""Summary rows are dropped wherever they occur, and data rows with similar labels are kept."""

import random
import statistics

import polars as pl
import pytest

from polywise.data.file_options import File
from polywise.data.io import byte_stream, delimited
from polywise.data.io.reader import open_table
from polywise.data.io.summary_rows import SummaryRowFilter
from polywise.errors import FitWarning
from support.file_tables import iter_frames

ROWS = [("a", 1.0, 12.0), ("b", 2.0, 14.5), ("c", 4.0, 16.0), ("d", 6.0, 19.0)]
FUNCTIONS = {"Total": sum, "Mean": statistics.mean, "Median": statistics.median, "SD": statistics.stdev, "Max": max}


def filter_rows(rows):
    frame = pl.DataFrame(rows, ["name", "x", "y"], orient="row")
    return next(SummaryRowFilter(frame, lambda: [frame], []).filter_batches([frame])).rows()


def build_summary(label, function, rows):
    return (label, *(round(function([row[index] for row in rows]), 2) for index in (1, 2)))


@pytest.mark.parametrize("label", FUNCTIONS)
def test_a_row_that_reports_a_statistic_is_dropped(label):
    assert filter_rows([*ROWS, build_summary(label, FUNCTIONS[label], ROWS)]) == ROWS


@pytest.mark.parametrize("label", [*FUNCTIONS, "Average", "All", "N", "SE"])
@pytest.mark.parametrize("index", range(5))
def test_a_name_is_kept(label, index):
    rows = [*ROWS[:index], (label, 3.0, 17.0), *ROWS[index:]]
    assert filter_rows(rows) == rows
    assert filter_rows([*rows, build_summary("Mean:", statistics.mean, rows)]) == rows


def test_a_total_above_its_rows_is_dropped():
    assert filter_rows([build_summary("Total", sum, ROWS), *ROWS]) == ROWS


def test_levels_with_coincidental_matches_are_kept():
    rng = random.Random(0)
    rows = [(rng.choice(["Good", "Average", "Max", "Total"]), *rng.choices([1.0, 2.0, 3.0], k=2)) for _ in range(500)]
    assert filter_rows(rows) == rows


def test_nested_totals_in_a_streamed_file(tmp_path, monkeypatch):
    monkeypatch.setattr(byte_stream, "CHUNK_BYTES", 1024)
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 4096)
    rng, rows, expected = random.Random(0), [], []
    for region in ("East", "West"):
        region_start = len(expected)
        for city in "ABC":
            group = [(city, rng.randint(1, 99) / 4, rng.randint(1, 99) / 4) for _ in range(400)]
            expected += group
            rows += [*group, build_summary(f"{region} {city} Total", sum, group)]
        rows.append(build_summary(f"{region} Total", sum, expected[region_start:]))
    (tmp_path / "a").write_text("name,x,y\n" + "".join(f"{name},{x},{y}\n" for name, x, y in rows))
    with pytest.warns(FitWarning, match="'East A Total.* and 7 more"):
        assert pl.concat(iter_frames(open_table(File(tmp_path / "a")), ["name", "x", "y"])).rows() == expected


@pytest.mark.parametrize(
    "levels",
    [["Total gastrectomy", "Subtotal gastrectomy"], ["Total", "Subtotal", "Biopsy"], ["1", "2", "3", "4", "all"]],
)
@pytest.mark.parametrize("order", ["random", "sorted", "cyclic"])
@pytest.mark.parametrize("repeat_count", [4, 100])
def test_a_level_named_like_a_subtotal_is_kept(levels, order, repeat_count):
    rng, labels = random.Random(0), levels * repeat_count
    labels = {"random": rng.sample(labels, len(labels)), "sorted": sorted(labels), "cyclic": labels}[order]
    rows = [(label, round(rng.gauss(60, 9), 1), round(rng.gauss(20, 5), 1)) for label in labels]
    assert filter_rows(rows) == rows


def test_a_rare_level_named_like_a_subtotal_is_kept():
    rows = [*ROWS[:2], ("Subtotal colectomy", 3.0, 17.0), *ROWS[2:]]
    assert filter_rows(rows) == rows


@pytest.mark.parametrize("label", ["Subtotal", "Subtotal region {}", "Region {} subtotal"])
@pytest.mark.parametrize("group_count", [1, 3, 50])
@pytest.mark.parametrize("is_above", [False, True])
def test_subtotals_that_are_out_of_date_or_above_their_rows_are_dropped(label, group_count, is_above):
    rng, rows, expected = random.Random(0), [], []
    for index in range(group_count):
        group = [("a", rng.lognormvariate(0, 1), rng.lognormvariate(0, 1)) for _ in range(5)]
        subtotal = build_summary(label.format(index), sum, group)
        expected += group if is_above else group[1:]
        rows += [subtotal, *group] if is_above else [*group[1:], subtotal]
    assert filter_rows(rows) == expected


def test_a_name_amid_the_data_is_kept_though_its_ratings_are_the_highest():
    rows = [("Ann", 5.0, 2.0), ("Bo", 3.0, 5.0), ("Max", 5.0, 5.0), ("Cy", 1.0, 2.0)]
    assert filter_rows(rows) == rows
