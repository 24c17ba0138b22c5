"""A `GroupStack` as a record of the current version, and back."""

from typing import Any

import numpy as np

from polywise.numerics.basis.term_set import TermSet
from polywise.numerics.solvers.stacked_solutions import StackedSolutions
from polywise.results.group_stack import GroupStack
from polywise.serialization.container import require_valid
from polywise.serialization.models import restore_result, to_model_record
from polywise.serialization.version2 import StackRecord


def to_stack_record(stack: GroupStack) -> StackRecord:
    fields = stack._asdict() | stack.solutions._asdict()
    layouts = _list_layouts(stack.solutions.terms)
    arrays = {name: fields[name].astype(dtype, copy=False).tobytes() for name, (dtype, _) in layouts.items()}
    return StackRecord(to_model_record(stack.create_highest_degree_result()), stack.selection_reasons, arrays)


def restore_stack(record: StackRecord) -> GroupStack:
    """Kernels trust their input, so every size and index is checked here."""
    template = restore_result(record.template)
    terms, layouts = template.solution.terms, _list_layouts(template.solution.terms)
    require_valid(record.arrays.keys() == layouts.keys() and not any(terms.level_counts), "invalid stack")
    arrays: dict[str, Any] = {
        name: np.frombuffer(record.arrays[name], dtype).reshape(-1, *shape).astype(dtype[1:])
        for name, (dtype, shape) in layouts.items()
    }
    require_valid(len({*map(len, arrays.values())}) == 1, "the arrays of a stack differ in length")
    for name, count in (("degrees", terms.degree + 1), ("reason_indices", len(record.reasons))):
        require_valid(0 <= arrays[name].min() <= arrays[name].max() < count, f"{name} are out of range")
    fields = {name: arrays.pop(name) for name in StackedSolutions._fields if name in layouts}
    solutions = StackedSolutions(terms, template.solution.estimated, template.solution.baseline_rank, **fields)
    return GroupStack(template.design, template.method, record.reasons, solutions, **arrays)


def _list_layouts(terms: TermSet) -> dict[str, tuple[str, tuple[int, ...]]]:
    """The type of each array, and its shape for one fit. A complex number is a double-double."""
    axis_count = len(terms.level_counts) + 1
    scalars: tuple[str, ...] = ("ranks", "conditions", "residual_norms", "total_norms", "baseline_norms")
    scalars += ("response_means", "log_jacobians", "correlations")
    return {
        **dict.fromkeys(("groups", "degrees", "reason_indices"), ("<i8", ())),
        **dict.fromkeys(scalars, ("<f8", ())),
        "totals": ("<f8", (4,)),
        "ranges": ("<f8", (2, axis_count)),
        "bases": ("<f8", (3, axis_count, max(terms.degree, 1) + 1)),
        "coefficients": ("<c16", (terms.size,)),
        "orthonormal": ("<c16", (terms.size, terms.size)),
    }
