"""JPEG, GIF, BMP and all other formats that Pillow reads."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import imagecodecs
from PIL import Image

from jisrc.files.images.picture import CMYK, ImageFile, Picture
from jisrc.files.images.pillow import (
    frames_of,
    from_pillow,
    outline_of,
    plain_pixels,
    saving_options,
)
from jisrc.files.images.png import write_png
from jisrc.files.images.tiff import write_tiff

LOSSLESS = {"BMP", "PPM"}
# These formats may have more bits than Pillow gives. Each function finds the bytes in a value.
STORED_BYTES: dict[str, Callable[[bytes], int]] = {
    "AVIF": lambda data: imagecodecs.avif_decode(data).itemsize,
    "JPEG2000": lambda data: imagecodecs.jpeg2k_decode(data).itemsize,
    "SGI": lambda data: data[3],
}


class Various(ImageFile):
    """Saving in a lossy format would change every pixel, so it becomes a PNG, or else a TIFF."""

    def __init__(self, path: Path) -> None:
        self.path, self.outlines = path, []
        for frame in frames_of(path):
            self.outlines.append(outline_of(frame))
            self.format, wide = frame.format or "", frame.mode in ("F", "I")
        if self.format not in LOSSLESS:
            inks = self.outlines[0].colours == CMYK
            self.becomes = ".tif" if len(self.outlines) > 1 or inks or wide else ".png"

    def pictures(self) -> Iterator[Picture]:
        return map(from_pillow, frames_of(self.path))

    def write(self, file: BinaryIO, pictures: Iterable[Picture]) -> None:
        pictures = map(self.checked, pictures)
        if self.becomes == ".tif":
            return write_tiff(file, pictures)
        [picture] = pictures
        if self.becomes:
            return write_png(file, picture)
        Image.fromarray(plain_pixels(picture)).save(file, self.format, **saving_options(picture))

    def checked(self, picture: Picture) -> Picture:
        stored_bytes = STORED_BYTES.get(self.format)
        if stored_bytes and stored_bytes(self.path.read_bytes()) > picture.stored.itemsize:
            raise ValueError(
                f"{self.path} has more than 8 bits for each colour, which cannot be kept "
                f"from {self.format}; convert it to PNG or TIFF"
            )
        return picture
