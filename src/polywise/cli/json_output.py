"""Results as JSON. NaN and infinity, which JSON lacks, become null."""

import json
import math
from typing import Any

import numpy as np

from polywise.table import Table


def print_json(value: Any) -> None:
    print(json.dumps(_to_builtins(value), default=str))


def _to_builtins(value: Any) -> Any:
    if isinstance(value, dict | Table):
        return {key: _to_builtins(value[key]) for key in value}
    if isinstance(value, list | tuple | np.ndarray):
        return [_to_builtins(item) for item in value]
    if isinstance(value, np.integer | np.bool_):
        return value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value
