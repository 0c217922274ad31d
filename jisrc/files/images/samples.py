"""Convert a page to a sample of a given shape and back. Resizing uses observed pixels alone."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from jisrc.files.images.formats import open_image, read_pictures
from jisrc.files.images.picture import CMYK, GREY, RGB, ImageFile, Picture, upright
from jisrc.files.table import unreadable

# The weights of red, green and blue in a grey value, from ITU-R BT.601.
LUMA = np.array([0.299, 0.587, 0.114], np.float32)

Page = tuple[Picture, np.ndarray]


def masked_pages(image: ImageFile, mask: Path | None) -> Iterator[Page]:
    """Yield each page and its values, with NaN where they are missing or the `mask` is dark."""
    masks = read_masks(mask, len(image.outlines)) if mask else None
    for picture in read_pictures(image):
        values = picture.values()
        if masks:
            if (seen := next(masks)).shape != values.shape[:2]:
                sizes = ["{1}×{0}".format(*array.shape) for array in (seen, values)]
                raise ValueError(f"the mask {mask} is {sizes[0]}, but its image is {sizes[1]}")
            values[~seen] = np.nan
        yield picture, values


def read_masks(path: Path, pages: int) -> Iterator[np.ndarray]:
    """Which pixels of each page are observed. A mask of one page serves them all."""
    if (mask := open_image(path)) is None:
        raise unreadable(path, "an image", "its format is unknown")
    if (count := len(mask.outlines)) not in (1, pages):
        raise ValueError(f"the mask {path} has {count} pages, but its image has {pages}")
    flags = map(is_bright, read_pictures(mask))
    return itertools.repeat(next(flags)) if count == 1 else flags


def is_bright(mask: Picture) -> np.ndarray:
    """Whether each pixel is nearer to white than to black."""
    grey = with_channels(mask.values(), min(mask.colours, RGB)).mean(axis=2) * mask.white
    # A mask that stores only 0 and 1 would be dark everywhere, so there 1 counts as white.
    ones = np.isclose(np.nan_to_num(grey).max(), 1)
    return grey > (1 if ones else min(mask.white, mask.opaque)) / 2


def as_sample(values: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """A flat row, in which each value is the mean of the observed pixels under it."""
    values = with_channels(values, shape[2])
    seen = ~np.isnan(values)
    sums = resized(np.where(seen, values, 0), shape[:2], Image.Resampling.BOX)
    cover = resized(seen.astype(np.float32), shape[:2], Image.Resampling.BOX)
    return (sums / np.where(cover > 0, cover, np.nan)).ravel()


def filled_from(page: Page, sample: np.ndarray) -> Picture:
    """Fill one of `masked_pages` from a `sample` of shape (height, width, channels)."""
    picture, values = page
    guess = resized(sample, values.shape[:2], Image.Resampling.BILINEAR)
    return picture.filled(np.isnan(values), with_channels(guess, picture.colours))


def corrected_from(page: Page, sample: np.ndarray, wrong: np.ndarray) -> Picture:
    """One of `masked_pages` with the values of `sample` where it is `wrong`. Its holes stay."""
    picture, values = page
    if picture.colours != wrong.shape[2]:
        wrong = wrong.max(axis=2, keepdims=True)
    new, flags = (
        resized(array, values.shape[:2], Image.Resampling.NEAREST) for array in (sample, wrong)
    )
    return picture.filled((flags > 0) & ~np.isnan(values), with_channels(new, picture.colours))


def shown_like(picture: Picture, sample: np.ndarray) -> Picture:
    """A new upright page in grey or RGB, with the type, profile and printed size of `picture`."""
    height, width = upright(picture.stored, picture.orientation).shape[:2]
    colours, dpi = min(picture.colours, RGB), picture.dpi
    if dpi:
        across, down = dpi[::-1] if picture.orientation > 4 else dpi
        dpi = across * sample.shape[1] / width, down * sample.shape[0] / height
    icc = None if picture.colours == CMYK else picture.icc
    page = Picture(picture.stored, colours, picture.white, picture.maxval, icc=icc, dpi=dpi)
    return page._replace(stored=page.in_own_type(with_channels(sample, colours)))


def with_channels(values: np.ndarray, channels: int) -> np.ndarray:
    """Convert between grey, RGB and CMYK. In all three, 1 is white, so CMYK is 1 − ink."""
    if values.shape[2] == channels:
        return values
    if values.shape[2] == CMYK:
        values = values[..., :RGB] * values[..., RGB:]
    if channels == GREY:
        return (values * LUMA).sum(axis=2, keepdims=True)
    values = np.broadcast_to(values, (*values.shape[:2], RGB))
    return values if channels == RGB else np.dstack([values, 1 + 0 * values[..., 0]])


def resized(values: np.ndarray, size: Sequence[int], method: Image.Resampling) -> np.ndarray:
    if values.shape[:2] == tuple(size):
        return values
    planes = (np.ascontiguousarray(plane, np.float32) for plane in values.transpose(2, 0, 1))
    images = (Image.fromarray(plane).resize((size[1], size[0]), method) for plane in planes)
    return np.stack([np.asarray(image) for image in images], axis=2)
