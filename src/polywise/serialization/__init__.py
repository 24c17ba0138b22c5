"""The model file, in every released format version. docs/model-file.md describes it."""

import os

from polywise.results.fit_result import FitResult
from polywise.results.grouped_result import GroupedResult
from polywise.results.responses_result import ResponsesResult
from polywise.serialization import container, version1, version2
from polywise.serialization.groups import restore_groups, to_groups_record
from polywise.serialization.models import restore_result, to_model_record
from polywise.serialization.responses import ResponsesRecord, restore_responses, to_responses_record

_MODEL_FORMAT, _GROUPS_FORMAT, _RESPONSES_FORMAT = "polywise-model", "polywise-groups", "polywise-responses"

_READERS: container.Readers[FitResult | GroupedResult | ResponsesResult] = {
    (_MODEL_FORMAT, 1): (version1.ModelRecord, lambda record: restore_result(version1.upgrade_model(record))),
    (_GROUPS_FORMAT, 1): (version1.GroupsRecord, lambda record: restore_groups(version1.upgrade_groups(record))),
    (_MODEL_FORMAT, 2): (version2.ModelRecord, restore_result),
    (_GROUPS_FORMAT, 2): (version2.GroupsRecord, restore_groups),
    (_RESPONSES_FORMAT, 2): (ResponsesRecord, restore_responses),
}


def save_result(result: FitResult | GroupedResult | ResponsesResult, path: str | os.PathLike[str]) -> None:
    if isinstance(result, FitResult):
        container.write_file(path, _MODEL_FORMAT, to_model_record(result))
    elif isinstance(result, ResponsesResult):
        container.write_file(path, _RESPONSES_FORMAT, to_responses_record(result))
    else:
        container.write_file(path, _GROUPS_FORMAT, to_groups_record(result))


def load_result(path: str | os.PathLike[str]) -> FitResult | GroupedResult | ResponsesResult:
    return container.read_file(path, _READERS)
