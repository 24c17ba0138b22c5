"""Rows divided into a core and the tails. At a high degree, a few extreme rows alone make the terms ill-conditioned."""

import numpy as np

from polywise.numerics.basis.term_set import TermSet
from polywise.numerics.kernels.row_blocks import RowView
from polywise.numerics.records import Range

_TAIL_FRACTION = 0.01  # at most; these rows cost ten times as much as the others
_MIN_SPAN_RATIO = 1.2  # of all the rows to the core
_SAMPLE_SIZE = 8192


def split_tails(rows: RowView, terms: TermSet, ranges: Range) -> tuple[RowView, RowView] | None:
    """The rows with a missing response in the tails, and the rows of the tails. None if no variable has any."""
    variables, is_tail = np.flatnonzero(terms.max_powers[:-1] > 1).tolist(), np.zeros(rows.count, bool)
    for variable in variables:
        column, (minimum, maximum) = rows.columns[variable], ranges.get_bounds(variable)
        sample = column[:: rows.count // _SAMPLE_SIZE | 1]
        if len(sample := np.sort(sample[np.isfinite(sample)])):
            index = int(len(sample) * _TAIL_FRACTION / len(variables) / 2)
            low, high = sample[[index, -1 - index]].tolist()
            if maximum - minimum > _MIN_SPAN_RATIO * (high - low):
                is_tail |= (column < low) | (column > high)
    if not len(indices := np.flatnonzero(is_tail)):
        return None
    core = list(rows.columns)
    core[rows.width - 1] = response = core[rows.width - 1].astype(np.result_type(core[rows.width - 1], np.float32))
    response[indices] = np.nan
    return RowView(core, rows.weight_kind), RowView([column[indices] for column in rows.columns], rows.weight_kind)
