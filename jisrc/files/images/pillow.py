"""Pictures from Pillow's images and back. Pillow holds 8 bits of a colour, or one deep grey."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageSequence

from jisrc.files.images.picture import (
    CMYK,
    GREY,
    RGB,
    Outline,
    Picture,
    check_size,
    usual_white,
)

GREY_MODES = {"1", "L", "LA", "La", "F", "I", "I;16", "I;16B", "I;16L", "I;16N"}
# What follows the first frame of these is a preview or a layer of the same picture.
ONE_PICTURE = {"MPO", "PSD"}


def frames_of(path: Path) -> Iterator[Image.Image]:
    with Image.open(path) as image:
        check_size(*image.size)
        yield from [image] if image.format in ONE_PICTURE else ImageSequence.Iterator(image)


def colours_of(image: Image.Image) -> int:
    return GREY if image.mode in GREY_MODES else CMYK if image.mode == "CMYK" else RGB


def orientation_of(image: Image.Image) -> int:
    return image.getexif().get(ExifTags.Base.Orientation, 1)


def outline_of(image: Image.Image) -> Outline:
    """A palette of greys counts as grey."""
    colours = colours_of(image)
    if image.mode == "P" and (palette := image.getpalette()):
        colours = RGB if np.ptp(np.reshape(palette, (-1, 3)), axis=1).any() else GREY
    return Outline(image.height, image.width, colours).turned(orientation_of(image))


def from_pillow(image: Image.Image) -> Picture:
    """A palette is looked up, and a transparent colour becomes an alpha channel."""
    colours, clear = colours_of(image), image.has_transparency_data
    bilevel, plain = image.mode == "1" and not clear, image
    if not bilevel and image.mode[0] not in "FIC":
        plain = image.convert(("L" if colours == GREY else "RGB") + "A" * clear)
    stored = np.atleast_3d(np.asarray(plain, np.uint8 if bilevel else None))
    return Picture(
        stored,
        colours,
        white=1 if bilevel else usual_white(stored.dtype),
        maxval=1 if bilevel else None,
        inverted=colours == CMYK,
        **metadata_of(image),
    )


def metadata_of(image: Image.Image) -> dict[str, Any]:
    return {
        "orientation": orientation_of(image),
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


def saving_options(picture: Picture) -> dict[str, Any]:
    options = {"icc_profile": picture.icc, "dpi": picture.dpi, "exif": picture.exif}
    return {name: value for name, value in options.items() if value}
