"""The lines of a range of a text file's bytes, so that workers can share a file with no index.

A range owns the lines that follow its line ends, and the first range the first line too. In a bgzip
file it owns the line ends of the compressed blocks that start in it. Other gzip is one range.
"""

import enum
import re
from collections.abc import Callable, Iterable, Iterator
from typing import IO

from sqlr_cli.messages.errors import import_extra

BGZIP_BLOCK = 1 << 16  # the most bytes that one can take, compressed or not
BGZIP_START = re.compile(rb"\x1f\x8b\x08\x04.{6}\x06\0BC\x02\0", re.DOTALL)
_HEADER_BYTES = 18
_READ_BYTES = 1 << 18
_GZIP_WINDOW = 31

Parts = Iterator[tuple[bytes, bool]]  # text, and whether it lies in the range


class Packing(enum.Enum):
    PLAIN = enum.auto()
    BGZIP = enum.auto()
    GZIP = enum.auto()

    @classmethod
    def of(cls, start: bytes) -> Packing:
        if BGZIP_START.match(start):
            return cls.BGZIP
        return cls.GZIP if start.startswith(b"\x1f\x8b") else cls.PLAIN


def read_lines(
    path: str,
    packing: Packing,
    start: int,
    end: int,
    size: int,
    check_unended: Callable[[bytes], object] = len,
) -> Iterator[bytes]:
    """Whole lines, in chunks of about `size` bytes. A last line without an end is checked first."""
    parts = read_parts(path, packing, start, end)
    return _in_chunks(_owned(parts, start == 0), size, check_unended)


def read_parts(path: str, packing: Packing, start: int, end: int) -> Parts:
    """From the range's start to the file's end."""
    read = {Packing.PLAIN: _plain, Packing.BGZIP: _bgzip, Packing.GZIP: _gzip}[packing]
    with open(path, "rb") as file:
        yield from read(file, start, end)


def _plain(file: IO[bytes], start: int, end: int) -> Parts:
    at = file.seek(start)
    while text := file.read(min(_READ_BYTES, end - at) if at < end else _READ_BYTES):
        yield text, at < end
        at += len(text)


def _bgzip(file: IO[bytes], start: int, end: int) -> Parts:
    inflate = import_extra("isal.isal_zlib", "vcf", "--vcf").decompress
    file.seek(start)
    if not (first := BGZIP_START.search(file.read(BGZIP_BLOCK + _HEADER_BYTES))):
        return
    at = file.seek(start + first.start())
    while header := file.read(_HEADER_BYTES):
        if not BGZIP_START.match(header):
            raise ValueError(f"no bgzip block starts at byte {at:,}")
        block = header + file.read(int.from_bytes(header[-2:], "little") + 1 - _HEADER_BYTES)
        yield inflate(block, _GZIP_WINDOW, BGZIP_BLOCK), at < end
        at += len(block)


def _gzip(file: IO[bytes], start: int, end: int) -> Parts:
    with import_extra("isal.igzip", "vcf", "--vcf").open(file) as stream:
        while text := stream.read(_READ_BYTES):
            yield text, True


def _owned(parts: Parts, started: bool) -> Iterator[bytes]:
    for text, inside in parts:
        after = text.find(b"\n") + 1
        if inside:
            if started or after:
                yield text if started else text[after:]
                started = True
        elif started:
            yield text[:after] if after else text
        if not inside and (after or not started):
            return


def _in_chunks(
    texts: Iterable[bytes], size: int, check_unended: Callable[[bytes], object]
) -> Iterator[bytes]:
    waiting: list[bytes] = []
    held = 0
    for text in texts:
        held += len(text)
        if held >= size and (after := text.rfind(b"\n") + 1):
            yield b"".join([*waiting, text[:after]])
            waiting, text, held = [], text[after:], len(text) - after
        waiting.append(text)
    rest = b"".join(waiting)
    if unended := rest[rest.rfind(b"\n") + 1 :]:
        check_unended(unended)
    yield rest + b"\n" * bool(unended)
