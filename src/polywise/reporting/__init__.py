"""A fit as one self-contained HTML file."""

from polywise.reporting.page import report

__all__ = ["report"]
