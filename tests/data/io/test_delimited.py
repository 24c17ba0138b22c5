"""Delimited text: each form of a table gives the clean file's rows, or a message."""

import bz2
import gzip
import io
import lzma
import sys
import zipfile
from datetime import datetime

import polars as pl
import pytest

from polywise.data.file_options import File
from polywise.data.io import byte_stream, delimited
from polywise.data.io.reader import open_table
from polywise.errors import FitWarning, InputError
from support.file_tables import infer_kind, iter_frames, iter_records

CLEAN = "x,y,site\n1,2.5,north\n2,-3.25,south\n3,1400.5,north\n"
ROWS = [(1, 2.5, "north"), (2, -3.25, "south"), (3, 1400.5, "north")]
BODY = CLEAN.partition("\n")[2]


@pytest.fixture
def write_file(tmp_path):
    def write_content(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_content


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a file of a few thousand rows span many chunks and blocks."""
    monkeypatch.setattr(byte_stream, "CHUNK_BYTES", 1024)
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 4096)


def read_table(path, columns=None, **options):
    table = open_table(File(path, **options))
    return pl.concat(iter_frames(table, columns or table.names), how="vertical_relaxed")


def zip_members(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return buffer.getvalue()


FORMS = {
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zip_members({"data/": "", "data/table": CLEAN, "__MACOSX/data/._table": "metadata"}),
    "double-spaced": CLEAN.replace("\n", "\n\n"),
    "end of header": "Gain,1,2\nRate,3,4\n***End_of_Header***\n" + CLEAN,
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled line ends": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "spaces": CLEAN.replace(",", "   ").replace("\n", " \n  "),
    "spaces after commas": CLEAN.replace(",", ", ").replace("north", '"north"'),
    "german": CLEAN.replace(",", ";").replace(".", ",").replace("1400", "1.400"),
    "decimal commas and spaces": CLEAN.replace(",", " ").replace(".", ","),
    "thousands": CLEAN.replace("1400.5", '"1,400.5"'),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without bom": CLEAN.encode("utf-16-le"),
    "utf-32": CLEAN.encode("utf-32"),
    "gzip": gzip.compress(CLEAN.encode("utf-16")),
    "title": "Run 3, Monday\n\n" + CLEAN,
    "padded details": "Operator,Ann,\nRuns,5,\n,,\n" + CLEAN,
    "comments": '# a 5" pipe, 2, 3\n' + CLEAN.replace("2,-", "# recalibrated\n#9,9,west\n2,-"),
    "commented header": "# made by a script\n# " + CLEAN.replace(",", " "),
    "units": "x,y,site\ns,m/s,-\n" + BODY,
    "units in words": "x,y,site\nticks,furlongs,name\n" + BODY,
    "groups": "in,out,\n" + CLEAN,
    "markdown": "|x|y|site|\n|---|---|---|\n" + "".join(f"|{line.replace(',', '|')}|\n" for line in BODY.split()),
    "ruled": CLEAN.replace(",", " | ").replace("site\n", "site\n---+---+---\n") + "(3 rows)\n",
    "boxed": "".join(f"+---+---+---+\n|{line.replace(',', '|')}|\n" for line in CLEAN.split()) + "+---+---+---+\n",
    "details as JSON": '{"run": 3}\n' + CLEAN,
    "empty rows and columns": "".join(f",{line},,\n,,,,,\n" for line in CLEAN.split()),
    "trailing separator": "x,y,site\n" + BODY.replace("\n", ",\n"),
    "repeated header": CLEAN.replace("3,14", "x,y,site\n3,14"),
    "total": CLEAN + "Total,1399.75,\n",
    "notes": CLEAN + "\nSource: the lab, 2020\nAll rights reserved\n" + ",,\n" * 100,
}


TOTALS = pytest.mark.filterwarnings("ignore:.*the row 'Total")


@TOTALS
@pytest.mark.parametrize("form", FORMS)
def test_forms_of_one_table(write_file, form):
    frame = read_table(write_file(FORMS[form]))
    assert (frame.columns, frame.rows()) == (["x", "y", "site"], ROWS)


@TOTALS
@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("1,2\n3,4\n", {"c1": [1, 3], "c2": [2, 4]}),
        ("Results\n1 2\n3 4\n", {"c1": [1, 3], "c2": [2, 4]}),
        ("NA,2\n3,4\n", {"c1": [None, 3], "c2": [2, 4]}),
        ("a,2\nb,4\n", {"c1": ["a", "b"], "c2": [2, 4]}),
        ("x\n1,5\n2,5\n", {"x": [1.5, 2.5]}),
        ("x y\n1 200\n2 400\n", {"x": [1, 2], "y": [200, 400]}),
        ("^x$,^y$\n1,a\nNA,b\n", {"^x$": [1, None], "^y$": ["a", "b"]}),
        ("dose given\n1\nNA\n", {"dose given": [1, None]}),
        ("x,y\n1,\n,\nNA,NA\n3,4\n", {"x": [1, None, 3], "y": [None, None, 4]}),
        (",x,x\n0,1,2\n", {"Unnamed: 0": [0], "x": [1], "x.1": [2]}),
        (",0,1\n0,1.5,2\n1,3,4\n", {"Unnamed: 0": [0, 1], "0": [1.5, 3], "1": [2, 4]}),
        ('"x" "y"\n"1" 5 6\n"2" 7 8\n', {"Unnamed: 0": [1, 2], "x": [5, 7], "y": [6, 8]}),
        ("time,400,410\n1,2,3\n", {"time": [1], "400": [2], "410": [3]}),
        ("land,2019,2020,2021\nfr,1,2,3\n", {"land": ["fr"], "2019": [1], "2020": [2], "2021": [3]}),
        ("land,2015,2020\nfr,1,2\n", {"land": ["fr"], "2015": [1], "2020": [2]}),
        ("id,400,450,500\na,1,2,4\n", {"id": ["a"], "400": [1], "450": [2], "500": [4]}),
        ("a,1990,2005\nb,1985,2001\n", {"c1": ["a", "b"], "c2": [1990, 1985], "c3": [2005, 2001]}),
        ("1,,2\n3,,4\n", {"c1": [1, 3], "c3": [2, 4]}),
        ('"x","y"\n"1",5,6\n"2",7,8\n', {"Unnamed: 0": [1, 2], "x": [5, 7], "y": [6, 8]}),
        ("t (s) v (m/s)\n1 2\n", {"t (s)": [1], "v (m/s)": [2]}),
        ("home town  n\nNew York   1\nRome       2\n", {"home town": ["New York", "Rome"], "n": [1, 2]}),
        ('x,note\n1,"a\n""b"",c"\n2,5" pipe\n', {"x": [1, 2], "note": ['a\n"b",c', '5" pipe']}),
        ("x,y,note\n1,2\n3,4,ok\n", {"x": [1, 3], "y": [2, 4], "note": [None, "ok"]}),
        ("id,y\n#a,1\n#b,NA\n", {"id": ["#a", "#b"], "y": [1, None]}),
        ("grade,y\nGood,1\nAverage,2\n", {"grade": ["Good", "Average"], "y": [1, 2]}),
        ("site,y\na,1\nb,2\nTotal,3\n", {"site": ["a", "b"], "y": [1, 2]}),
        ("site,y\nTotal,1\nb,2\nTotal,3\n", {"site": ["Total", "b", "Total"], "y": [1, 2, 3]}),
        ("site,y\na,1\nb,\n", {"site": ["a", "b"], "y": [1, None]}),
        ("By,Ann\nOn,2024-01-05\n\nsite,y\na,1\nb,2\n", {"site": ["a", "b"], "y": [1, 2]}),
        ("a,b\nred,big\n", {"a": ["red"], "b": ["big"]}),
    ],
)
def test_layouts(write_file, content, columns):
    assert read_table(write_file(content)).to_dict(as_series=False) == columns


@pytest.mark.parametrize(
    ("content", "rows", "note"),
    [
        ("firm,y\nBP,1\nShell,2\nTotal,7\n", 3, "read the row 'Total, 7' as data"),
        pytest.param("x,y\n" + "1,2\n" * 3000 + "Mean,2\nTotal,6000\n", 3000, "'Mean, 2' and 1 more", id="long"),
        ("site,y\na,1\nb,2\nMean,1.5\n", 2, "dropped the row 'Mean, 1.5'"),
        ("site,y\na,1\nb,2\nTotal sales,3\n", 2, "dropped the row 'Total sales, 3'"),
        ("site,y\na,1\nSubtotal,1\nb,2\nSubtotal,2\n", 2, "dropped the row 'Subtotal, 1' and 1 more"),
        ("0,1\n1.5,2.5\n2.5,4\n", 3, "read the row '0, 1' as data.*--header"),
        ("id,1,2\na,1.5,2.5\nb,2.5,4\n", 3, "--header"),
    ],
)
def test_a_heuristic_decision_warns_once(write_file, content, rows, note):
    table = open_table(File(write_file(content)))
    with pytest.warns(FitWarning, match=rf"table\.csv: .*{note}") as notes:
        assert [sum(map(len, iter_frames(table, table.names))) for _ in range(2)] == [rows, rows]
    assert len(notes) == 1


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        ("cp1252", "T °C"),
        ("cp1252", "año"),
        ("cp1252", "São"),
        ("cp1252", "é"),
        ("cp1252", "ÄÖÜ"),
        ("utf-8", "±"),
        ("utf-8", "½"),
        ("utf-8", "Температура"),
        ("utf-16", "圧力です"),
    ],
)
def test_code_pages(write_file, encoding, name):
    assert read_table(write_file(f"x,{name}\n1,2\n".encode(encoding))).columns == ["x", name]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("rows", [200, 300_000])
def test_a_column_full_of_accents(write_file, encoding, rows):
    frame = read_table(write_file(("xy,unit\n" + "1,€\n" * rows).encode(encoding)))
    assert frame["unit"].to_list() == ["€"] * rows


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (" \n\n", "empty"),
        (bytes(range(256)) * 8, "not"),
        (gzip.compress(CLEAN.encode())[:-9], "cannot be read"),
        ('[{"x":1,"y":2},\n{"x":2,"y":3}]', "JSON"),
        ('{\n "x": [1, 2],\n "y": [2, 3]\n}', "JSON"),
        ("<html>\n<table><tr><td>1</td></tr></table>", "HTML"),
        (b"PK\x03\x04 broken", "not a workbook"),
        (zip_members({"a.csv": CLEAN, "b.csv": CLEAN}), "2 files"),
        (lzma.compress(CLEAN.encode())[:-20], "cannot be read"),
        (b"PAR1\x15\x04 broken", "not a Parquet"),
        ("x,y\n1,2\n3,4,5\n6,7\n", "line 3 has 3 cells"),
        ("x,y\n1,2\n3,4\n5", "line 4 has 1 cell "),
        ("x,y\n1,2,5\n2,3,5\n", "header has 2 cells"),
        ("x,y\nabout 1,2\n2,3\n3,4\n", "row 1, holds 'about 1'"),
        ("x,y\nND,ND\n2,3\n3,4\n", "row 1, holds 'ND'"),
        ("x,y\n1,2\n2,3\nlost,4\n", "row 3, holds 'lost'"),
        ("x,y\n<1,<2\n2,3\n3,4\n", "row 1, holds '<1'"),
        ("site,y\na,1\nb,2\n\nsite,z\nc,3\nd,4\n", "row 3, holds 'z'"),
        pytest.param("1 " * 20_001, "20,000 cells", id="wide"),
        pytest.param("\n" * 100_001, "100,000 lines", id="blank"),
        ("1,lost\n2,3\n3,4\n", "row 1, holds 'lost'"),
        ('x,y\n1,"1,234"\n2,"2,345"\n', "--decimal"),
        ("x;y\n1;1.234\n2;2.345\n", "--decimal"),
        ("x,y\n01/02/2020,1\n01/03/2020,2\n", "--dayfirst"),
    ],
)
def test_refusals(write_file, content, message):
    with pytest.raises(InputError, match=rf"table\.csv: .*{message}"):
        read_table(write_file(content))


def test_paths_that_are_no_file(tmp_path):
    for path, message in [
        (tmp_path, "directory"),
        (tmp_path / "gone.csv", "no file"),
        (tmp_path / "*.csv", "No file matches"),
        ("https://example.invalid/a.csv", "only local files"),
        ("a\0b", "no file"),
    ]:
        with pytest.raises(InputError, match=message):
            open_table(File(path))


@pytest.mark.parametrize(
    "options",
    [{"decimal": ";"}, {"separator": "ab"}, {"encoding": "hex"}, {"header": "yes"}, {"missing": None}],
)
def test_bad_settings(options):
    with pytest.raises(InputError, match=next(iter(options))):
        File("table.csv", **options)


def test_settings(write_file):
    assert read_table(write_file("1,2\n3,4\n"), header=True).to_dict(as_series=False) == {"1": [3], "2": [4]}
    assert read_table(write_file("a,b\nc,d\n"), header=False).rows() == [("a", "b"), ("c", "d")]
    assert read_table(write_file("x:y\n1:2\n"), separator=":").rows() == [(1, 2)]
    assert read_table(write_file("x;y\n1;1.234\n"), decimal=",").rows() == [(1, 1234)]
    assert read_table(write_file("x;y\n1,5;-200,0\n"), missing=-200).rows() == [(1.5, None)]
    assert read_table(write_file("x,Łódź\n1,2\n".encode("cp1250")), encoding="cp1250").columns == ["x", "Łódź"]


def test_only_asked_columns_raise_and_records_keep_the_rest(write_file):
    table = open_table(File(write_file("zip;x;y\n01234;1,50;2\n00777;?;oops\n")))
    assert (table.separator, table.decimal) == (";", ",")
    assert [infer_kind(table, name) for name in table.names] == ["number"] * 3
    [(written, typed)] = iter_records(table, ["x", "zip"], labels=["zip"])
    assert written.rows() == table.head.rows() == [("01234", "1,50", "2"), ("00777", "?", "oops")]
    assert typed.rows() == [(1.5, "01234"), (None, "00777")]


def test_several_files_are_matched_by_name(write_file, tmp_path):
    write_file("x,y\n1,2.5\n", "a.csv")
    write_file("Y;X\n4,5;3\n", "b.csv")
    write_file("x,y\n", "c.csv")
    table = open_table(File(tmp_path / "*.csv"))
    assert pl.concat(iter_frames(table, ["x", "y"])).rows() == [(1, 2.5), (3, 4.5)]
    assert pl.concat(written for written, _ in iter_records(table, ["x"])).rows() == [("1", "2.5"), ("3", "4,5")]
    assert [part.paths for part in table.list_files()] == [[str(tmp_path / f"{name}.csv")] for name in "abc"]
    write_file("x,z\n1,2\n", "d.csv")
    with pytest.raises(InputError, match=r"d\.csv: There is no column 'y'"):
        read_table(tmp_path / "*.csv")


def test_a_file_that_exists_is_not_a_glob(write_file):
    write_file("x\n1\n", "a1.csv")
    assert read_table(write_file("x\n2\n", "a[1].csv")).rows() == [(2,)]


def build_long_table(rows=3000, **overrides):
    lines = {index: f"{index},{index / 7!r}" for index in range(rows)} | {
        int(name[3:]): line for name, line in overrides.items()
    }
    return "x,y\n" + "\n".join(lines.values()) + "\n"


@pytest.mark.usefixtures("small_blocks")
class TestLongFiles:
    @TOTALS
    def test_batches_keep_every_bit_and_report_progress(self, write_file):
        table = open_table(File(write_file("Title\n" + build_long_table() + "\nTotal,1\nSource: us\n")))
        frames, progress = zip(*((frame, table.progress) for frame in iter_frames(table, ["y", "x"])), strict=True)
        assert len(frames) > 10
        assert pl.concat(frames).rows() == [(index / 7, index) for index in range(3000)]
        assert list(progress) == sorted(progress)
        assert progress[0] < 0.2 < progress[-1] == 1

    @pytest.mark.parametrize(
        ("line", "message"),
        [
            ("7,high", "'y', row 2,501, holds 'high'"),
            ("7,8,9", "line 2,502 has 3"),
            ("7", "line 2,502 has 1"),
        ],
    )
    def test_a_late_error_is_located(self, write_file, line, message):
        with pytest.raises(InputError, match=message):
            read_table(write_file(build_long_table(row2500=line)))

    def test_late_irregular_lines_are_read(self, write_file):
        content = build_long_table(row1500="x,y", row1800="# pause", row2100="", row2400="2400,NA", row2700=", ")
        expected = [
            (index, None if index == 2400 else index / 7)
            for index in range(3000)
            if index not in (1500, 1800, 2100, 2700)
        ]
        assert read_table(write_file(content)).rows() == expected

    def test_blank_lines_do_not_shift_line_numbers(self, write_file):
        content = build_long_table(row2500="7,8,9").replace("\n", "\n\n")
        with pytest.raises(InputError, match="line 5,003 has 3"):
            read_table(write_file(content))

    def test_blank_lines_after_the_header(self, write_file):
        content = build_long_table().replace("\n", "\n" * 5000, 1)
        assert read_table(write_file(content))["x"].to_list() == list(range(3000))

    def test_a_file_modified_between_passes_is_refused(self, write_file):
        path = write_file(build_long_table())
        table = open_table(File(path))
        assert sum(map(len, iter_frames(table, ["x"]))) == 3000
        path.write_text(build_long_table(3001))
        with pytest.raises(InputError, match="modified while"):
            list(iter_frames(table, ["x"]))

    def test_quoted_line_ends_and_a_late_code_page(self, write_file):
        notes = [f"a\nb,{index}" if index < 2900 else "Zürich" for index in range(3000)]
        content = "x,note\n" + "".join(f'{index},"{note}"\n' for index, note in enumerate(notes))
        assert read_table(write_file(content.encode("cp1252"))).rows() == list(enumerate(notes))

    def test_text_that_starts_like_compressed_data(self, write_file):
        assert read_table(write_file("term,y\n" + "x^2,1\n" * 3000)).rows() == [("x^2", 1)] * 3000

    def test_a_late_date_determines_the_order(self, write_file):
        frame = read_table(write_file("day,y\n" + "01/02/2020,1\n" * 3000 + "13/02/2020,2\n"))
        assert frame["day"].to_list() == [datetime(2020, 2, 1)] * 3000 + [datetime(2020, 2, 13)]

    @pytest.mark.parametrize("compress", [bytes, gzip.compress])
    def test_standard_input_can_be_read_again(self, monkeypatch, compress):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(compress(build_long_table().encode()))))
        table = open_table(File("-"))
        assert pl.concat(iter_frames(table, ["x"]))["x"].to_list() == list(range(3000))
        assert pl.concat(iter_frames(table, ["x"]))["x"].to_list() == list(range(3000))


def test_positions_count_empty_columns(write_file):
    path = write_file("x,,a,b\n1,,2,10\n2,,4,20\n")
    assert read_table(path, ["c1", "c3"]).rows() == [(1, 2), (2, 4)]
    with pytest.raises(InputError, match="no column 'c2'"):
        read_table(path, ["c2"])


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("x,1,2,3,4\ny,2,4,6,8\n", "y", "variables are in rows"),
        ("Время,Масса\n1,2.1\n2,3.9\n".encode("cp1251"), "Масса", "--encoding"),
    ],
)
def test_a_failed_lookup_names_its_cause(write_file, content, name, message):
    with pytest.raises(InputError, match=message):
        read_table(write_file(content), [name])


def test_header_of_years_may_omit_a_year(tmp_path):
    (tmp_path / "t.csv").write_text("land,1990,1991,1992,1994,1995\nfr,0,3,1500,4,9\nde,1,2,7,2100,8\n")
    assert open_table(File(tmp_path / "t.csv")).head.columns == ["land", "1990", "1991", "1992", "1994", "1995"]
