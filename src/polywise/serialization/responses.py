"""A `ResponsesResult` as a record of the current version, and back."""

from typing import Annotated

import msgspec

from polywise.results.responses_result import ResponsesResult
from polywise.serialization.container import require_valid
from polywise.serialization.models import restore_result, to_model_record
from polywise.serialization.version2 import ModelRecord


class ResponsesRecord(msgspec.Struct):
    keys: Annotated[list[int | str], msgspec.Meta(min_length=1)]
    models: list[ModelRecord]


def to_responses_record(responses: ResponsesResult) -> ResponsesRecord:
    return ResponsesRecord(list(responses.keys), list(map(to_model_record, responses.list_results())))


def restore_responses(record: ResponsesRecord) -> ResponsesResult:
    require_valid(len(set(record.keys)) == len(record.keys) == len(record.models), "keys do not match models")
    return ResponsesResult.from_results(record.keys, list(map(restore_result, record.models)))
