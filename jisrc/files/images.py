"""One image: read it with its holes, resize it around them, and write it with them filled."""

from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from jisrc.files.table import unreadable

GREY_MODES = {"1", "L", "LA", "La", "F", "I", "I;16", "I;16B", "I;16L", "I;16N"}
LOSSLESS = {"BMP", "PNG", "PPM", "TIFF"}
MOST_PIXELS = 2**26


class Picture(NamedTuple):
    """Upright pixels of shape (height, width, channels), in the file's own type."""

    pixels: np.ndarray
    seen: np.ndarray
    format: str

    @property
    def white(self) -> int:
        return 1 if self.pixels.dtype.kind == "f" else 255 if self.pixels.itemsize == 1 else 65535

    def in_own_type(self, values: np.ndarray) -> np.ndarray:
        """Pixels from values in which 1 is white."""
        whole = self.pixels.dtype.kind != "f"
        return (np.round(values.clip(0, 1) * self.white) if whole else values).astype(
            self.pixels.dtype
        )


class Outline(NamedTuple):
    """What an image's header says."""

    height: int
    width: int
    colour: bool


def outline(path: Path) -> Outline | None:
    """None for a file that is no image, unless its extension says that it should be one."""
    try:
        with Image.open(path) as image:
            width, height = image.size
            if width * height > MOST_PIXELS:
                raise Image.DecompressionBombError
            turned = image.getexif().get(ExifTags.Base.Orientation, 1) in (5, 6, 7, 8)
            colour = image.mode not in GREY_MODES
            if image.mode == "P" and (palette := image.getpalette()):
                colour = bool(np.ptp(np.reshape(palette, (-1, 3)), axis=1).any())
            return Outline(width, height, colour) if turned else Outline(height, width, colour)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise ValueError(f"{path} is over the limit of {MOST_PIXELS:,} pixels") from None
    except (UnidentifiedImageError, ValueError, SyntaxError):
        if Image.registered_extensions().get(path.suffix.lower()) in Image.OPEN:
            raise unreadable(path, "an image", "it is damaged") from None
        return None
    except OSError as error:
        raise unreadable(path, "an image", error) from None


def read_picture(path: Path, mask: Path | None = None) -> Picture:
    """A pixel is missing where it is more than half transparent, or dark in the `mask`."""
    try:
        with Image.open(path) as file:
            check_line_endings(path, file)
            kind, image = file.format or "", ImageOps.exif_transpose(file)
    except (OSError, SyntaxError, ValueError) as error:
        raise unreadable(path, "an image", error) from None
    if image.mode[0] in "FI":
        pixels = np.asarray(image)[..., None]
        seen = np.isfinite(pixels[..., 0]) & (pixels[..., 0] != image.info.get("transparency"))
    else:
        pixels = np.asarray(image.convert("LA" if image.mode in GREY_MODES else "RGBA"))
        pixels, seen = pixels[..., :-1], pixels[..., -1] >= 128
    if mask:
        marks = read_picture(mask)
        if marks.seen.shape != seen.shape:
            sizes = ["{1}×{0}".format(*flags.shape) for flags in (marks.seen, seen)]
            raise ValueError(f"the mask {mask} is {sizes[0]}, but its image is {sizes[1]}")
        # A mask of zeros and ones looks black all over.
        bright = 1 if marks.pixels.max() == 1 else marks.white
        seen = seen & marks.seen & (marks.pixels.mean(axis=2) > bright / 2)
    return Picture(pixels, seen, kind)


def check_line_endings(path: Path, image: Image.Image) -> None:
    """Pillow reads a binary PGM or PPM whose line endings were converted, with wrong pixels."""
    if image.format == "PPM":
        with path.open("rb") as file:
            converted = file.read(4) in (b"P5\r\n", b"P6\r\n")
        expected = (
            image.width * image.height * len(image.getbands()) * (2 if image.mode == "I" else 1)
        )
        if converted and path.stat().st_size != image.tile[0][2] + expected:  # type: ignore[attr-defined]
            raise ValueError("a conversion of line endings has damaged its pixels")


def as_sample(picture: Picture, shape: list[int]) -> np.ndarray:
    """A flat row from 0 to 1. Each value is the mean of the observed pixels under it."""
    values = np.where(picture.seen[..., None], picture.pixels, 0).astype(np.float32) / picture.white
    values = resized(with_channels(values, shape[2]), shape[:2], Image.Resampling.BOX)
    cover = resized(picture.seen[..., None].astype(np.float32), shape[:2], Image.Resampling.BOX)
    return (values / np.where(cover > 0, cover, np.nan)).ravel()


def write_filled(file: BinaryIO, picture: Picture, sample: np.ndarray, shape: list[int]) -> None:
    """The picture at its own size and depth, with the missing pixels taken from `sample`."""
    guess = resized(
        sample.reshape(shape).astype(np.float32), picture.seen.shape, Image.Resampling.BILINEAR
    )
    guess = picture.in_own_type(with_channels(guess, picture.pixels.shape[2]))
    image = as_image(np.where(picture.seen[..., None], picture.pixels, guess))
    image.save(file, picture.format if picture.format in LOSSLESS else "PNG")


def as_image(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def with_channels(values: np.ndarray, channels: int) -> np.ndarray:
    if values.shape[2] > channels:
        return (values * np.array([0.299, 0.587, 0.114], np.float32)).sum(axis=2, keepdims=True)
    return np.broadcast_to(values, (*values.shape[:2], channels))


def resized(values: np.ndarray, size: tuple | list, method: Image.Resampling) -> np.ndarray:
    if values.shape[:2] == tuple(size):
        return values
    planes = (Image.fromarray(np.ascontiguousarray(plane)) for plane in values.transpose(2, 0, 1))
    return np.stack(
        [np.asarray(plane.resize((size[1], size[0]), method)) for plane in planes], axis=2
    )
