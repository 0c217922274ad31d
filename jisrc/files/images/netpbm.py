"""PGM and PPM files. Pillow would rescale their values, which may run up to any `maxval`."""

import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from jisrc.files.images.picture import GREY, RGB, ImageFile, Outline, Picture, check_size

SIGNATURES = (b"P2", b"P3", b"P5", b"P6")
COMMENT = rb"#[^\r\n]*+"
# The groups are the format's digit, the width, the height and the maxval.
HEADER = re.compile(rb"\s*P([2356])" + (rb"(?:\s|" + COMMENT + rb")+(\d+)") * 3 + rb"\s")


class Netpbm(ImageFile):
    """A PGM or PPM file. A binary one may hold several images, one after the other."""

    def __init__(self, path: Path) -> None:
        self.path, self.headers, self.outlines = path, list[bytes](), []
        for header, picture in self.read():
            self.headers.append(header)
            self.outlines.append(Outline(*picture.stored.shape))
        if not self.headers:
            raise ValueError("its header is damaged")

    def read(self) -> Iterator[tuple[bytes, Picture]]:
        """Yield each image's header and its pixels."""
        data, end = self.path.read_bytes(), 0
        while header := HEADER.match(data, end):
            kind, width, height, maxval = map(int, header.groups())
            check_size(height, width)
            if not (width and height and 0 < maxval < 2**16):
                raise ValueError("its header is damaged")
            colours, stored = RGB if kind in (3, 6) else GREY, stored_type(maxval)
            count = height * width * colours
            if is_text(header[0]):
                words = re.sub(COMMENT, b"", data[header.end() :]).split()
                values, end = np.array(words, int), len(data)
            else:
                end = header.end() + count * stored.itemsize
                if data[2:4] == b"\r\n" and end != len(data):
                    raise ValueError("a conversion of line endings has damaged its pixels")
                values = np.frombuffer(data[header.end() : end], stored)
            if values.size != count:
                raise ValueError(f"it has {values.size:,} values, but its header says {count:,}")
            values = values.reshape(height, width, colours).astype(stored.newbyteorder("="))
            yield header[0], Picture(values, colours, white=maxval, maxval=maxval)

    def pictures(self) -> Iterator[Picture]:
        return (picture for _, picture in self.read())

    def write(self, file: BinaryIO, pictures: Iterable[Picture]) -> None:
        write_netpbm(file, pictures, self.headers)


def write_netpbm(file: BinaryIO, pages: Iterable[Picture], headers: Iterable[bytes] = ()) -> None:
    """Write the pages in binary, or else with the original's `headers` and in the form they say."""
    for picture, header in itertools.zip_longest(pages, headers):
        height, width, colours = picture.stored.shape
        kind = 5 if colours == GREY else 6
        header = header or f"P{kind}\n{width} {height}\n{picture.white}\n".encode()
        file.write(header)
        if is_text(header):
            np.savetxt(file, picture.stored.reshape(-1, colours), "%d")
        else:
            file.write(picture.stored.astype(stored_type(picture.white)).tobytes())


def is_text(header: bytes) -> bool:
    return header.lstrip().startswith((b"P2", b"P3"))


def stored_type(maxval: int) -> np.dtype:
    return np.dtype("u1" if maxval < 256 else ">u2")
