"""Choose an image file's reader by its first bytes, and name the file in any error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, UnidentifiedImageError

from jisrc.core.atomic import replacing
from jisrc.files.images import netpbm, png, tiff
from jisrc.files.images.picture import GREY, MOST_PIXELS, ImageFile, Picture
from jisrc.files.images.various import Various
from jisrc.files.table import unreadable

# A file that starts with one of these is an image, even if its extension does not say so.
SURE_SIGNATURES = (png.SIGNATURE, b"P5\r", b"P5\n", b"P6\r", b"P6\n")


def open_image(path: Path) -> ImageFile | None:
    """Read an image's headers, or return None if the file is not an image.

    A file whose extension or first bytes say that it is an image must be readable as one.
    """
    expected = Image.registered_extensions().get(path.suffix.lower()) in Image.OPEN
    with reading(path), path.open("rb") as file:
        start = file.read(len(png.SIGNATURE))
        if start.startswith(tiff.SIGNATURES):
            return tiff.Tiff(path)
        try:
            return netpbm.Netpbm(path) if start.startswith(netpbm.SIGNATURES) else Various(path)
        except (UnidentifiedImageError, SyntaxError, ValueError):
            if expected or start.startswith(SURE_SIGNATURES):
                raise
            return None


def read_pictures(image: ImageFile) -> Iterator[Picture]:
    with reading(image.path):
        yield from image.pictures()


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a decoder raises into a ValueError that names the file."""
    try:
        yield
    except MemoryError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise ValueError(f"{path} is over the limit of {MOST_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        raise unreadable(path, "an image", "it is damaged") from None
    except Exception as error:  # each decoder has errors of its own for a damaged file
        raise unreadable(path, "an image", error) from None


def write_new(path: Path, pictures: list[Picture]) -> None:
    """Write a PNG, or a format that holds what PNG cannot, and add its extension if need be."""
    first = pictures[0]
    write: Callable[[BinaryIO, list[Picture]], None]
    if first.white not in (1, 255, 65535):
        write, ends = netpbm.write_netpbm, [".pgm" if first.colours == GREY else ".ppm", ".pnm"]
    elif first.stored.dtype in (np.uint8, np.uint16) and len(pictures) == 1:
        write, ends = png.write_png, [".png"]
    else:
        write, ends = tiff.write_tiff, [".tif", ".tiff"]
    name = path.name if path.suffix.lower() in ends else path.name + ends[0]
    with replacing(path.with_name(name)) as file:
        write(file, pictures)
