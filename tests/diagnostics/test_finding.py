import json
import pickle

from polywise.diagnostics.finding import Argument, Finding, list_parts


def test_a_finding_is_a_string_that_keeps_its_arguments():
    parts = ("Use ", Argument("drop_rows", [5, 12]), " or ", Argument("loss", "huber"))
    finding = pickle.loads(pickle.dumps(Finding(*parts)))
    assert finding == json.loads(json.dumps(finding)) == 'Use drop_rows=[5, 12] or loss="huber"'
    assert list_parts(finding) == parts
