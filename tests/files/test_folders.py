"""Folders of images."""

import numpy as np
import pytest
from PIL import ExifTags, Image

from jisrc.files.folders import FolderSource

PIXELS = np.random.default_rng(0).integers(0, 256, (4, 6), np.uint8)
SEEN = np.random.default_rng(1).random((4, 6)) < 0.5


def put(path, pixels, kind=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, kind, **options)


def read(folder, size=None, masks=None, notes=None):
    source = FolderSource(folder, None, size, masks, ([] if notes is None else notes).append)
    return source, next(source.batches())


def test_every_way_to_store_an_image_gives_the_same_sample(tmp_path):
    exif, notes = Image.Exif(), []
    exif[ExifTags.Base.Orientation] = 6
    put(tmp_path / "007/2.png", PIXELS)
    put(tmp_path / "007/10", PIXELS, "GIF")
    put(tmp_path / "007/deep.tif", PIXELS.astype(np.uint16) * 257)
    put(tmp_path / "007/deep.pgm", PIXELS.astype(np.uint16) * 257)
    put(tmp_path / "NA/large.bmp", PIXELS.repeat(2, 0).repeat(2, 1))
    put(tmp_path / "NA/turned.png", np.rot90(PIXELS), exif=exif)
    (tmp_path / "README").write_text("Faces")
    (tmp_path / "NA/._turned.png").write_text("a resource fork")
    _, batch = read(tmp_path, notes=notes)
    np.testing.assert_allclose(batch.values, [PIXELS.ravel() / 255] * 6, atol=1e-6)
    assert batch.identifiers[:2] == ["007/2.png", "007/10"]
    assert batch.labels == ["007"] * 4 + ["NA"] * 2
    assert notes[0] == "Passed over 2 stray files."


@pytest.mark.parametrize("junk", [0, 255])
@pytest.mark.parametrize("size", [(3, 2), (4, 3), (9, 7)])
def test_hidden_pixels_never_bleed_into_their_neighbours(tmp_path, junk, size):
    grey = np.where(SEEN, 100, junk).astype(np.uint8)
    put(tmp_path / "images/clear.png", np.dstack([grey] * 3 + [255 * SEEN.astype(np.uint8)]))
    put(tmp_path / "images/masked.bmp", grey)
    put(tmp_path / "masks/masked.png", SEEN)
    values = read(tmp_path / "images", size, tmp_path / "masks")[1].values
    np.testing.assert_allclose(values[~np.isnan(values)], 100 / 255, atol=1e-6)
    np.testing.assert_array_equal(*np.isnan(values))
    assert size[0] < 6 or np.isnan(values).any()


def test_completing_keeps_size_depth_and_the_other_pixels(tmp_path):
    deep = PIXELS.astype(np.uint16) * 256
    put(tmp_path / "in/a/deep.png", deep)
    for name in ("lossy.jpg", "whole.jpg"):
        put(tmp_path / "in/a" / name, PIXELS)
    for name in ("deep.png", "lossy.png"):
        put(tmp_path / "masks/a" / name, SEEN.astype(np.uint8))
    source, _ = read(tmp_path / "in", masks=tmp_path / "masks")
    source.complete(tmp_path / "out", lambda batch: np.ones(batch.values.shape))

    def pixels(name):
        with Image.open(tmp_path / name) as image:
            return np.asarray(image)

    np.testing.assert_array_equal(pixels("out/a/deep.png"), np.where(SEEN, deep, 65535))
    np.testing.assert_array_equal(
        pixels("out/a/lossy.jpg.png"), np.where(SEEN, pixels("in/a/lossy.jpg"), 255)
    )
    assert (tmp_path / "out/a/whole.jpg").read_bytes() == (tmp_path / "in/a/whole.jpg").read_bytes()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a/b.png", b"nothing", "b.png cannot be read as an image"),
        ("a/b.pgm", b"P5\n6 4\n255\nshort", "b.pgm cannot be read as an image"),
        ("a/b.pgm", b"P5\r\n6 4\r\n255\r\n" + bytes(25), "line endings"),
        ("a/b.pgm", b"P5\n9000 9000\n255\n", "over the limit"),
        ("b.pgm", b"P5\n6 4\n255\n" + bytes(24), "lies beside folders"),
    ],
)
def test_a_bad_image_is_named_and_not_passed_over(tmp_path, name, content, message):
    put(tmp_path / "a/a.png", PIXELS)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        read(tmp_path)


@pytest.mark.parametrize("scale", [1, 2])
def test_a_correction_changes_only_the_seen_pixels_under_its_cells(tmp_path, scale):
    layers = np.full((2 * scale, 2 * scale, 2), 255, np.uint8)
    layers[0, 0, 1] = 0
    (tmp_path / "in").mkdir()
    for name in "ab":
        Image.fromarray(layers).save(tmp_path / f"in/{name}.png")
    source = FolderSource(tmp_path / "in", None, (2, 2), None, lambda _: None)
    wrong = np.array([[1, 1, 0, 0], [0, 0, 0, 0]], bool)
    source.correct(tmp_path / "out", np.full((2, 4), 0.2), wrong)
    layers[:scale, :, 0] = np.where(layers[:scale, :, 1], 51, 255)
    with Image.open(tmp_path / "out/a.png") as image:
        np.testing.assert_array_equal(image, layers)
    assert (tmp_path / "out/b.png").read_bytes() == (tmp_path / "in/b.png").read_bytes()
