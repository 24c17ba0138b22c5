"""Short aliases for long column names."""

import re
from dataclasses import replace

from polywise.data.column_names import make_unique_name
from polywise.design.design_spec import DesignSpec
from polywise.design.expression import quote_term_name, rename_columns
from polywise.design.response import ResponseTransform
from polywise.formatting import measure_width
from polywise.results.fit_result import FitResult

_MAX_NAME_WIDTH, _MAX_ALIAS_WIDTH = 24, 18


def shorten_names(result: FitResult) -> tuple[FitResult, dict[str, str]]:
    """The same fit with an alias for each long name, for display; and the full name of each alias."""
    schema, encoding = result.schema, result.design.encoding
    names = [schema.response.name, *schema.names]
    legend: dict[str, str] = {}
    for name in dict.fromkeys(names):
        if measure_width(name) > _MAX_NAME_WIDTH:
            legend[make_unique_name(_create_alias(name), {*names, *legend})] = name
    if not legend:
        return result, legend
    aliases = {name: alias for alias, name in legend.items()}
    response, *columns = (c._replace(name=aliases.get(c.name, c.name)) for c in (schema.response, *schema.columns))
    encoding = replace(
        encoding,
        derived=tuple(rename_columns(expression, aliases) for expression in encoding.derived),
        response=encoding.response and ResponseTransform(rename_columns(encoding.response.forward, aliases)),
        weights=encoding.weights and rename_columns(encoding.weights, aliases),
        date_origins=tuple((aliases.get(name, name), origin) for name, origin in encoding.date_origins),
    )
    design = DesignSpec(schema._replace(columns=tuple(columns), response=response), encoding)
    missing_counts = tuple((aliases.get(name, name), count) for name, count in result.missing_counts)
    reason = replace_names(result.selection_reason, legend)
    return replace(result, design=design, missing_counts=missing_counts, selection_reason=reason), legend


def replace_names(text: str, legend: dict[str, str]) -> str:
    """A sentence with the aliases in place of the full names."""
    for alias, name in sorted(legend.items(), key=lambda item: -len(item[1])):
        text = text.replace(quote_term_name(name), alias).replace(f"`{name}`", alias).replace(name, alias)
    return text


def _create_alias(name: str) -> str:
    """The words before any unit or remark. Middle words go first, since the last is usually the noun."""
    words = re.findall(r"\w+", re.split(r"(?<=.)[(\[,;:]", name)[0]) or re.findall(r"\w+", name) or ["column"]
    while len(words) > 1 and measure_width("_".join(words)) > _MAX_ALIAS_WIDTH:
        del words[max(len(words) - 2, 1)]
    alias = "_".join(words)[:_MAX_ALIAS_WIDTH]
    while measure_width(alias) > _MAX_ALIAS_WIDTH:
        alias = alias[:-1]
    return alias
