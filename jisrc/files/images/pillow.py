"""Convert Pillow's images to pictures and back. Pillow holds more than 8 bits only for grey."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageSequence

from jisrc.files.images.picture import CMYK, GREY, RGB, Outline, Picture, check_size, usual_white

GREY_MODES = {"1", "L", "LA", "La", "F", "I", "I;16", "I;16B", "I;16L", "I;16N"}
# In these formats, a frame after the first is a preview or a layer of the same picture.
ONE_PICTURE = {"MPO", "PSD"}


def frames_of(path: Path) -> Iterator[Image.Image]:
    with Image.open(path) as image:
        check_size(*image.size)
        yield from [image] if image.format in ONE_PICTURE else ImageSequence.Iterator(image)


def colours_of(image: Image.Image) -> int:
    return GREY if image.mode in GREY_MODES else CMYK if image.mode == "CMYK" else RGB


def outline_of(image: Image.Image) -> Outline:
    """The upright outline of an image, in which a palette of greys counts as grey."""
    colours = colours_of(image)
    if image.mode == "P" and (palette := image.getpalette()):
        colours = RGB if np.ptp(np.reshape(palette, (-1, 3)), axis=1).any() else GREY
    return Outline(image.height, image.width, colours).turned(metadata_of(image)["orientation"])


def from_pillow(image: Image.Image) -> Picture:
    """Read the pixels, with a palette looked up and a transparent colour as an alpha channel."""
    colours, clear = colours_of(image), image.has_transparency_data
    bilevel, plain = image.mode == "1" and not clear, image
    if not bilevel and image.mode[0] not in "FIC":
        plain = image.convert(("L" if colours == GREY else "RGB") + "A" * clear)
    stored = np.atleast_3d(np.asarray(plain, np.uint8 if bilevel else None))
    white, maxval = (1, 1) if bilevel else (usual_white(stored.dtype), None)
    return Picture(stored, colours, white, maxval, inverted=colours == CMYK, **metadata_of(image))


def metadata_of(image: Image.Image) -> dict[str, Any]:
    return {
        "orientation": image.getexif().get(ExifTags.Base.Orientation, 1),
        "icc": image.info.get("icc_profile"),
        "dpi": image.info.get("dpi"),
        "exif": image.info.get("exif"),
    }


def plain_pixels(picture: Picture) -> np.ndarray:
    """The pixels as encoders take them, without an alpha channel that is opaque everywhere."""
    stored = picture.stored
    if (stored[..., picture.colours :] == picture.opaque).all():
        stored = stored[..., : picture.colours]
    stored = stored[..., 0] if stored.shape[2] == 1 else stored
    return np.ascontiguousarray(stored, bool if picture.maxval == 1 else None)


def encode(pixels: np.ndarray, kind: str, like: Picture) -> bytes:
    """A file in the format `kind`, with these pixels and the metadata of the picture `like`."""
    options = {"icc_profile": like.icc, "dpi": like.dpi, "exif": like.exif}
    given = {name: value for name, value in options.items() if value}
    Image.fromarray(pixels).save(buffer := io.BytesIO(), kind, **given)
    return buffer.getvalue()
