"""Published tables read to the sizes that their sources give."""

import polars as pl
import pytest

from polywise.data.file_options import File
from polywise.data.io.reader import open_table
from polywise.errors import InputError
from support.file_tables import iter_frames

SIZES = {
    "real/Auto.csv": (397, 9),
    "real/Wage.csv": (3000, 13),
    "real/Carseats.csv": (400, 12),
    "real/Advertising.csv": (200, 5),
    "real/auto-mpg.data": (398, 9),
    "real/auto-mpg.data.csv": (398, 9),
    "real/Folds5x2_pp.xlsx": (9568, 5),
    "real/Concrete_Data.xls": (1030, 9),
    "real/ENB2012_data.xlsx": (768, 10),
    "real/winequality-red.csv": (1599, 12),
    "real/AirQualityUCI.csv": (9357, 15),
    "real/airfoil_self_noise.dat": (1503, 6),
    "real/yacht_hydrodynamics.data": (308, 7),
    "real/co2_mm_mlo.csv": (798, 8),
    "real/GLB.Ts+dSST.csv": (143, 19),
    "real/brent-daily.csv": (9958, 2),
    "real/arsenic.csv": (32, 2),
    "real/whisky.csv": (10, 2),
    "real/ChemReact.csv": (14, 4),
}


def read_table(path, **options):
    table = open_table(File(path, **options))
    return pl.concat(iter_frames(table, table.names))


@pytest.mark.filterwarnings("ignore:.*read the sheet")
@pytest.mark.parametrize("name", SIZES)
def test_sizes(reference_data, name):
    assert read_table(reference_data / name).shape == SIZES[name]


@pytest.mark.filterwarnings("ignore:.*dropped the row")
@pytest.mark.parametrize(
    ("name", "x", "y", "row_count", "intercept"),
    [
        ("year_header.csv", "2019", "2021", 4, 0),
        ("year_header_step5.csv", "c2", "c4", 4, 0),
        ("summary_rows.csv", "x", "y", 4, 10),
        ("group_totals.csv", "x", "y", 4, 10),
        ("subtotal_early.csv", "x", "y", 72, 10),
        ("labview.lvm", "load", "strain", 199, 0),
        ("r_row_names.csv", "x", "y", 3, 0),
    ],
)
def test_irregular_layouts_give_a_slope_of_two(reference_data, name, x, y, row_count, intercept):
    frame = pl.concat(iter_frames(open_table(File(reference_data / "misread" / name)), [x, y]))
    assert len(frame) == row_count
    assert frame[y].to_list() == (intercept + 2 * frame[x]).to_list()


def test_nist_files(reference_data):
    paths = list((reference_data / "nist").glob("*.dat"))
    assert len(paths) == 11
    for path in paths:
        lines = [line.split() for line in path.read_text().splitlines()[59:] if line.strip()]
        frame = read_table(path)
        assert frame.columns == lines[0][1:]
        assert frame.rows() == [tuple(map(float, line)) for line in lines[1:]]


def test_air_quality_agrees_with_pandas(reference_data):
    import pandas as pd

    path = reference_data / "real/AirQualityUCI.csv"
    expected = pd.read_csv(path, sep=";", decimal=",", na_values=[-200])[:9357]
    actual = read_table(path, missing=-200)
    assert actual["Date"].to_list() == list(pd.to_datetime(expected["Date"], format="%d/%m/%Y"))
    for name in actual.columns[2:]:
        assert actual[name].to_list() == [
            None if pd.isna(value) or value == -200 else value for value in expected[name]
        ]


def test_a_printed_grid_is_refused(reference_data):
    with pytest.raises(InputError, match="printed grid"):
        open_table(File(reference_data / "real/type_k.tab"))
