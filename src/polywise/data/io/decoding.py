"""Transcoding of bytes to UTF-8, in chunks that end at record boundaries."""

import codecs
from collections.abc import Iterator

from polywise.data.file_options import format_setting
from polywise.errors import InputError

MAX_LINE_BYTES = 16 << 20
_MAX_QUOTED_CELL_BYTES = 1 << 17
# A table has too little text to distinguish code pages, so the Western one is the only candidate.
_CANDIDATE_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
ENCODING_SETTING = format_setting("--encoding", "encoding=...")


def iter_text_chunks(byte_chunks: Iterator[bytes], encoding: str | None) -> Iterator[bytes]:
    """Yield UTF-8 chunks of complete records, in which every line ends with a line feed."""
    remainder = b""
    for chunk in _transcode_to_utf8(byte_chunks, encoding):
        end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r", 0, -1)) + 1
        text = _normalize_newlines(b"".join((remainder, memoryview(chunk)[:end]))) if end else b""
        remainder = chunk[end:] if end else remainder + chunk
        if b'"' in text and (end := _find_last_record_end(text)) < len(text):
            text, remainder = text[:end], text[end:] + remainder
        if len(remainder) > MAX_LINE_BYTES:
            raise InputError(f"a line is longer than {MAX_LINE_BYTES >> 20} MB, so this is not a table.")
        if text:
            yield text
    if remainder:
        yield _normalize_newlines(remainder + b"\n")


def _find_last_record_end(text: bytes) -> int:
    """Return the offset of the last line end outside quotes. A quote that stays open is a literal character."""
    end, quote_count = len(text), text.count(b'"')
    while quote_count % 2 and end > max(len(text) - _MAX_QUOTED_CELL_BYTES, 0):
        start = text.rfind(b"\n", 0, end - 1) + 1
        end, quote_count = start, quote_count - text.count(b'"', start, end)
    return len(text) if quote_count % 2 else end


def _normalize_newlines(text: bytes) -> bytes:
    return text.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def _transcode_to_utf8(chunks: Iterator[bytes], encoding: str | None) -> Iterator[bytes]:
    decoder = None
    try:
        for chunk in chunks:
            if decoder is None and (encoding or not chunk.isascii() or b"\0" in chunk[:2]):
                encoding = encoding or _detect_encoding(chunk)
                decoder = codecs.getincrementaldecoder(encoding)()
            # Concatenated files contain byte-order marks after the start too.
            yield decoder.decode(chunk).replace("\ufeff", "").encode() if decoder else chunk
        if decoder:
            yield decoder.decode(b"", final=True).encode()
    except UnicodeError:
        raise InputError(f"this is not {encoding} text. Specify its encoding with {ENCODING_SETTING}.") from None


def _detect_encoding(chunk: bytes) -> str:
    import chardet

    encoding = chardet.detect(chunk, max_bytes=len(chunk), include_encodings=_CANDIDATE_ENCODINGS)["encoding"]
    if encoding is None:
        raise InputError(
            f"this is not text, Excel or Parquet. If it is text, specify its encoding with {ENCODING_SETTING}."
        )
    return encoding
