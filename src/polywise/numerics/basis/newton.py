"""A well-conditioned basis for each variable: Newton polynomials on Leja nodes selected from the data.

Polynomial j + 1 of a variable is polynomial j times (x - node[j]) * scale[j]. Each node is the value
at which the polynomial before it is largest, and each scale the power of two that brings that
largest value near 1. The basis thus adapts to clusters, long tails and outliers.

A basis is passed here as the buffer of a `records.Basis`. Those of several segments are stacked on a first axis.
"""

import math
from typing import Any

import numpy as np

from polywise.array_types import Array, FloatArray, IntArray
from polywise.numerics.basis.term_set import LEVEL_INDEX, NODE_INDEX, PARENT_INDEX, VARIABLE_INDEX, AccumulationPlan
from polywise.numerics.kernels import thread_pool
from polywise.numerics.kernels.double_double import (
    absolute,
    add,
    cast_like,
    compare_equal,
    compare_greater,
    extract_mantissa,
    maximum,
    minimum,
    multiply,
    multiply_add,
    reduce_max,
    reduce_min,
    reduce_sum,
    subtract,
)
from polywise.numerics.kernels.jit import kernel, subroutine
from polywise.numerics.kernels.row_blocks import TOTALS_FIELD_COUNT, WEIGHTS, RowView, load_block, pad_to_unrolled_width
from polywise.numerics.kernels.simd import (
    LANE_COUNT,
    UNROLLED_WIDTH,
    create_zero_unrolled,
    load_unrolled,
    load_vector,
    store_vector,
)
from polywise.numerics.records import NODE, SCALE, SQRT_WEIGHT

NODE_TOLERANCE = 4 * 2.0**-52  # values within this relative distance may differ only by rounding
_TOURNAMENT_SIZE = 1024  # rows per segment in the first stage of node selection


def select_basis(rows: RowView, terms: AccumulationPlan) -> FloatArray:
    """The basis for these rows.

    Nodes are selected in each segment of rows, and then among those nodes. The nodes of a few samples are candidates
    too, weighted by the sampling step. That keeps the polynomials small where rows are dense, and lowers the
    condition number of normal or skewed columns up to a thousandfold.
    """
    if rows.count <= 2 * _TOURNAMENT_SIZE:
        return select_segment_bases(rows, np.array([0, rows.count]), terms)[0]  # type: ignore[no-any-return]
    segment_offsets = np.append(np.arange(0, rows.count, max(_TOURNAMENT_SIZE, 8 * terms.degree)), rows.count)
    samples = [select_sample_basis(rows, terms, size) for size in (32, 256, 2 * _TOURNAMENT_SIZE)]
    return merge_bases(np.concatenate([select_segment_bases(rows, segment_offsets, terms), np.array(samples)]), terms)


def select_sample_basis(rows: RowView, terms: AccumulationPlan, size: int) -> FloatArray:
    """The basis for at most `size` evenly spaced rows. It may omit outliers and rare values."""
    step = -(-rows.count // size) | 1  # odd, because data often repeat with an even period
    basis = select_basis(rows.sample_rows(step), terms)
    basis[SQRT_WEIGHT] *= math.sqrt(step)
    return basis


def select_segment_bases(rows: RowView, segment_offsets: IntArray, terms: AccumulationPlan) -> FloatArray:
    """A basis for each short segment of rows between consecutive `segment_offsets`."""
    return _select_bases(rows, segment_offsets, terms.max_powers, max(terms.degree, 1), math.nan)


def merge_bases(bases: FloatArray, terms: AccumulationPlan) -> FloatArray:
    """A basis for the union of the rows of `bases`, selected among their nodes."""
    variable_bases = []
    for variable, power in enumerate(terms.max_powers):
        nodes, weights = bases[:, NODE, variable, : power + 1], bases[:, SQRT_WEIGHT, variable, : power + 1] ** 2
        center = np.average(nodes[:, 0], weights=weights[:, 0]) if weights.any() else 0.0
        candidates = RowView([nodes.ravel(), weights.ravel()], WEIGHTS)
        variable_bases.append(
            _select_bases(candidates, np.array([0, nodes.size]), power[None], bases.shape[3] - 1, center)[0]
        )
    return np.concatenate(variable_bases, axis=1)


def _select_bases(
    rows: RowView, segment_offsets: IntArray, max_powers: IntArray, degree: int, center: float
) -> FloatArray:
    segment_count = len(segment_offsets) - 1
    bases = np.zeros((segment_count, 3, rows.width, degree + 1))
    max_row_count = rows.count if segment_count == 1 else int(np.diff(segment_offsets).max())

    def select_chunk(first: int, last: int) -> None:
        block, totals = rows.allocate_block(pad_to_unrolled_width(max_row_count)), np.zeros(TOTALS_FIELD_COUNT)
        _select_segment_nodes(
            rows.layout, rows.weight_kind, segment_offsets, first, last, max_powers, center, block, totals, bases
        )

    thread_pool.run_chunks(select_chunk, segment_count, (100 + max_row_count) * rows.width * (4 + degree) / 10)
    return bases


@kernel
def _select_segment_nodes(
    layout: IntArray,
    weight_kind: int,
    segment_offsets: IntArray,
    first: int,
    last: int,
    max_powers: IntArray,
    center: float,
    block: FloatArray,
    totals: FloatArray,
    bases: FloatArray,
) -> None:
    for segment in range(first, last):
        padded_count = load_block(
            layout,
            weight_kind,
            segment_offsets[segment],
            segment_offsets[segment + 1] - segment_offsets[segment],
            block,
            totals,
        )
        for variable in range(len(max_powers) if padded_count else 0):
            _select_leja_nodes(block, padded_count, variable, max_powers[variable], center, bases[segment])


@subroutine
def _select_leja_nodes(
    block: FloatArray, padded_count: int, variable: int, power: int, center: float, basis: FloatArray
) -> None:
    score_row, sqrt_weight_row = len(block) - 2, len(block) - 1
    low = high = load_unrolled(block, variable, 0)
    max_sqrt_weights = weight_sums = weighted_sums = create_zero_unrolled(block)
    for offset in range(0, padded_count, UNROLLED_WIDTH):
        x, sqrt_weight = load_unrolled(block, variable, offset), load_unrolled(block, sqrt_weight_row, offset)
        low, high, max_sqrt_weights = minimum(low, x), maximum(high, x), maximum(max_sqrt_weights, sqrt_weight)
        weight = multiply(sqrt_weight, sqrt_weight)
        weight_sums, weighted_sums = add(weight_sums, weight), multiply_add(weight, x, weighted_sums)
    span, max_sqrt_weight = reduce_max(high) - reduce_min(low), reduce_max(max_sqrt_weights)
    if math.isnan(center):
        center = reduce_sum(weighted_sums) / reduce_sum(weight_sums)

    # The first node is the high-weight row nearest the mean, so a linear term is nearly centered.
    for offset in range(0, padded_count, UNROLLED_WIDTH):
        has_low_weight = compare_greater(max_sqrt_weight / 4, load_unrolled(block, sqrt_weight_row, offset))
        distance = absolute(subtract(load_unrolled(block, variable, offset), center))
        store_vector(block, score_row, offset, subtract(multiply(has_low_weight, -1e308), distance))
    row = _find_argmax(block, score_row, padded_count)
    source, rescale, scale, sqrt_weight = sqrt_weight_row, 1 / max_sqrt_weight, 1.0, block[sqrt_weight_row, row]
    for node_index in range(power + 1):
        node = block[variable, row]
        basis[NODE, variable, node_index], basis[SQRT_WEIGHT, variable, node_index] = node, sqrt_weight
        if node_index < power:
            tolerance = minimum(NODE_TOLERANCE * abs(node), 2.0**-40 * span)
            for offset in range(0, padded_count, UNROLLED_WIDTH):
                distance = absolute(subtract(load_unrolled(block, variable, offset), node))
                factor = multiply(distance, compare_greater(distance, tolerance))
                store_vector(
                    block, score_row, offset, multiply(multiply(load_unrolled(block, source, offset), rescale), factor)
                )
            best_row = _find_argmax(block, score_row, padded_count)
            best_score, source, sqrt_weight = block[score_row, best_row], score_row, 0.0
            if best_score > 1e-305:
                row, sqrt_weight = best_row, block[sqrt_weight_row, best_row]
                rescale = scale = extract_mantissa(best_score) / best_score / 2
        basis[SCALE, variable, node_index] = scale


@subroutine
def _find_argmax(block: FloatArray, score_row: int, padded_count: int) -> int:
    best, best_offsets = load_unrolled(block, score_row, 0), create_zero_unrolled(block)
    for offset in range(UNROLLED_WIDTH, padded_count, UNROLLED_WIDTH):
        score = load_unrolled(block, score_row, offset)
        best_offsets = maximum(best_offsets, multiply(compare_greater(score, best), float(offset)))
        best = maximum(score, best)
    max_score = reduce_max(best)
    vector_offset = int(reduce_max(multiply(compare_equal(best, max_score), best_offsets)))
    for row in range(vector_offset, vector_offset + UNROLLED_WIDTH):
        if block[score_row, row] == max_score:
            return row
    return 0


@subroutine
def fill_terms(
    recurrence_table: IntArray, count: int, basis: FloatArray, block: FloatArray, padded_count: int, values: Array
) -> None:
    """Fill `values`, in its precision, with the first `count` terms times the square roots of the weights."""
    for offset in range(0, padded_count, LANE_COUNT):
        store_vector(values, 0, offset, load_vector(block, len(block) - 1, offset))
    for term in range(1, count):
        parent = recurrence_table[term, PARENT_INDEX]
        variable = recurrence_table[term, VARIABLE_INDEX]
        node_index = recurrence_table[term, NODE_INDEX]
        if node_index < 0:
            level = float(recurrence_table[term, LEVEL_INDEX])
            for offset in range(0, padded_count, LANE_COUNT):
                store_vector(
                    values,
                    term,
                    offset,
                    multiply(
                        compare_equal(load_vector(block, variable, offset), level), load_vector(values, parent, offset)
                    ),
                )
        else:
            node, scale = basis[NODE, variable, node_index], basis[SCALE, variable, node_index]
            for offset in range(0, padded_count, LANE_COUNT):
                factor = compute_newton_factor(cast_like(values, load_vector(block, variable, offset)), node, scale)
                store_vector(values, term, offset, multiply(factor, load_vector(values, parent, offset)))


@subroutine
def compute_newton_factor(x: Any, node: float, scale: float) -> Any:
    return multiply(subtract(x, node), scale)


@subroutine
def combine_terms(coefficients: Array, count: int, values: Array, offset: int) -> Any:
    """A linear combination of the first `count` terms at `offset`, summed from the highest degree."""
    sums = create_zero_unrolled(values)
    for term in range(count - 1, -1, -1):
        sums = multiply_add(coefficients[term], load_unrolled(values, term, offset), sums)
    return sums
