"""One page of an image file as it is stored, and the interface of each format's reader."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

import numpy as np
from PIL import Image

from jisrc.files.table import within_range

# A colour space is named by its number of channels.
GREY, RGB, CMYK = 1, 3, 4
MOST_PIXELS = 2**26


class Outline(NamedTuple):
    """A page's height, width and number of colours, as its header gives them."""

    height: int
    width: int
    colours: int

    def turned(self, orientation: int) -> Self:
        """The outline after the page is turned upright as the EXIF `orientation` asks."""
        swapped = self._replace(height=self.width, width=self.height)
        return swapped if orientation in (5, 6, 7, 8) else self


class Picture(NamedTuple):
    """A page's pixels in the file's own type and order, with what is needed to show them.

    Attributes:
        stored: Has shape (height, width, channels). A channel after the colours is alpha.
        colours: `GREY`, `RGB` or `CMYK`.
        white: The stored value that becomes 1 in a sample.
        maxval: The largest value that the file allows, if it is less than its type's.
        inverted: Whether 0 is white, as it is for inks.
        premultiplied: Whether the colours are stored multiplied by alpha.
        orientation: The EXIF number that says how to turn the page upright.
        icc: The colour profile.
        dpi: The dots per inch, across and down.
        exif: The EXIF block.
    """

    stored: np.ndarray
    colours: int
    white: int
    maxval: int | None = None
    inverted: bool = False
    premultiplied: bool = False
    orientation: int = 1
    icc: bytes | None = None
    dpi: tuple[float, float] | None = None
    exif: bytes | None = None

    @property
    def opaque(self) -> int:
        """The stored alpha of a fully opaque pixel."""
        kind = self.stored.dtype
        return self.maxval or (1 if kind.kind == "f" else np.iinfo(kind).max)

    def values(self) -> np.ndarray:
        """The upright colours, with 1 for white and NaN where a pixel is over half transparent."""
        pixels = upright(self.stored, self.orientation)
        pixels = pixels.astype(np.promote_types(pixels.dtype, np.float32), order="C")
        values, alpha = pixels[..., : self.colours] / self.white, pixels[..., self.colours :]
        if alpha.size:
            alpha = np.where(alpha >= self.opaque / 2, alpha / self.opaque, np.nan)
            values = values / alpha if self.premultiplied else values + 0 * alpha
        values[np.isinf(values)] = np.nan
        return 1 - values if self.inverted else values

    def in_own_type(self, values: np.ndarray) -> np.ndarray:
        """The nearest pixels that the file can hold, from values in which 1 is white."""
        pixels = (1 - values if self.inverted else values).astype(float) * self.white
        return within_range(pixels.clip(-np.inf, self.maxval), self.stored.dtype)

    def filled(self, holes: np.ndarray, values: np.ndarray) -> Self:
        """The page with `values` in its `holes`, which become opaque. Both arrays are upright.

        A hole whose value is NaN stays a hole.
        """
        stored, holes = self.stored.copy(), holes & ~np.isnan(values)
        view = upright(stored, self.orientation)
        view[..., : self.colours][holes] = self.in_own_type(values[holes])
        view[..., self.colours :][holes.any(axis=2)] = self.opaque
        return self._replace(stored=stored)


def check_size(height: int, width: int) -> None:
    if height * width > MOST_PIXELS:
        raise Image.DecompressionBombError


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """A view of the pixels that is turned and mirrored as the EXIF `orientation` asks."""
    pixels = pixels.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else pixels
    down = -1 if orientation in (3, 4, 7, 8) else 1
    across = -1 if orientation in (2, 3, 6, 7) else 1
    return pixels[::down, ::across]


def usual_white(kind: np.dtype) -> int:
    """The stored value that stands for white in a type.

    All integers over 8 bits use the scale of 16 bits, so their samples may lie outside 0 to 1.
    """
    return 1 if kind.kind == "f" else 255 if kind.itemsize == 1 else 65535


class ImageFile:
    """A file of one or more pages, of which only the headers are read at first.

    Attributes:
        becomes: The extension of the format in which `write` writes, if not the file's own.
    """

    path: Path
    outlines: list[Outline]
    becomes: str | None = None

    def pictures(self) -> Iterator[Picture]:
        raise NotImplementedError

    def write(self, file: BinaryIO, pictures: Iterable[Picture]) -> None:
        """Write the file again with these pages, and all else as it was."""
        raise NotImplementedError
