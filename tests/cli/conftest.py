import json

import pytest

from polywise.cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command in `tmp_path`, checks its exit status, and returns its standard output and error."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments, status=0):
        try:
            actual_status = main([str(argument) for argument in arguments])
        except SystemExit as error:
            actual_status = error.code
        stdout, stderr = capsys.readouterr()
        assert actual_status == status, stderr
        return stdout, "".join(line for line in stderr.splitlines(True) if "compiling" not in line)

    return run_command


@pytest.fixture
def run_json(run):
    """Runs a command with --json, and returns the parsed output, which must have no NaN."""
    return lambda *arguments: json.loads(run(*arguments, "--json")[0], parse_constant=pytest.fail)
