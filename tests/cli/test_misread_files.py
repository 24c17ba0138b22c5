"""Small files that are easy to misread, through the command."""

import pytest


@pytest.fixture
def directory(reference_data):
    return reference_data / "misread"


def test_unique_labels_leave_the_quadratic_in_level(run_json, directory):
    fit = run_json("fit", directory / "unique_labels.csv", "--y", "pay")
    assert (fit["terms"], fit["coef"]) == (["1", "level", "level^2"], [9, 0, 1])
    assert "job" in str(fit["skipped"])


@pytest.mark.parametrize(
    ("name", "flags", "row_count", "slope", "note"),
    [
        ("id.csv", "--y y", 5, 2.05, "'ID'"),
        ("year_header.csv", "--x 2019 --y 2021", 4, 2, ""),
        ("year_header_step5.csv", "--x c2 --y c4", 4, 2, ""),
        ("summary_rows.csv", "--x x --y y", 4, 2, "Mean"),
        ("group_totals.csv", "--x x --y y", 4, 2, "otal"),
        ("subtotal_early.csv", "--x x --y y", 72, 2, "otal"),
        ("empty_column.csv", "--x c1 --y c3", 3, 2, ""),
        ("labview.lvm", "--x load --y strain", 199, 2, ""),
        ("r_row_names.csv", "--x x --y y", 3, 2, ""),
        ("sentinel.csv", "--missing -9999", 4, 2, "dropped"),
    ],
)
def test_the_slope_uses_only_the_data_rows(run, run_json, directory, name, flags, row_count, slope, note):
    arguments = ["fit", directory / name, "--degree", 1, *flags.split()]
    fit = run_json(*arguments)
    assert (fit["n"], fit["coef"][1:]) == (row_count, pytest.approx([slope]))
    assert note in run(*arguments)[1]


@pytest.mark.parametrize("name", ["month_year", "quarter", "zone", "compact_iso", "sqft", "yyyymmdd", "elapsed"])
def test_a_saved_model_reads_its_own_file(run, run_json, directory, name):
    fit = run_json("fit", directory / f"{name}.csv", "--degree", 1, "--save", "model.json")
    _, *rows = run("predict", "model.json", directory / f"{name}.csv")[0].splitlines()
    residuals = [float(row.split(",")[-3]) - float(row.split(",")[-2]) for row in rows]
    assert (len(fit["terms"]), len(rows)) == (2, fit["n"])
    assert sum(residual**2 for residual in residuals) / len(rows) == pytest.approx(fit["rmse"] ** 2)


@pytest.mark.parametrize(
    ("name", "flags", "message"),
    [
        ("midnight.csv", "", "midnight"),
        ("sentinel.csv", "", "--missing -9999"),
        ("cp1251.csv", "--y Масса", "--encoding"),
        ("transposed.csv", "--x x --y y", "in rows"),
    ],
)
def test_a_misleading_file_is_refused(run, directory, name, flags, message):
    assert message in run("fit", directory / name, "--degree", 1, *flags.split(), status=2)[1]


def test_archives_encodings_and_sheets_are_read(run, run_json, directory):
    assert run_json("fit", directory / "zipped_csv.zip", "--degree", 1)["n"] == 6
    assert run_json("fit", directory / "cp1251.csv", "--y", "Масса", "--encoding", "cp1251")["x"] == ["Время"]
    assert "--sheet" in run("fit", directory / "sheets.xlsx", "--degree", 1)[1]


def test_new_rows_in_another_unit_are_reported(run, directory):
    run("fit", directory / "kg.csv", "--degree", 1, "--save", "model.json")
    message = run("predict", "model.json", directory / "lb_new.csv", status=2)[1]
    assert "kg" in message
    assert "lb" in message
    run("fit", directory / "percent.csv", "--degree", 1, "--save", "model.json")
    assert "%" in run("predict", "model.json", directory / "fraction_new.csv")[1]


@pytest.mark.parametrize(
    "flags",
    [
        "--formula {y}~log({a})+{b}",
        "--y log({y}) --x sqrt({b})",
        "--y {y} --x {a} --x {b} --terms {a},{a}*{b}",
        "--y {y} --x {a} --x {b} --degree {a}=2,{b}=1",
        "--y {y} --x {a} --x {k} --x {b} --categorical {k} --reference {k}=2 --degree 1",
        "--y {y} --x {b} --weights 1/{a}^2 --degree 1",
    ],
)
def test_a_position_means_the_same_column_in_every_flag(run_json, tmp_path, flags):
    rows = "".join(f"{i % 3},,{i * i % 7 + 1},{i},{i * i % 11 + 1}\n" for i in range(1, 21))
    (tmp_path / "table.csv").write_text(f"k,,b,a,y\n{rows}")
    by_name, by_position = (
        run_json("fit", "table.csv", *flags.format(**dict(zip("kbay", names, strict=True))).split())
        for names in ("kbay", ["c1", "c3", "c4", "c5"])
    )
    assert by_position == by_name
