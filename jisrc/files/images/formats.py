"""Choose an image file's reader by its first bytes, and name the file in what goes wrong."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, UnidentifiedImageError

from jisrc.core.atomic import replacing
from jisrc.files.images import netpbm, png, tiff
from jisrc.files.images.picture import MOST_PIXELS, ImageFile, Picture, TooLarge
from jisrc.files.images.various import Various
from jisrc.files.table import unreadable


def open_image(path: Path) -> ImageFile | None:
    """None for a file that is no image, unless its extension says that it should be one."""
    expected = Image.registered_extensions().get(path.suffix.lower()) in Image.OPEN
    with reading(path):
        with path.open("rb") as file:
            start = file.read(len(png.SIGNATURE))
        if start.startswith(tiff.SIGNATURES):
            return tiff.Tiff(path)
        if start == png.SIGNATURE:
            return png.Png(path)
        try:
            return netpbm.Netpbm(path) if start.startswith(netpbm.SIGNATURES) else Various(path)
        except (UnidentifiedImageError, SyntaxError, ValueError):
            if expected or start.startswith((b"P5\r", b"P5\n", b"P6\r", b"P6\n")):
                raise
            return None


def read_pictures(image: ImageFile) -> Iterator[Picture]:
    with reading(image.path):
        yield from image.pictures()


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (TooLarge, Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise ValueError(f"{path} is over the limit of {MOST_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        raise unreadable(path, "an image", "it is damaged") from None
    except Exception as error:  # each decoder has errors of its own for a damaged file
        raise unreadable(path, "an image", error) from None


def write_new(path: Path, pictures: list[Picture]) -> None:
    """Write a PNG, or a format that holds what PNG cannot, and add its extension if need be."""
    first = pictures[0]
    rescaled = first.white not in (1, 255, 65535)
    fits_png = first.stored.dtype in (np.uint8, np.uint16)
    if rescaled:
        ends: tuple[str, ...] = (".pgm" if first.colours == 1 else ".ppm", ".pnm")
    else:
        ends = (".png",) if fits_png and len(pictures) == 1 else (".tif", ".tiff")
    name = path.name if path.suffix.lower() in ends else path.name + ends[0]
    with replacing(path.with_name(name)) as file:
        if rescaled:
            for picture in pictures:
                netpbm.write_netpbm(file, picture)
        elif ".png" in ends:
            png.write_png(file, first)
        else:
            tiff.write_tiff(file, pictures)
