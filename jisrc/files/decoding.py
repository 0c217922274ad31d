"""Read a text file line by line, in whichever encoding it has and through gzip if need be."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

from jisrc.files.table import unreadable

GZIP = b"\x1f\x8b"
# Of the encodings that fit a file the first is taken, since Windows-1252 fits nearly any bytes.
LIKELY = ["utf_8", "utf_16", "cp1252"]
BLOCK, LONGEST_LINE = 2**16, 2**24
# No table starts with these control characters, and nearly every binary file has some.
CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")


@contextmanager
def unpacked(path: Path) -> Iterator[tuple[BinaryIO, BinaryIO]]:
    """Open a file, and give its content and the file itself, which differ if it is in gzip."""
    with path.open("rb") as raw:
        try:
            packed = raw.peek(2).startswith(GZIP)
            yield cast(BinaryIO, gzip.GzipFile(fileobj=raw)) if packed else raw, raw
        except EOFError:
            raise unreadable(path, "gzip", "it is cut short; copy or download it again") from None
        except (gzip.BadGzipFile, zlib.error) as error:
            raise unreadable(path, "gzip", f"it is damaged ({error})") from None


def opening(path: Path) -> bytes:
    """The first bytes of a file's content."""
    with unpacked(path) as (content, _):
        return content.read(512)


def telling_bytes(path: Path) -> bytes:
    """The first block of the file that is not plain ASCII, or nothing if there is none."""
    with unpacked(path) as (content, _):
        blocks = iter(lambda: content.read(BLOCK), b"")
        block = bytearray(next((block for block in blocks if not block.isascii()), b""))
        # The block must not end within a character.
        while not block[-2:].isascii() and (more := content.read(2)):
            block += more
    return bytes(block)


def detect(path: Path) -> str:
    import charset_normalizer  # slow to import, and only text files need it

    # A table is no prose, so an encoding is not ruled out by how odd its text looks.
    matches = charset_normalizer.from_bytes(
        telling_bytes(path), cp_isolation=LIKELY, threshold=float("inf"), preemptive_behaviour=False
    )
    if not (fitting := [name for match in matches for name in match.could_be_from_charset]):
        raise not_text(path)
    return min(fitting, key=LIKELY.index)


def not_text(path: Path) -> ValueError:
    return ValueError(
        f"{path} is a binary file, or text that is not in UTF-8, Windows-1252 or UTF-16 with a "
        "byte order mark; save it as 'CSV UTF-8', or name its encoding with --encoding"
    )


def encoding_of(path: Path, given: str | None) -> str:
    """The `given` or detected encoding, by a name under which text is written back unchanged.

    Such a name states the byte order, and leaves a byte order mark in the text.
    """
    name = given or detect(path)
    try:
        "a".encode(name)  # This also refuses the codecs that are not for text.
    except (LookupError, UnicodeError):
        raise ValueError(
            f"--encoding {name} is not known; give a name such as utf-8, cp1252 or shift_jis"
        ) from None
    name, start = codecs.lookup(name).name.removesuffix("-sig"), opening(path)
    if name in ("utf-16", "utf-32"):
        name += "-be" if start.startswith("\ufeff".encode(f"{name}-be")) else "-le"
    if CONTROL.search(start.decode(name, "ignore")):
        raise misfit(path, name) if given else not_text(path)
    return name


def misfit(path: Path, encoding: str) -> ValueError:
    return ValueError(
        f"{path} has bytes that are not {encoding} text; name its encoding with --encoding, "
        "or save it as 'CSV UTF-8'"
    )


def read_lines(path: Path, encoding: str) -> Iterator[tuple[str, float]]:
    """Yield each line with its ending, and the fraction of the file that has been read."""
    done, size, unit = 0, max(path.stat().st_size, 1), len("a".encode(encoding))
    with unpacked(path) as (content, raw), io.TextIOWrapper(content, encoding, newline="") as file:
        try:
            while line := file.readline(LONGEST_LINE):
                if len(line) == LONGEST_LINE:
                    raise ValueError(f"{path} has a line over the limit of 16 MB")
                done = done + unit * len(line) if content is raw else raw.tell()
                yield line, done / size
        except UnicodeError:
            raise misfit(path, encoding) from None
