"""TIFF files, with any number of pages and any type of value."""

import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TiffFile, TiffWriter

from jisrc.files.images.picture import (
    CMYK,
    GREY,
    RGB,
    ImageFile,
    Outline,
    Picture,
    check_size,
    upright,
    usual_white,
)
from jisrc.files.images.pillow import from_pillow, outline_of

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
COLOURS = {
    PHOTOMETRIC.MINISBLACK: GREY,
    PHOTOMETRIC.MINISWHITE: GREY,
    PHOTOMETRIC.RGB: RGB,
    PHOTOMETRIC.SEPARATED: CMYK,
}
LOSSLESS = {
    COMPRESSION[name] for name in ("NONE", "ADOBE_DEFLATE", "LZMA", "LZW", "PACKBITS", "ZSTD")
}
ORIENTATION = 274
# These tags describe the old encoding, or `write_page` sets them itself.
REWRITTEN_TAGS = {254, ORIENTATION, 282, 283, 292, 293, 296, 320, 347, *range(512, 533), 34675}
# These tags point to further directories, which tifffile cannot write.
NESTED_TAGS = {330: "reduced copies", 34665: "EXIF block", 34853: "GPS block"}


class Tiff(ImageFile):
    """A TIFF file. tifffile decodes the pages that `is_plain` accepts, and Pillow the others."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with TiffFile(path) as tiff:
            self.outlines = [self.outline(page) for page in full_pages(tiff)]
            check_complete(tiff)

    def outline(self, page: Any) -> Outline:
        check_size(page.imagelength, page.imagewidth)
        if not is_plain(page):
            with Image.open(self.path) as image:
                image.seek(page.index)
                colours = outline_of(image).colours
        else:
            colours = COLOURS[page.photometric]
            spare = page.samplesperpixel - colours
            if not 0 <= spare <= 1 or (colours == GREY and is_padded(page)) or page.imagedepth > 1:
                raise ValueError(
                    f"its {page.samplesperpixel * page.imagedepth} channels are not grey, RGB or "
                    "CMYK with alpha; save each channel as a page"
                )
        return Outline(page.imagelength, page.imagewidth, colours).turned(orientation_of(page))

    def pictures(self) -> Iterator[Picture]:
        with TiffFile(self.path) as tiff:
            for page in full_pages(tiff):
                picture = read_plain(page) if is_plain(page) else self.read_with_pillow(page)
                dpi = page.get_resolution("inch") if page.resolutionunit > 1 else None
                dpi = dpi if "XResolution" in page.tags else None
                orientation = orientation_of(page)
                yield picture._replace(orientation=orientation, icc=page.iccprofile, dpi=dpi)

    def read_with_pillow(self, page: Any) -> Picture:
        with self.path.open("rb") as file, Image.open(file) as image:
            image.seek(page.index)
            picture = from_pillow(image)
        # Pillow has turned the page upright, so it is turned back. Each orientation is its own
        # inverse, except for the two quarter turns.
        back = {6: 8, 8: 6}.get(orientation_of(page), orientation_of(page))
        return picture._replace(stored=upright(picture.stored, back))

    def write(self, file: BinaryIO, pictures: Iterable[Picture]) -> None:
        with (
            TiffFile(self.path) as tiff,
            TiffWriter(file, bigtiff=tiff.is_bigtiff, byteorder=tiff.byteorder, ome=False) as new,
        ):
            end = None
            for page, picture in zip(full_pages(tiff), pictures, strict=True):
                if page.photometric > PHOTOMETRIC.YCBCR:
                    raise ValueError(
                        f"{self.path} is in the colour space {page.photometric.name}, "
                        "which cannot be kept; convert it to RGB"
                    )
                if is_padded(page):
                    stored = np.dstack([picture.stored, read_channels(page)[..., -1]])
                    picture = picture._replace(stored=stored)
                # Readers of ImageJ's and tifffile's stacks rely on pages that follow with no gap.
                joined = page.is_contiguous and page.dataoffsets[0] == end
                end = page.dataoffsets[-1] + page.databytecounts[-1]
                write_page(new, picture, contiguous=joined, **options_like(page))
            lost = [name for code, name in NESTED_TAGS.items() if code in tiff.pages.first.tags]
            lost += ["thumbnails and masks"] * (len(tiff.pages) > len(self.outlines))
        if lost:
            warnings.warn(f"A filled TIFF is written without its {', '.join(lost)}.", stacklevel=1)


def full_pages(tiff: TiffFile) -> list[Any]:
    """All pages but the thumbnails and masks of others."""
    pages: list[Any] = list(tiff.pages)
    return [page for page in pages if not (page.is_reduced or page.is_mask)] or [tiff.pages.first]


def check_complete(tiff: TiffFile) -> None:
    """Refuse a file with unreadable pages, which tifffile would leave out with no error."""
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    if any(tiff.filehandle.read(tiff.tiff.offsetsize)):
        raise ValueError(f"it is cut off after page {len(tiff.pages)}")
    if (tiff.is_imagej or tiff.is_shaped or tiff.is_stk) and tiff.series[0].is_truncated:
        raise ValueError("its later pages have no headers of their own; save it as an OME-TIFF")


def is_plain(page: Any) -> bool:
    """Whether the page stores grey, RGB or CMYK directly, in 8 bits or more for each colour."""
    bits = page.bitspersample
    real = page.dtype is not None and page.dtype.kind in "iuf"
    return page.photometric in COLOURS and isinstance(bits, int) and bits >= 8 and real


def is_padded(page: Any) -> bool:
    """Whether the colours are followed by a channel that is not alpha."""
    return is_plain(page) and page.extrasamples == (EXTRASAMPLE.UNSPECIFIED,)


def orientation_of(page: Any) -> int:
    return int(page.tags.valueof(ORIENTATION, 1))


def read_channels(page: Any) -> np.ndarray:
    """The pixels in the shape (height, width, channels), even if the file stores planes."""
    planes = page.asarray(squeeze=False)[:, 0]
    return np.moveaxis(planes, 0, -1).reshape(page.imagelength, page.imagewidth, -1)


def read_plain(page: Any) -> Picture:
    """Read a plain page. Grey of over 8 bits holds measurements, so it is never inverted."""
    colours, bits, stored = COLOURS[page.photometric], page.bitspersample, read_channels(page)
    return Picture(
        stored[..., :colours] if is_padded(page) else stored,
        colours,
        white=usual_white(stored.dtype),
        maxval=2**bits - 1 if stored.dtype.kind == "u" and bits < 8 * stored.itemsize else None,
        inverted=colours == CMYK or (page.photometric == PHOTOMETRIC.MINISWHITE and bits == 8),
        premultiplied=page.extrasamples == (EXTRASAMPLE.ASSOCALPHA,),
    )


def options_like(page: Any) -> dict[str, Any]:
    """The options of `write_page` that keep a page's tags, layout and lossless compression."""
    dropped = REWRITTEN_TAGS.union(tifffile.TIFF.TAG_FILTERED)
    tags = [tag.astuple() for tag in page.tags if tag.code not in dropped]
    options: dict[str, Any] = {"extratags": tags, "subfiletype": page.subfiletype or None}
    if "XResolution" in page.tags and "YResolution" in page.tags:
        options["resolution"] = page.tags["XResolution"].value, page.tags["YResolution"].value
        options["resolutionunit"] = page.resolutionunit
    if page.compression in LOSSLESS:
        options["compression"] = page.compression
    if is_plain(page):
        options |= {"photometric": page.photometric, "tile": page.tile}
        if page.extrasamples:
            options["extrasamples"] = page.extrasamples
        if page.samplesperpixel > 1:
            options["planarconfig"] = page.planarconfig
        if page.predictor > 1 and page.compression in LOSSLESS - {COMPRESSION.NONE}:
            options["predictor"] = page.predictor
    return options


def write_tiff(file: BinaryIO, pictures: Iterable[Picture]) -> None:
    """Write a new TIFF file, for pictures that have no TIFF to take tags from."""
    with TiffWriter(file, ome=False) as writer:
        for picture in pictures:
            write_page(writer, picture)


def write_page(writer: TiffWriter, picture: Picture, **given: Any) -> None:
    """Write a page with Deflate and the picture's metadata, unless `given` says otherwise."""
    stored, colours = picture.stored, picture.colours
    options: dict[str, Any] = {
        "photometric": {GREY: "minisblack", RGB: "rgb", CMYK: "separated"}[colours],
        "extrasamples": ["unassalpha"] * (stored.shape[2] - colours),
        "compression": COMPRESSION.ADOBE_DEFLATE,
        "iccprofile": picture.icc,
        "resolution": picture.dpi,
    } | given
    if picture.orientation != 1:
        turn = ORIENTATION, "H", 1, picture.orientation, False
        options["extratags"] = [*options.get("extratags", ()), turn]
    if picture.maxval == 1:
        stored = stored.astype(bool)
    elif picture.maxval:
        # tifffile packs values of 10, 12 or 14 bits only if it need not compress them too.
        bits = picture.maxval.bit_length()
        options |= {"bitspersample": bits, "compression": None, "predictor": None, "tile": None}
    if stored.shape[2] == 1:
        stored = stored[..., 0]
    elif options.setdefault("planarconfig", PLANARCONFIG.CONTIG) == PLANARCONFIG.SEPARATE:
        stored = np.moveaxis(stored, 2, 0)
    writer.write(stored, metadata=None, software=False, **options)
