"""PNG files. Pillow cuts 16-bit colours to 8 bits, so imagecodecs codes those."""

import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import imagecodecs
import numpy as np
from PIL import Image

from jisrc.files.images.picture import GREY, RGB, ImageFile, Picture
from jisrc.files.images.pillow import (
    frames_of,
    from_pillow,
    metadata_of,
    outline_of,
    plain_pixels,
    saving_options,
)
from jisrc.files.images.tiff import write_tiff

SIGNATURE = b"\x89PNG\r\n\x1a\n"
# The header gives the bit depth and the colour type at these offsets, and ends at the third.
DEPTH, COLOUR_TYPE, HEADER_END = 24, 25, 33
# The standard marks these chunks as unsafe to copy, but they hold whichever pixels change.
CALIBRATION = {b"cHRM", b"cICP", b"gAMA", b"iCCP", b"mDCV", b"pCAL", b"sCAL", b"sRGB"}


class Png(ImageFile):
    """An animation is written as the pages of a TIFF."""

    def __init__(self, path: Path) -> None:
        self.path, self.outlines = path, list(map(outline_of, frames_of(path)))
        with path.open("rb") as file:
            header = file.read(HEADER_END)
        self.deep, self.colours = header[DEPTH] == 16, RGB if header[COLOUR_TYPE] & 2 else GREY
        if self.deep:
            self.outlines = [outline._replace(colours=self.colours) for outline in self.outlines]
        self.becomes = ".tif" if len(self.outlines) > 1 else None

    def pictures(self) -> Iterator[Picture]:
        for index, frame in enumerate(frames_of(self.path)):
            if self.deep:
                stored = np.atleast_3d(imagecodecs.apng_decode(self.path.read_bytes(), index))
                yield Picture(stored, self.colours, 65535, **metadata_of(frame))
            else:
                yield from_pillow(frame)

    def write(self, file: BinaryIO, pictures: Iterable[Picture]) -> None:
        if self.becomes:
            write_tiff(file, pictures)
        else:
            write_png(file, next(iter(pictures)), self.path.read_bytes())


def write_png(file: BinaryIO, picture: Picture, original: bytes | None = None) -> None:
    """The profile, resolution and text come from the `original` PNG, or else from the picture."""
    pixels, original = plain_pixels(picture), original or encoded(np.zeros((1, 1), bool), picture)
    new = imagecodecs.png_encode(pixels) if pixels.itemsize == 2 else encoded(pixels, picture)
    file.write(new[:HEADER_END])
    file.writelines(
        chunk for kind, chunk in chunks(original) if kind[3:].islower() or kind in CALIBRATION
    )
    file.writelines(chunk for kind, chunk in chunks(new) if kind in (b"IDAT", b"IEND"))


def encoded(pixels: np.ndarray, picture: Picture) -> bytes:
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "PNG", **saving_options(picture))
    return buffer.getvalue()


def chunks(png: bytes | bytearray) -> Iterator[tuple[bytes, bytes]]:
    """Each chunk's type, and the whole chunk with its length and checksum."""
    start, kind = len(SIGNATURE), b""
    while start < len(png) and kind != b"IEND":
        chunk = bytes(png[start : start + 12 + int.from_bytes(png[start : start + 4])])
        start, kind = start + len(chunk), chunk[4:8]
        yield kind, chunk
