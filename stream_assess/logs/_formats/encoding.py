"""Text in any encoding and with any line ends, cut into blocks of whole lines."""

import codecs
import re
from typing import NamedTuple

import numpy as np

_MARKS = {  # UTF-32's little-endian mark begins with UTF-16's, so it comes first
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_WIDE = ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
_BYTE_ORDERS = {"utf-16": _WIDE[:2], "utf-32": _WIDE[2:]}
_AS_WINDOWS = "stream_assess.windows-1252"


def _read_as_windows(error: UnicodeError) -> tuple[str, int]:
    """Byte by byte, since no one encoding fits a log that two programs have written to."""
    assert isinstance(error, UnicodeDecodeError)
    stray = error.object[error.start : error.end]
    return stray.decode("cp1252", "replace"), error.end


codecs.register_error(_AS_WINDOWS, _read_as_windows)


class Decoded(NamedTuple):
    text: bytes  # UTF-8, in which every line ends in a line feed
    guessed: bool  # whether some of it was not UTF-8, and was read as Windows-1252


def detect_encoding(head: bytes, given: str | None) -> str:
    """How to read a file that begins so. The name fits every later block, which has no mark."""
    for mark, encoding in _MARKS.items():  # chardet would not say which byte order a mark names
        if head.startswith(mark):
            return encoding
    name = codecs.lookup(given or "utf-8").name.removesuffix("-sig")
    choices = _BYTE_ORDERS.get(name, [name]) if given else [name, *_WIDE]
    # A crash can leave a run of NULs, and chardet needs five characters.
    sample = re.sub(rb"(\0\0){2,}", b"", head[:200]) * (5 if len(head) < 10 else 1)
    if len(choices) == 1 or 0 not in sample:  # which spares most runs the time to load it
        return choices[0]
    import chardet

    found = chardet.detect(sample, include_encodings=choices, no_match_encoding=choices[0])
    return codecs.lookup(found["encoding"] or choices[0]).name


def _after_last(raw: bytes, character: str, encoding: str, stop: int) -> int:
    """The offset just past the last `character` before `stop`, or 0."""
    code = character.encode(encoding)
    found = raw.rfind(code, 0, stop)
    while found > 0 and found % len(code):  # halves of two neighbouring characters
        found = raw.rfind(code, 0, found + len(code) - 1)
    return 0 if found < 0 else found + len(code)


def whole_lines(raw: bytes, encoding: str) -> int:
    """How many bytes hold lines that are sure to be complete."""
    # A carriage return at the very end may yet be followed by its line feed.
    settled = len(raw) - len("\r".encode(encoding))
    return _after_last(raw, "\n", encoding, len(raw)) or _after_last(raw, "\r", encoding, settled)


def size_of_last_lines(raw: bytes, encoding: str, lines: int) -> int:
    codec = encoding if encoding.startswith(("utf-16", "utf-32")) else "latin-1"
    last = re.findall(r"[^\r\n]*(?:\r*\n|\r)|[^\r\n]+", raw.decode(codec, "replace"))[-lines:]
    return len("".join(last).encode(codec))


def decode(raw: bytes, encoding: str) -> Decoded:
    guessed = False
    if encoding != "utf-8":
        raw = raw.decode(encoding, "replace").encode()
    elif not raw.isascii():
        try:
            raw.decode()
        except UnicodeDecodeError:
            raw, guessed = raw.decode(errors=_AS_WINDOWS).encode(), True
    if b"\r" in raw:
        while b"\r\n" in raw:  # Python's csv module on Windows leaves two returns in a row
            raw = raw.replace(b"\r\n", b"\n")
        raw = raw.replace(b"\r", b"\n")
    text = raw.removeprefix(codecs.BOM_UTF8)
    return Decoded(text if text.endswith(b"\n") or not text else text + b"\n", guessed)


def count_lines(text: bytes) -> int:
    # Unlike bytes.count, this lets other threads run.
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))
