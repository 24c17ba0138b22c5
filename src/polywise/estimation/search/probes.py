"""Synthetic rows, inside the range of every column but off the pattern of the real ones.

Products of collinear columns, and curves for a rare level, can fit every real row and still be wild beside them. The
search sees that in the variance of the predictions at these rows. They join a design matrix with a weight so small
that no sum changes, and their leverages, divided by that weight, are those variances.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

import numpy as np

from polywise.array_types import FloatArray
from polywise.data.batch import Batch
from polywise.design.design_spec import DesignSpec
from polywise.estimation.search.sample import Sample
from polywise.estimation.search.term_space import Variable
from polywise.numerics.records import Range

PROBE_COUNT = 256
PROBE_ROOT_WEIGHT = 2.0**-100


def create_probes(sample: Sample, variables: Sequence[Variable]) -> FloatArray:
    """[column, probe]: real rows with one column moved toward its value in another row, or to any level."""
    is_categorical = {variable.column: variable.is_categorical for variable in variables}
    if not is_categorical:
        return sample.columns[:, :0]
    rng, numeric = np.random.default_rng(0), [column for column in is_categorical if not is_categorical[column]]
    order = np.lexsort([*sample.columns[numeric[:4]], sample.y])  # so that the order of the rows does not matter
    rows, other_rows = order[rng.integers(len(order), size=(2, PROBE_COUNT))]
    probes, fractions = sample.columns[:, rows], rng.random(PROBE_COUNT)
    for position, column in enumerate(list(is_categorical)[:PROBE_COUNT]):
        values, moved = sample.columns[column], slice(position, None, len(is_categorical))
        if is_categorical[column]:  # every level as often, since the rare ones are at risk
            levels = values[order[np.sort(np.unique(values[order], return_index=True)[1])]]
            probes[column, moved] = np.resize(levels[::-1], len(rows[moved]))
        else:
            probes[column, moved] += fractions[moved] * (values[other_rows[moved]] - probes[column, moved])
    return probes


def encode_probes(probes: Batch, design: DesignSpec, ranges: Range) -> FloatArray:
    """[probe, variable]. Some are moved to the ends of the `ranges` of all the rows, which a sample does not reach."""
    columns = np.array(probes.align_columns(design.schema.columns).x)
    moves = product(range(2), design.numeric_columns, ranges)
    for probe, (_, column, bounds) in zip(range(probes.size // 4), moves, strict=False):
        columns[column, probe] = bounds[column]
    encoded = np.array(design.encode_columns(list(columns))).T
    return encoded[np.isfinite(encoded).all(axis=1)]  # type: ignore[no-any-return]
