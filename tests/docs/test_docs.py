"""The examples in the manual and in docstrings run, and print what they say they do."""

import doctest
import importlib
import inspect
import re
import shlex
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import msgspec
import pytest

import polywise as pw
from polywise.cli import main, parser
from polywise.serialization import version2

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
MODULES_WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT / "src").with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "src").rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


def read_page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def list_undocumented_names(names, page_name):
    code_spans = " ".join(re.findall(r"`([^`\n]+)`", read_page(page_name)))
    return sorted(set(names) - set(re.findall(r"\w+", code_spans)))


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.usefixtures("working_directory")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_examples_print_the_documented_output(page, capsys):
    """A `text` block that directly follows a `python` block or a `console` block is part of its output."""
    text, names = page.read_text(encoding="utf-8"), {}
    for kind, code, shown in re.findall(r"```(python|console)\n(.*?)```\n(?:\n```text\n(.*?)```)?", text, re.DOTALL):
        if kind == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            assert [main(shlex.split(line, comments=True)[1:]) for line in code.splitlines()] == [0] * code.count("\n")
        assert " ".join(shown.split()) in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in list_anchors(target)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_source_paths_exist(page):
    paths = re.findall(r"`([\w/]+(?:\.py|/))`", page.read_text(encoding="utf-8"))
    directories = (ROOT, ROOT / "src" / "polywise")
    assert [path for path in paths if not any((directory / path).exists() for directory in directories)] == []


def test_readme_links_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in (ROOT / "docs").glob("*.md") if f"(docs/{page.name})" not in readme] == []


@pytest.mark.parametrize("module", MODULES_WITH_EXAMPLES)
def test_docstring_examples(module):
    failed, attempted = doctest.testmod(importlib.import_module(module))
    assert (failed, attempted > 0) == (0, True)


def test_every_flag_is_in_the_manual():
    flags = set(re.findall(r'"(--[a-z-]+)"', Path(parser.__file__).read_text(encoding="utf-8")))
    documented = re.findall(r"--[a-z-]+", read_page("command-line.md") + read_page("files.md"))
    assert flags - set(documented) == set()


def test_every_public_name_is_in_the_reference():
    attributes = [name for name in dir(pw.Model) if not name.startswith("_")]
    assert list_undocumented_names([*pw.__all__, *attributes, *inspect.signature(pw.fit).parameters], "python.md") == []


def test_every_saved_field_is_in_the_manual():
    records = [value for value in vars(version2).values() if isinstance(value, type(msgspec.Struct))]
    fields = [field for record in records for field in record.__struct_fields__]
    assert list_undocumented_names(fields, "model-file.md") == []
