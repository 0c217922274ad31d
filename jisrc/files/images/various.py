"""PNG, JPEG, GIF, BMP and all other formats that Pillow reads."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import imagecodecs
import numpy as np

from jisrc.files.images import pillow
from jisrc.files.images.picture import ImageFile, Picture
from jisrc.files.images.png import deep_colours, write_png
from jisrc.files.images.tiff import write_tiff

# Pillow writes these formats again as they were. To Pillow, PPM includes PBM and PFM.
LOSSLESS = {"BMP", "PPM"}
# These formats may have more bits than Pillow gives. Each function finds a value's size in bytes.
STORED_BYTES: dict[str, Callable[[bytes], int]] = {
    "AVIF": lambda data: imagecodecs.avif_decode(data).itemsize,
    "JPEG2000": lambda data: imagecodecs.jpeg2k_decode(data).itemsize,
    "SGI": lambda data: data[3],
}


class Various(ImageFile):
    """An image that Pillow reads.

    Saving in a lossy format would change every pixel, so such an image is written as a PNG. What a
    PNG cannot hold, namely several frames, CMYK or values of 32 bits, is written as a TIFF.

    Attributes:
        deep: The colours of a 16-bit PNG, whose pixels imagecodecs reads. Otherwise it is None.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.outlines = path, []
        for frame in pillow.frames_of(path):
            self.outlines.append(pillow.outline_of(frame))
            self.format, fits_png = frame.format or "", frame.mode not in ("CMYK", "F", "I")
        self.deep = deep_colours(path) if self.format == "PNG" else None
        if self.deep:
            self.outlines = [outline._replace(colours=self.deep) for outline in self.outlines]
        ending = ".png" if fits_png and len(self.outlines) == 1 else ".tif"
        if self.format not in LOSSLESS and (self.format, ending) != ("PNG", ".png"):
            self.becomes = ending

    def pictures(self) -> Iterator[Picture]:
        for index, frame in enumerate(pillow.frames_of(self.path)):
            if self.deep:
                stored = np.atleast_3d(imagecodecs.apng_decode(self.path.read_bytes(), index))
                yield Picture(stored, self.deep, 65535, **pillow.metadata_of(frame))
            else:
                yield pillow.from_pillow(frame)

    def write(self, file: BinaryIO, pictures: Iterable[Picture]) -> None:
        pictures = map(self.checked, pictures)
        if self.format in LOSSLESS:
            [picture] = pictures
            file.write(pillow.encode(pillow.plain_pixels(picture), self.format, picture))
        elif self.becomes == ".tif":
            write_tiff(file, pictures)
        else:
            write_png(file, pictures, self.path.read_bytes() if self.format == "PNG" else None)

    def checked(self, picture: Picture) -> Picture:
        """Refuse a picture that has fewer bits than the file stores."""
        stored_bytes = STORED_BYTES.get(self.format)
        if stored_bytes and stored_bytes(self.path.read_bytes()) > picture.stored.itemsize:
            raise ValueError(
                f"{self.path} has more than 8 bits for each colour, which cannot be kept "
                f"from {self.format}; convert it to PNG or TIFF"
            )
        return picture
