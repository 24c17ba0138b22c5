import html
import re
import shutil

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pytest

import polywise as pw
from polywise.api.model import Model, get_fit_result
from polywise.data.weights import NO_WEIGHTS
from polywise.design.model_rows import open_model_rows
from polywise.reporting.content import create_slider

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.RandomState(0)
X = RNG.rand(30) * 10
Y = 2 + 3 * X - 0.5 * X**2 + RNG.randn(30) * 2
B = RNG.rand(30)
DAYS = np.datetime64("2024-01-05") + np.arange(30) * 9
KINDS = ["low", "mid", "high"] * 10
MARKUP_NAME = '</script><script>document.title="run"</script>"$_^$ {{7*7}} 温度'

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def list_slider_steps(model, data):
    result = get_fit_result(model)
    slider = create_slider(result, open_model_rows(result.design, None, None, data, NO_WEIGHTS))
    return {step.number: step for step in slider.steps}


def render_report(model, directory, **arguments):
    return html.unescape(pw.report(model, path=directory / "r.html", **arguments).read_text(encoding="utf-8"))


def test_a_sign_stays_with_its_term_and_each_column_gets_its_cell(tmp_path):
    data = {"a": X, "b": B, "y": 1 - 2 * X + 3 * B}
    page = pw.report(pw.fit(y="y", data=data, degree=1), data=data, path=tmp_path / "fit.html").read_text("utf-8")
    assert "<span>1</span> <span>- 2*a</span> <span>+ 3*b</span>" in page
    assert "a from A2, b from B2." in page


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"x": X}, {"intercept": False}),
        ({"x": X}, {"through": [(0, 0), (5, 4)]}),
        ({"x": X}, {"ridge": 0.5}),
        ({"x": X, "b": B}, {"interactions": False}),
        ({"x": X, "kind": KINDS}, {"ridge": 2.0}),
        ({"x": X, "kind": KINDS}, {"through": [(0, "mid", 1)]}),
        ({"day": DAYS}, {"through": [(DAYS[3], 1)]}),
        ({"day": DAYS, "b": B}, {"through": [(DAYS[3], 0.5, 1)]}),
    ],
)
@pytest.mark.parametrize("model_degree", [1, 2])
def test_other_degrees_keep_the_options_of_the_model(columns, options, model_degree):
    data = columns | {"y": Y}
    model = pw.fit(y="y", data=data, degree=model_degree, **options)
    steps = list_slider_steps(model, data)
    assert steps[model_degree].result is get_fit_result(model)
    for degree in (1, 2, 3):
        direct = pw.fit(y="y", data=data, degree=degree, **options)
        np.testing.assert_allclose(Model(steps[degree].result).predict(data), direct.predict(data), atol=1e-9)


@pytest.mark.parametrize(
    ("options", "terms"),
    [
        ({"terms": ["x", "`a*b`", "x^3", "kind"]}, {0: [], 1: ["x", "`a*b`"], 3: ["x", "`a*b`", "x^3"]}),
        ({"degree": {"x": 2, "a*b": 0}}, {0: [], 1: ["x"], 2: ["x", "x^2"]}),
    ],
)
def test_given_terms_are_dropped_from_the_highest_degree(options, terms):
    data = {"x": X, "a*b": B, "kind": KINDS, "y": Y}
    steps = list_slider_steps(pw.fit(y="y", data=data, **options), data)
    assert {degree: Model(step.result).terms[3:] for degree, step in steps.items()} == terms


@pytest.mark.parametrize("ridge", [None, 3.0])
def test_the_cross_validated_error_is_that_of_refits(ridge):
    data = {"x": X, "y": Y}
    steps = list_slider_steps(pw.fit(data=data, degree=2, ridge=ridge), data)
    for degree in (0, 2, 6):
        design = np.vander((X - X.mean()) / X.std(), degree + 1, increasing=True)
        penalty = (ridge or 0) * np.diag(np.arange(degree + 1) > 0)
        residuals = []
        for row in range(30):
            a, y = np.delete(design, row, 0), np.delete(Y, row)
            residuals.append(Y[row] - design[row] @ np.linalg.solve(a.T @ a + penalty, a.T @ y))
        assert steps[degree].criterion == pytest.approx(np.sqrt(np.mean(np.square(residuals))), rel=1e-8)


@pytest.mark.parametrize(
    ("rows", "options", "expected_text"),
    [
        ({"data": {"day": DAYS, "y": Y}}, {}, "days since 2024-01-05"),
        ({"data": {"day": DAYS - 50_000, "y": Y}}, {"degree": 1}, "Excel's dates start in March 1900"),
        ({"data": {"kind": KINDS, "y": Y}}, {}, "kind[mid]"),
        ({"x": np.c_[X, B], "y": Y}, {"degree": 2}, "The fitted surface"),
        ({"x": RNG.rand(30, 14), "y": Y}, {"degree": 1}, "12 of 14 columns"),
        ({"x": X, "y": Y, "weights": B}, {}, "weighted residual"),
        ({"x": X, "y": Y, "sigma": B + 1}, {}, "residual / sigma"),
        ({"x": X, "y": Y, "counts": np.arange(30) % 3}, {}, "as often as it occurred"),
        ({"x": X, "y": Y}, {"degree": 15, "ridge": "auto"}, "no standard errors"),
        ({"x": X, "y": Y}, {"degree": 99}, "overfits"),
        ({"x": np.c_[X, 2 * X, B], "y": Y}, {"degree": 1}, "aliased"),
        ({"x": X, "y": np.full(30, 0.1)}, {}, "y is constant"),
        ({"x": [1.0], "y": [2.0]}, {}, "1 row"),
        ({"x": X, "y": np.where(X > 9.7, np.nan, Y)}, {}, "1 row was dropped"),
    ],
)
def test_every_kind_of_model_gets_a_report_and_no_warning(tmp_path, recwarn, rows, options, expected_text):
    model = pw.fit(**rows, **options)
    recwarn.clear()
    assert expected_text in render_report(model, tmp_path, **rows)
    assert not recwarn.list


@pytest.mark.parametrize("columns", [1, 12])
def test_a_million_rows_stay_under_two_megabytes(tmp_path, columns):
    rng = np.random.default_rng(0)
    x = rng.random((1_000_000, columns), np.float32)
    frame = pl.DataFrame(x).with_columns(y=x.sum(axis=1) + rng.uniform(-2, 2, len(x))).lazy()
    path = pw.report(pw.fit(y="y", data=frame, degree=1), data=frame, path=tmp_path / "r.html")
    assert path.stat().st_size < 2e6
    assert "of 1,000,000 rows" in path.read_text(encoding="utf-8")


def test_the_report_neither_follows_nor_disturbs_pyplot(tmp_path):
    matplotlib.use("agg")
    model = pw.fit(X, Y)
    expected = pw.report(model, X, Y, tmp_path / "expected.html").read_bytes()
    with plt.style.context(["dark_background", {"text.usetex": True}]):
        figure, settings = plt.figure(), dict(plt.rcParams)
        figures = plt.get_fignums()
        assert pw.report(model, X, Y, tmp_path / "dark.html").read_bytes() == expected
        assert (plt.get_fignums(), plt.gcf(), figure.axes, dict(plt.rcParams)) == (figures, figure, [], settings)
    plt.close(figure)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"x": X[:20], "y": Y[:20]}, "rows that the model was fitted to"),
        ({"x": X, "y": Y, "weights": B}, "without weights"),
        ({"data": iter([{"x": X, "y": Y}])}, "A report needs a second pass"),
    ],
)
def test_a_refusal_leaves_the_old_report(tmp_path, rows, message):
    (path := tmp_path / "r.html").write_text("old")
    with pytest.raises(pw.InputError, match=message):
        pw.report(pw.fit(X, Y), **rows, path=path)
    assert path.read_text() == "old"


@pytest.mark.parametrize("options", [{}, {"intercept": False}, {"through": [(5, 1, "mid", 10)]}])
def test_the_slider_replays_the_steps_of_a_search(options):
    rng = np.random.default_rng(1)
    a, b, kind = rng.uniform(0, 10, 300), rng.lognormal(0, 1.5, 300), KINDS * 10
    data = {"a": a, "b (mg)": b, "kind": kind, "y": (a - 4) ** 2 + 3 * np.log(b) + rng.normal(size=300)}
    model = pw.fit(y="y", data=data, **options)
    steps, terms = list_slider_steps(model, data), set()
    assert len(steps) == len(model.selection) > 1
    for number, step in enumerate(get_fit_result(model).selection):
        terms = {"start": {*step.terms}, "add": terms | {*step.terms}, "remove": terms - {*step.terms}}[step.action]
        refit = pw.fit(["a", "b (mg)", "kind"], "y", data=data, terms=sorted(terms), **options | {"through": None})
        assert steps[number].criterion == step.score
        if "through" in options:
            assert Model(steps[number].result).predict([5, 1, "mid"]) == pytest.approx(10)
        else:
            assert steps[number].result.rmse == pytest.approx(refit.rmse)


@pytest.mark.parametrize("options", [{"loss": "huber"}, {"quantile": 0.8}, {"loss": "minimax"}, {"shape": "concave"}])
def test_a_fit_that_is_not_least_squares_has_no_slider(tmp_path, options):
    assert 'type="range"' not in render_report(pw.fit(X, Y, degree=2, **options), tmp_path, x=X, y=Y)


def test_a_calibration_report_has_recoveries_and_limits(tmp_path):
    x, y = [1, 2, 5, 10, 50, 100, 500, 1000], [1.02, 1.96, 5.1, 9.8, 51, 99, 485, 1030]
    page = render_report(pw.fit(x, y, degree=1, weights="1/x^2"), tmp_path, x=x, y=y, calibration=True)
    assert "<td>5</td><td>1</td><td>5.0955</td><td>101.9</td>" in page
    assert "(LOQ)" in page
    with pytest.raises(pw.InputError, match="one numeric column"):
        render_report(pw.fit(np.c_[X, B], Y), tmp_path, x=np.c_[X, B], y=Y, calibration=True)


def test_a_designed_experiment_gets_its_tables_and_contours(tmp_path):
    a, b = np.tile([10, 20, 30], 6), np.repeat([1, 2, 3], 6)
    noise = np.tile(np.repeat([0.1, -0.1], 3), 3)  # sums to 0 at each setting
    data = {"a": a, "b": b, "y": 90 - (a - 22) ** 2 / 50 - (b - 1.5) ** 2 + noise}
    page = render_report(pw.fit(y="y", data=data, degree=2), tmp_path, data=data)
    for text in ("lack of fit", "Predicted R²", "coded units", "maximum 90", "at a = 22, b = 1.5"):
        assert text in page


@pytest.mark.parametrize(
    "rows",
    [
        {"x": X, "y": np.c_[Y, B]},
        {"x": X, "y": pl.DataFrame({"u": Y, "v": B})},
        {"x": "x", "y": ["u", "log(v)"], "data": {"x": X, "u": Y, "v": B}},
    ],
)
def test_several_responses_share_a_report(tmp_path, rows):
    responses = pw.fit(**rows, degree=1)
    page = render_report(responses, tmp_path, **rows)
    assert all(model.equation("python") in page for model in responses.values())
    ids = re.findall(r'<(?:section|article|div|input)[^>]* id="([^"]+)"', page)
    assert len(ids) == len({*ids})


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    if not (executable := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on PATH")
    with api.sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=executable, args=CHROMIUM_FLAGS)
        yield launched
        launched.close()


@pytest.fixture
def open_report_page(browser, tmp_path):
    """Opens a model's report, and checks afterwards that the page raised no error and made no other request."""
    context = browser.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"])
    page, path, errors, requests = context.new_page(), tmp_path / "r.html", [], []
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("request", lambda request: requests.append(request.url))

    def open_report(model, **rows):
        page.goto(pw.report(model, **rows, path=path).as_uri())
        return page

    yield open_report
    context.close()
    assert not errors
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]


def get_visible_curve(page):
    """The vertices of the one curve that the slider shows."""
    paths = page.locator("#degrees svg").first.locator("[data-step]:visible path")
    assert paths.count() == 1
    return np.array(re.findall(r"-?[\d.]+", paths.get_attribute("d")), float).reshape(-1, 2)


def test_the_slider_starts_at_the_model_and_changes_the_curve(open_report_page):
    page = open_report_page(pw.fit(X, Y, degree=2), x=X, y=Y)
    for degree, error in {2: "2.216", 1: "4.674", 6: "2.146"}.items():
        if degree != 2:
            page.locator("#slider").fill(str(degree))
        readout = page.locator(".readout:visible").inner_text()
        assert f"degree {degree}" in readout
        assert error in readout
        assert ("this model" in readout) == (degree == 2)
        svg_x, svg_y = get_visible_curve(page).T
        exact = np.polyval(np.polyfit(X, Y, degree), np.interp(svg_x, svg_x[[0, -1]], [X.min(), X.max()]))
        assert np.corrcoef(exact, svg_y)[0, 1] == pytest.approx(-1, abs=1e-8)


def test_each_button_copies_its_export(open_report_page):
    model = pw.fit(data={MARKUP_NAME: X, "y": Y})
    page = open_report_page(model, data={MARKUP_NAME: X, "y": Y})
    for style in ("text", "latex", "python", "c", "sql", "excel"):
        page.click(f"#export-{style} button")
        page.locator(f"#export-{style} button", has_text="Copied").wait_for()
        assert page.evaluate("navigator.clipboard.readText()").replace("\r\n", "\n") == model.equation(style)


def test_names_stay_text_and_fit_a_phone(open_report_page):
    data = {MARKUP_NAME: X, "<b>": ["<img src=x>", "</svg>", '<g id="step-1"'] * 10, "W" * 90: Y}
    page = open_report_page(pw.fit(y="W" * 90, data=data, degree=2), data=data)
    assert "<b>" in page.title()
    assert "<b>" in page.inner_text("h1")
    assert MARKUP_NAME in page.inner_text(".aliases")
    assert "<img src=x>" in page.inner_text("#coefficients tbody")
    assert "</svg>" in page.locator("svg").first.text_content()
    assert (page.locator("script").count(), page.locator("img").count()) == (1, 0)
    page.set_viewport_size({"width": 340, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 340


def test_print_shows_everything_but_the_controls(open_report_page):
    page = open_report_page(pw.fit(np.c_[X, B], Y, degree=4), x=np.c_[X, B], y=Y)
    page.set_viewport_size({"width": 680, "height": 1000})
    page.emulate_media(media="print")
    assert page.locator("button:visible, input:visible").count() == 0
    count_clipped = (
        "boxes => boxes.filter(b => b.scrollHeight > b.clientHeight || b.scrollWidth > b.clientWidth).length"
    )
    assert page.locator("pre, .equation, .scrollable").evaluate_all(count_clipped) == 0


def test_each_response_has_its_own_slider(open_report_page):
    page = open_report_page(pw.fit(X, np.c_[Y, Y + B], degree=2), x=X, y=np.c_[Y, Y + B])
    page.locator("#slider-2").fill("1")
    assert page.locator(".readout:visible div:first-child dd").all_inner_texts() == ["degree 2", "degree 1"]
