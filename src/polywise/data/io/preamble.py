"""The first lines of a text file, and preambles that declare where the table starts."""

import re
from collections.abc import Iterator
from itertools import islice

from polywise.data.io.layout import FOOTER_ROW_COUNT, HEAD_ROW_COUNT
from polywise.errors import InputError

_MAX_PREAMBLE_LINES = 100_000
_MAX_HEAD_LINES = 300_000  # including blank lines
_MARKUP_PATTERN = r'(?i)\s*(?:<(?:!doctype|html|table|\?xml)|[\[{\s]*\{\s*"[^"\n]*"\s*:.*(?:$|\n\s*["{}\]]))'
_END_OF_HEADER_PATTERN = r"(?i)\W*(?:end[ _]?(?:of[ _])?header|\[data\])\W*"


def read_head_lines(chunks: Iterator[bytes]) -> tuple[list[str], bool]:
    """Return enough lines to detect the layout, and whether they are the entire file."""
    lines: list[str] = []
    content_count = 0  # non-blank lines after the leading comments
    for chunk_index, chunk in enumerate(chunks):
        if not chunk_index:
            _check_is_delimited(chunk)
        for line in chunk.decode().split("\n")[:-1]:
            if content_count >= HEAD_ROW_COUNT + 2 * FOOTER_ROW_COUNT or len(lines) >= _MAX_HEAD_LINES:
                return lines, False
            lines.append(line)
            content_count += bool(line.strip() and (content_count or line[0] != "#"))
            if not content_count and len(lines) > _MAX_PREAMBLE_LINES:
                raise InputError(f"the first {_MAX_PREAMBLE_LINES:,} lines are empty or comments. Remove them.")
        if (chunk_index >= 2 and content_count > 10) or chunk_index > 32:
            return lines, False
    return lines, True


def _check_is_delimited(chunk: bytes) -> None:
    if len(re.findall(rb"[\0-\x08\x0e-\x19]", chunk[:2000])) > len(chunk[:2000]) / 20:
        raise InputError("this is not delimited text, Excel or Parquet.")
    if re.match(_MARKUP_PATTERN, b"\n".join(chunk.split(b"\n", 3)[:-1]).decode()):
        raise InputError("this is JSON, HTML or XML. Save the table as delimited text, Excel or Parquet.")


def parse_preamble(lines: list[str]) -> tuple[int, str | None]:
    """Return the number of lines before the table and the separator, where the file declares them."""
    if lines and (declaration := re.fullmatch(r'"?sep=([\t -!#-~])"?[,;\t]*', lines[0], re.IGNORECASE)):
        return 1, declaration[1]
    if lines and lines[0].startswith("NIST/ITL StRD"):
        header_index = max((index for index, line in enumerate(lines) if line.startswith("Data:")), default=0)
        lines[header_index] = lines[header_index].removeprefix("Data:")
        return header_index, " "
    # LabVIEW terminates a file header and then a segment header. Later markers belong to later segments.
    marker_count = 2 if lines and lines[0].startswith("LabVIEW") else 1
    ends = (index + 1 for index, line in enumerate(lines[:-1]) if re.fullmatch(_END_OF_HEADER_PATTERN, line[:200]))
    return max(islice(ends, marker_count), default=0), None
