"""A finding: a sentence in which the suggested arguments are also available as data."""

from __future__ import annotations

from typing import NamedTuple, Self


class Argument(NamedTuple):
    """An argument of `fit`, with its value."""

    name: str
    value: str | bool | int | list[int]

    def __str__(self) -> str:
        return f'{self.name}="{self.value}"' if isinstance(self.value, str) else f"{self.name}={self.value}"


class Finding(str):
    """The text of its `parts`, with each argument as it is written in Python."""

    parts: tuple[str | Argument, ...]

    def __new__(cls, *parts: str | Argument) -> Self:
        finding = super().__new__(cls, "".join(map(str, parts)))
        finding.parts = parts
        return finding


def list_parts(finding: str) -> tuple[str | Argument, ...]:
    """A finding that suggests no value is a plain string."""
    return finding.parts if isinstance(finding, Finding) else (finding,)
