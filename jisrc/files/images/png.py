"""What PNG needs beyond Pillow, which cuts 16-bit colours to 8 bits and drops most metadata."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import imagecodecs
import numpy as np

from jisrc.files.images.picture import GREY, RGB, Picture
from jisrc.files.images.pillow import encode, plain_pixels

SIGNATURE = b"\x89PNG\r\n\x1a\n"
# The header gives the bit depth and the colour type at these offsets, and ends at the third.
DEPTH, COLOUR_TYPE, HEADER_END = 24, 25, 33
# The standard marks these chunks as unsafe to copy, but they stay true when pixels change.
CALIBRATION = {b"cHRM", b"cICP", b"gAMA", b"iCCP", b"mDCV", b"pCAL", b"sCAL", b"sRGB"}


def deep_colours(path: Path) -> int | None:
    """`GREY` or `RGB` for a PNG of 16 bits, and None for one of fewer."""
    with path.open("rb") as file:
        header = file.read(HEADER_END)
    return None if header[DEPTH] < 16 else RGB if header[COLOUR_TYPE] & 2 else GREY


def write_png(file: BinaryIO, pictures: Iterable[Picture], original: bytes | None = None) -> None:
    """Write one picture, with the metadata of the `original` PNG or else with its own."""
    [picture] = pictures
    pixels = plain_pixels(picture)
    # imagecodecs writes no metadata, so Pillow writes the picture's own into a PNG of one pixel.
    original = original or encode(np.zeros((1, 1), bool), "PNG", picture)
    new = imagecodecs.png_encode(pixels) if pixels.itemsize == 2 else encode(pixels, "PNG", picture)
    # The new header and pixels enclose the original's chunks that are safe to copy.
    file.write(new[:HEADER_END])
    file.writelines(
        chunk for kind, chunk in chunks(original) if kind[3:].islower() or kind in CALIBRATION
    )
    file.writelines(chunk for kind, chunk in chunks(new) if kind in (b"IDAT", b"IEND"))


def chunks(png: bytes | bytearray) -> Iterator[tuple[bytes, bytes]]:
    """Yield each chunk's type, and the whole chunk with its length and checksum."""
    start, kind = len(SIGNATURE), b""
    while start < len(png) and kind != b"IEND":
        chunk = bytes(png[start : start + 12 + int.from_bytes(png[start : start + 4])])
        start, kind = start + len(chunk), chunk[4:8]
        yield kind, chunk
