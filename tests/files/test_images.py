"""Filling an image changes its holes to the right values, and keeps all else in the file."""

import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageCms, ImageOps, PngImagePlugin

from jisrc.files.folders import FolderSource

LEVELS = np.random.default_rng(0).random((4, 6, 4))
SEEN = np.random.default_rng(1).random((4, 6)) < 0.5
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def pixels(channels, low, high, kind):
    values = (low + (high - low) * LEVELS[..., :channels]).astype(kind)
    return values[..., 0] if channels == 1 else values


def holed(values, junk=0):
    return np.where(SEEN if values.ndim == 2 else SEEN[..., None], values, junk).astype(
        values.dtype
    )


def source_of(folder, size=None, masks=None):
    return FolderSource(folder, None, size, masks, lambda _: None)


@pytest.fixture
def restore(tmp_path):
    """Fills a damaged image with its intact twin's sample, and gives the file that is written."""

    def restore(name, write, values, masked=True, damage=holed):
        for folder, content in [("intact", values), ("damaged", damage(values))]:
            (tmp_path / folder).mkdir()
            write(tmp_path / folder / name, content)
        (masks := tmp_path / "masks").mkdir()
        Image.fromarray(SEEN).save(masks / name, "PNG")
        truth = next(source_of(tmp_path / "intact").batches()).values
        source = source_of(tmp_path / "damaged", masks=masks if masked else None)
        assert np.isnan(next(source.batches()).values).any()
        source.complete(tmp_path / "out", lambda _: truth)
        [written] = (tmp_path / "out").iterdir()
        return written

    return restore


def opened(path):
    with Image.open(path) as image:
        image.load()
        return image


TIFFS = {
    "signed": (pixels(1, -1000, -500, "i2"), {}),
    "32 bits": (pixels(1, 1e5, 2e9, "i4"), {"compression": "lzw", "predictor": 2}),
    "unsigned 32 bits": (pixels(1, 3e9, 4e9, "u4"), {"byteorder": ">"}),
    "doubles": (pixels(1, -5, 1e6, "f8"), {"tile": (16, 16)}),
    "12 bits": (pixels(1, 0, 4095, "u2"), {"bitspersample": 12}),
    "one bit": (LEVELS[..., 0] > 0.5, {"photometric": "minisblack"}),
    "white is zero": (pixels(1, 0, 255, "u1"), {"photometric": "miniswhite"}),
    "48 bits": (pixels(3, 0, 65535, "u2"), {"photometric": "rgb", "iccprofile": PROFILE}),
    "CMYK": (pixels(4, 0, 255, "u1"), {"photometric": "separated", "compression": "zlib"}),
}


@pytest.mark.parametrize(("values", "options"), TIFFS.values(), ids=TIFFS)
def test_a_tiff_keeps_its_values_type_and_tags(restore, tmp_path, values, options):
    def write(path, content):
        scale = 33550, "d", 3, (30.0, 30.0, 0.0), False
        tags = {"resolution": (300, 150), "description": "slide 7", "extratags": [scale]}
        tifffile.imwrite(path, content, **tags, **options)

    def tags(path):
        with tifffile.TiffFile(path) as tiff:
            found = [(tag.name, tag.value) for tag in tiff.pages.first.tags]
        return sorted(pair for pair in found if not pair[0].endswith(("Offsets", "ByteCounts")))

    out = restore("a.tif", write, values)
    np.testing.assert_array_equal(tifffile.imread(out), values, strict=True)
    assert tags(out) == tags(tmp_path / "intact/a.tif")


@pytest.mark.parametrize("spare", ["unspecified", "unassalpha"])
def test_a_tiff_keeps_its_planes_and_a_fourth_channel(restore, spare):
    def write(path, content):
        planes = np.moveaxis(np.dstack([content, fourth]), 2, 0)
        options = {"photometric": "rgb", "planarconfig": "separate", "extrasamples": [spare]}
        tifffile.imwrite(path, planes, **options)

    values, fourth = pixels(3, 0, 255, "u1"), np.full((4, 6), 200, "u1")
    planes = tifffile.imread(restore("a.tif", write, values))
    np.testing.assert_array_equal(np.moveaxis(planes[:3], 0, 2), values)
    np.testing.assert_array_equal(planes[3], holed(fourth, 255 if "alpha" in spare else 200))


@pytest.mark.parametrize("imagej", [False, True])
def test_every_page_of_a_tiff_is_a_sample_and_is_filled(restore, tmp_path, imagej):
    stack = np.stack([pixels(1, 100 * page, 9000, "u2") for page in range(5)])
    out = restore(
        "a.tif",
        lambda path, content: tifffile.imwrite(path, content, imagej=imagej),
        stack,
        damage=lambda pages: pages * SEEN,
    )
    with tifffile.TiffFile(out) as tiff:
        np.testing.assert_array_equal(tiff.asarray(), stack)
        assert not imagej or tiff.series[0].dataoffset is not None
    batch = next(source_of(tmp_path / "out").batches())
    assert batch.identifiers == [f"a.tif#{page}" for page in range(1, 6)]


def test_the_frames_of_an_animation_become_pages(restore):
    def write(path, content):
        first, *others = map(Image.fromarray, content)
        first.save(path, save_all=True, append_images=others)

    stack = np.stack([pixels(1, 20 * page, 255, "u1") for page in range(5)])
    out = restore("a.png", write, stack, damage=lambda pages: pages * SEEN)
    assert out.name == "a.png.tif"
    np.testing.assert_array_equal(tifffile.imread(out), stack)


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def write_deep_png(path, content):
    """Written by hand, so that the test does not rest on the codec that it checks."""
    colour_type = {2: 4, 3: 2, 4: 6}[content.shape[2]]
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in content)
    path.write_bytes(
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", struct.pack(">IIBBBBB", 6, 4, 16, colour_type, 0, 0, 0))
        + chunk(b"gAMA", struct.pack(">I", 100_000))
        + chunk(b"IDAT", zlib.compress(rows))
        + chunk(b"IEND", b"")
    )


@pytest.mark.parametrize(("colours", "alpha"), [(1, True), (3, True), (3, False)])
def test_a_png_keeps_16_bits(restore, colours, alpha):
    values = np.atleast_3d(pixels(colours, 0, 65535, "u2"))
    values = np.dstack([values, np.full((4, 6, int(alpha)), 50_000, "u2")])
    out = restore("a.png", write_deep_png, values, masked=not alpha)
    values[~SEEN, colours:] = 65535
    np.testing.assert_array_equal(imagecodecs.png_decode(out.read_bytes()), values, strict=True)
    assert opened(out).info["gamma"] == 1


@pytest.mark.parametrize(
    ("kind", "maxval"), [("P5", 4095), ("P5", 100), ("P6", 65535), ("P2", 1023), ("P3", 15)]
)
def test_a_pgm_or_ppm_keeps_its_maxval_and_comments(restore, tmp_path, kind, maxval):
    header = f"{kind}\n# camera 2\n6 4\n{maxval}\n".encode()

    def write(path, content):
        text = " ".join(map(str, content.ravel())).encode()
        path.write_bytes(header + (text if kind < "P5" else content.tobytes()))

    values = pixels(3 if kind in ("P3", "P6") else 1, 0, maxval, ">u2" if maxval > 255 else "u1")
    out = restore("a.pnm", write, values).read_bytes()
    assert out.startswith(header)
    assert out.split() == (tmp_path / "intact/a.pnm").read_bytes().split()


@pytest.mark.parametrize(
    ("name", "mode", "written"),
    [
        ("a.png", "RGB", "a.png"),
        ("a.png", "1", "a.png"),
        ("a.bmp", "RGB", "a.bmp"),
        ("a.jpg", "RGB", "a.jpg.png"),
        ("a.jpg", "CMYK", "a.jpg.tif"),
    ],
)
def test_the_mode_profile_resolution_and_text_stay(restore, tmp_path, name, mode, written):
    def write(path, content):
        (text := PngImagePlugin.PngInfo()).add_text("Author", "me")
        image = Image.fromarray(content).convert(mode)
        image.save(path, icc_profile=PROFILE, dpi=(300, 150), pnginfo=text)

    out = restore(name, write, pixels(3, 0, 255, "u1"))
    new, damaged, intact = map(
        opened, [out, tmp_path / "damaged" / name, tmp_path / "intact" / name]
    )
    assert (out.name, new.mode) == (written, mode)
    np.testing.assert_array_equal(np.asarray(new)[SEEN], np.asarray(damaged)[SEEN])
    np.testing.assert_array_equal(np.asarray(new)[~SEEN], np.asarray(intact)[~SEEN])
    np.testing.assert_allclose(np.array(new.info["dpi"], float), (300, 150), atol=0.02)
    for key in ("icc_profile", "Author"):
        assert new.info.get(key) == intact.info.get(key)


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize(("name", "mode"), [("a.png", "L"), ("a.tif", "L"), ("a.tif", "P")])
def test_a_turned_image_is_filled_where_it_shows_its_holes(restore, name, mode, orientation):
    def write(path, content):
        undoing = {6: 8, 8: 6}.get(orientation, orientation)
        (image := Image.fromarray(content)).getexif()[ExifTags.Base.Orientation] = undoing
        (exif := Image.Exif())[ExifTags.Base.Orientation] = orientation
        ImageOps.exif_transpose(image).convert(mode).save(path, exif=exif)

    values = pixels(1, 0, 255, "u1")
    with restore(name, write, values).open("rb") as file:
        shown = ImageOps.exif_transpose(Image.open(file)).convert("L")
    np.testing.assert_array_equal(shown, values)


@pytest.mark.parametrize(("kind", "expected"), [("i2", 32767), ("u1", 255), ("f2", 65504)])
def test_a_fill_stays_within_its_type(tmp_path, kind, expected):
    tifffile.imwrite(tmp_path / "a.tif", np.ones((4, 6), kind))
    (tmp_path / "masks").mkdir()
    Image.fromarray(SEEN).save(tmp_path / "masks/a.png")
    source = source_of(tmp_path / "a.tif", masks=tmp_path / "masks")
    source.complete(tmp_path / "b.tif", lambda batch: np.full(batch.values.shape, 1e9))
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "b.tif"), np.where(SEEN, 1, expected))


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        (
            "a.jp2",
            lambda path, values: path.write_bytes(imagecodecs.jpeg2k_encode(values)),
            "more than 8 bits for each colour",
        ),
        (
            "a.tif",
            lambda path, values: tifffile.imwrite(path, values.astype("u1"), photometric="cielab"),
            "colour space CIELAB",
        ),
        (
            "a.tif",
            lambda path, values: tifffile.imwrite(
                path, values, photometric="minisblack", planarconfig="contig"
            ),
            "its 3 channels are not grey, RGB or CMYK",
        ),
    ],
)
def test_what_cannot_be_kept_is_refused_with_its_cause(restore, name, write, message):
    with pytest.raises(ValueError, match=message):
        restore(name, write, pixels(3, 0, 65535, "u2"))


def test_a_thumbnail_is_no_sample_and_its_loss_is_named(restore):
    def write(path, content):
        with tifffile.TiffWriter(path) as tiff:
            tiff.write(content)
            tiff.write(content[::2, ::2], subfiletype=1)

    with pytest.warns(UserWarning, match="without its thumbnails"):
        out = restore("a.tif", write, values := pixels(1, 0, 255, "u1"))
    np.testing.assert_array_equal(tifffile.imread(out), values)


def test_a_tiff_that_lacks_its_last_pages_is_refused(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", np.zeros((5, 4, 6), "u1"))
    with tifffile.TiffFile(path) as tiff:
        end = tiff.pages[2].offset
    path.write_bytes(path.read_bytes()[:end])
    with pytest.raises(ValueError, match="cut off after page 2"):
        source_of(tmp_path)
    tifffile.imwrite(path, np.zeros((5, 4, 6), "u1"), imagej=True, truncate=True)
    with pytest.raises(ValueError, match="later pages have no headers"):
        source_of(tmp_path)


@pytest.mark.parametrize(
    ("name", "values", "written"),
    [
        ("a.tif", pixels(1, -1000, -500, "i2"), "a.tif"),
        ("a.tif", np.stack([pixels(1, 0, 255, "u1")] * 5), "a.tif"),
        ("a.tif", pixels(3, 0, 65535, "u2"), "a.tif.png"),
        ("a.pgm", pixels(1, 0, 4095, ">u2"), "a.pgm"),
    ],
)
def test_new_frames_have_the_values_of_the_old(tmp_path, name, values, written):
    (path := tmp_path / "in" / name).parent.mkdir()
    if name == "a.pgm":
        path.write_bytes(b"P5\n6 4\n4095\n" + values.tobytes())
    else:
        tifffile.imwrite(path, values, photometric="rgb" if values.shape[-1] == 3 else None)
    source = source_of(path.parent)
    source.write_all(tmp_path / "out", next(source.batches()).values)
    if name == "a.pgm":
        assert (tmp_path / "out" / written).read_bytes() == path.read_bytes()
    else:
        read = tifffile.imread if written == "a.tif" else imagecodecs.imread
        np.testing.assert_array_equal(read(tmp_path / "out" / written), values, strict=True)
