"""Detection of times of day that cross midnight, where the clock order is not the order in time."""

import numpy as np

from polywise.array_types import Array
from polywise.data.parsing.notes import ColumnNotes
from polywise.errors import InputError

_DAY = np.timedelta64(24, "h")
_MAX_STEP_ACROSS_MIDNIGHT = np.timedelta64(6, "h")


def check_midnight(notes: ColumnNotes, times: Array) -> None:
    """Raise if `times`, as datetime64 on one date, cover one interval that contains midnight.

    A log of several days may be meant as a daily cycle, so it only gets a note.
    """
    times = times[~np.isnat(times)]
    steps = np.diff(times)
    is_backward = steps < np.timedelta64(0)
    if not is_backward.any():
        return
    distinct = np.unique(times)
    largest_gap, midnight_gap = np.diff(distinct).max(), _DAY - (distinct[-1] - distinct[0])
    if not np.timedelta64(0) < midnight_gap <= _MAX_STEP_ACROSS_MIDNIGHT:
        return
    is_chronological = (steps[is_backward] + _DAY <= _MAX_STEP_ACROSS_MIDNIGHT).all()
    is_one_night = is_chronological and is_backward.sum() == 1 and times[-1] < times[0]
    if is_one_night or 2 * largest_gap > _DAY:
        raise InputError(
            f"Column {notes.name!r} holds times of day that cross midnight, so 00:00 would precede 23:00. "
            "Add the dates, or continue the hours past midnight as 24:00 and 25:00."
        )
    if is_chronological:
        notes.emit_once("midnight", "times of day restart at midnight. For elapsed time, add the dates.")
