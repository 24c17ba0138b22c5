"""Workbooks."""

import zipfile
from datetime import date, datetime, time, timedelta

import openpyxl
import polars as pl
import pytest

from polywise.data.file_options import File
from polywise.data.io.reader import open_table
from polywise.errors import FitWarning, InputError
from support.file_tables import iter_frames


def read_table(path, labels=(), **options):
    table = open_table(File(path, **options))
    return pl.concat(iter_frames(table, table.names, labels), how="vertical_relaxed")


@pytest.fixture
def write_workbook(tmp_path):
    def write_content(**sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return write_content


def test_a_sheet_keeps_every_digit_among_titles_and_totals(write_workbook):
    rows = [
        [date(2024, 1, 2), 0.123456789012345, "a"],
        [date(2024, 1, 3), 1.5e-13, "b"],
        [date(2024, 1, 4), "n/a", "a"],
    ]
    path = write_workbook(
        Data=[["Results"], [], *([None, *row] for row in [["day", "y", "site"], *rows, ["Total", 1]])]
    )
    with pytest.warns(FitWarning, match="dropped the row 'Total, 1'"):
        frame = read_table(path)
    assert frame.to_dict(as_series=False) == {
        "day": [datetime(2024, 1, day) for day in (2, 3, 4)],
        "y": [0.123456789012345, 1.5e-13, None],
        "site": ["a", "b", "a"],
    }
    assert open_table(File(path)).head["day"][0] == "2024-01-02"


@pytest.mark.parametrize("decimal", [None, ","])
def test_numbers_typed_as_text_do_not_disturb_true_numbers(write_workbook, decimal):
    path = write_workbook(Data=[["x", "y", "n"], [1.234, "2,5", "1.500"], [2.345, "1.234,5", "12"]])
    assert read_table(path, decimal=decimal).rows() == [(1.234, 2.5, 1500), (2.345, 1234.5, 12)]


def test_true_numbers_and_text_in_one_column(write_workbook):
    assert read_table(write_workbook(Data=[["x", "y"], [1, 1.234], [2, "3,5"]])).rows() == [(1, 1.234), (2, 3.5)]


def test_choosing_a_sheet(write_workbook):
    path = write_workbook(Notes=[["Read me"]], First=[["x", "y"], [1, 2], [3, 4]], Second=[["x", "y"], [5, -200]])
    with pytest.warns(FitWarning, match="sheet 'First' and not 'Notes', 'Second'.*--sheet"):
        assert read_table(path).rows() == [(1, 2), (3, 4)]
    assert read_table(path, sheet="second", missing=-200).rows() == [(5, None)]
    assert read_table(path, sheet=3, labels=["x"]).rows() == [("5", -200)]
    with pytest.raises(InputError, match=r"no sheet 'Third'\. The sheets are 'Notes', 'First', 'Second'"):
        read_table(path, sheet="Third")


def test_an_empty_workbook_and_text_among_numbers(write_workbook):
    with pytest.raises(InputError, match="empty"):
        read_table(write_workbook(Data=[]))
    with pytest.raises(InputError, match="row 2, holds 'lost'"):
        read_table(write_workbook(Data=[["x", "y"], [1, 2], [2, "lost"], [3, 4]]))


def set_cell(path, reference, **attributes):
    book = openpyxl.load_workbook(path)
    for name, value in attributes.items():
        setattr(book.active[reference], name, value)
    book.save(path)


@pytest.mark.parametrize(("number_format", "expected"), [("0%", [5, 7]), ("0.0%", [5, 7]), ('0"%"', [0.05, 0.07])])
def test_percent_cells_have_their_displayed_value(write_workbook, number_format, expected):
    path = write_workbook(Data=[[None, "x", "y"], [None, 0.05, 1], [None, 0.07, 2]])
    for reference in ("B2", "B3"):
        set_cell(path, reference, number_format=number_format)
    assert read_table(path).to_dict(as_series=False) == {"x": expected, "y": [1, 2]}


def test_time_and_duration_cells_have_no_date(write_workbook):
    path = write_workbook(Data=[["t", "d"], [time(1), timedelta(days=61)], [time(6, 30), timedelta(hours=1.5)]])
    assert open_table(File(path)).head["t"].to_list() == ["01:00:00", "06:30:00"]
    assert read_table(path)["d"].to_list() == [timedelta(days=61), timedelta(hours=1.5)]


def test_a_distant_cell_is_refused(write_workbook):
    path = write_workbook(Data=[["x", "y"], [1, 2], [3, 4]])
    set_cell(path, "XFD1048576", value=1)
    with pytest.raises(InputError, match="A1:XFD1048576"):
        read_table(path)


def test_a_spill_error_in_a_workbook_with_the_wrong_extension(write_workbook, tmp_path):
    path = write_workbook(Data=[["x", "y"], [1, "#N/A"], [3, 4]])
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(tmp_path / "a.xls", "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b"#N/A", b"#SPILL!"))
    assert read_table(tmp_path / "a.xls").rows() == [(1, None), (3, 4)]


def test_ods_time_cells(tmp_path):
    cell = '<table:table-cell office:value-type="{}" office:{}="{}"/>'.format
    rows = "".join(
        f"<table:table-row>{cell('time', 'time-value', f'PT0{hour}H00M00S')}{cell('float', 'value', hour)}"
        "</table:table-row>"
        for hour in (1, 2)
    )
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f'<document><table:table table:name="Data">{rows}</table:table></document>')
    assert open_table(File(tmp_path / "a.ods")).head.rows() == [("01:00:00", "1"), ("02:00:00", "2")]
