"""A folder of images, with a subfolder for each class, as a source of samples."""

import collections
import itertools
import os
import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from jisrc.core.atomic import replacing
from jisrc.features.schema import Schema
from jisrc.features.spelling.cells import text
from jisrc.files.images.formats import open_image, read_pictures, write_new
from jisrc.files.images.picture import CMYK, RGB, Outline, Picture
from jisrc.files.images.samples import (
    Page,
    as_sample,
    corrected_from,
    filled_from,
    masked_pages,
    shown_like,
)
from jisrc.files.source import MOST_FEATURES, Batch, Layout, Source, Tell

# Unless a size is given, larger images are shrunk to at most this many values.
USUAL_VALUES = 2**14


class FolderSource(Source):
    """A folder of images, or a single image, in which each page of each image is a sample.

    Images are resized to the shape in a model's `layout`. For training that is None, and they are
    resized to `size`, or else to their commonest size, shrunk to at most `usual` values.
    """

    identifier = "file"

    def __init__(
        self,
        path: Path,
        layout: Layout | None,
        size: tuple[int, int] | None,
        masks: Path | None,
        tell: Tell,
        usual: int = USUAL_VALUES,
    ) -> None:
        self.path, root = path, path if path.is_dir() else path.parent
        files = files_under(path, masks) if path.is_dir() else [path]
        names = [file.relative_to(root) for file in files if not is_hidden(file.relative_to(root))]
        self.images = {name: image for name in names if (image := open_image(root / name))}
        if not self.images:
            raise ValueError(f"{path} holds no image")
        if strays := len(files) - len(self.images):
            tell(f"Passed over {strays} stray file{'s' * (strays > 1)}.")
        outlines = [outline for image in self.images.values() for outline in image.outlines]
        self.count = len(outlines)
        if self.count > len(self.images):
            tell(f"Each page is a sample, which makes {self.count:,} samples.")
        self.masks = self.find_masks(masks, tell) if masks else {}
        loose = [file for file in self.images if len(file.parts) == 1]
        self.labelled = len(loose) < len(self.images)
        self.shape = (layout and layout.image) or choose_shape(outlines, size, tell, usual)
        self.layout = layout or Layout(image=self.shape)
        self.schema = Schema.of_numbers(int(np.prod(self.shape)))
        if layout is None:
            if self.labelled and loose:
                raise ValueError(
                    f"{path / loose[0]} lies beside folders of images; move it or them"
                )
            self.check_training_size(self.count * int(np.prod(self.shape)))

    def find_masks(self, folder: Path, tell: Tell) -> dict[Path, Path]:
        """Each image's mask, which has the same path under `folder`, with any extension."""
        known: dict[Path, Path] = {}
        for mask in files_under(folder, None):
            known.setdefault(bare(mask.relative_to(folder)), mask)
            known[mask.relative_to(folder)] = mask
        found = {file: known.get(file) or known.get(bare(file)) for file in self.images}
        masks = {file: mask for file, mask in found.items() if mask}
        if not masks:
            example = folder / next(iter(self.images))
            raise ValueError(f"{folder} has no mask for any image; one would be {example}")
        if len(masks) < len(found):
            tell(f"{len(found) - len(masks)} of the {len(found)} images have no mask.")
        return masks

    def samples(self) -> Iterator[tuple[np.ndarray, str, str, int, int]]:
        """Yield each page's sample, identifier, label, number of holes and number of values."""
        for file, image in self.images.items():
            label = readable(file.parts[0]) if len(file.parts) > 1 else ""
            for page, (_, values) in enumerate(masked_pages(image, self.masks.get(file)), 1):
                name = readable(file.as_posix()) + f"#{page}" * (len(image.outlines) > 1)
                holes = int(np.isnan(values).sum())
                yield as_sample(values, self.shape), name, label, holes, values.size

    def batches(self) -> Iterator[Batch]:
        # About two million values at a time is a rule of thumb.
        size, samples = int(np.clip(2**21 // np.prod(self.shape), 16, 256)), self.samples()
        for start in range(0, self.count, size):
            batch = itertools.islice(samples, size)
            rows, names, labels, holes, sizes = map(list, zip(*batch, strict=True))
            values, groups = np.array(rows, float), [""] * len(rows)
            done = (start + len(rows)) / self.count
            yield Batch(values, names, labels, groups, np.array(holes), np.array(sizes), done)

    def complete(self, out: Path, fill: Callable[[Batch], np.ndarray]) -> None:
        samples = (
            sample if holes else None
            for batch in self.batches()
            for sample, holes in zip(fill(batch), batch.holes, strict=True)
        )
        self.save(out, samples, lambda page, row: filled_from(page, row.reshape(self.shape)))

    def correct(self, out: Path, values: np.ndarray, wrong: np.ndarray) -> None:
        pairs = zip(values.reshape(-1, *self.shape), wrong.reshape(-1, *self.shape), strict=True)
        changes = (pair if pair[1].any() else None for pair in pairs)
        self.save(out, changes, lambda page, pair: corrected_from(page, *pair))

    def save(self, out: Path, changes: Iterator, edit: Callable[[Page, Any], Picture]) -> None:
        """Write each image under `out`, after an `edit` of each page whose change is not None.

        An image with no change is copied.
        """
        for file, image in self.images.items():
            own = list(itertools.islice(changes, len(image.outlines)))
            if all(change is None for change in own):
                with image.path.open("rb") as old, replacing(self.target(out, file, None)) as new:
                    shutil.copyfileobj(old, new)
                continue
            pages = zip(masked_pages(image, self.masks.get(file)), own, strict=True)
            with replacing(self.target(out, file, image.becomes)) as new:
                image.write(new, (page[0] if it is None else edit(page, it) for page, it in pages))

    def check_output(self, out: Path) -> None:
        if self.path.is_dir() and out.is_file():
            raise ValueError(f"{out} is a file; for a folder of images, --out names a folder")

    def title(self, place: int) -> str:
        """The pixel's position from the top left, counted from 0, and any colour."""
        y, x, channel = np.unravel_index(place, self.shape)
        colours = {RGB: "RGB", CMYK: "CMYK"}.get(self.shape[2])
        return f"x={x} y={y}" + (f" {colours[channel]}" if colours else "")

    def cell(self, place: int, value: float) -> float:
        """Black is 0 and white is 1."""
        return round(value, 5)

    def target(self, out: Path, file: Path, becomes: str | None) -> Path:
        """Where an image is written. If it `becomes` another format, that extension is added."""
        target, suffix = out / file if self.path.is_dir() else out, becomes or file.suffix.lower()
        if becomes and target.suffix.lower() != becomes:
            target = target.with_name(target.name + becomes)
            if file.with_name(file.name + becomes) in self.images:
                raise ValueError(f"{file} becomes {target}, as does another image; rename one")
        if target.suffix.lower() != suffix:
            raise ValueError(f"--out keeps the image's format, so it must end in {suffix!r}")
        if target.resolve().is_relative_to(self.path.resolve()):
            raise ValueError(f"{target} would replace an input; choose another --out")
        return target

    def write_all(self, out: Path, samples: np.ndarray) -> None:
        """Write each sample as a new image under `out`, with its original's name and bit depth."""
        pages = iter(samples.reshape(-1, *self.shape))
        for file, image in self.images.items():
            write_new(out / file, [shown_like(old, next(pages)) for old in read_pictures(image)])


def files_under(folder: Path, excluded: Path | None) -> list[Path]:
    """All files outside the `excluded` folder, in natural order, so that 2 comes before 10.

    Links are followed, but no folder is entered twice.
    """
    files, entered = [], {excluded.resolve()} if excluded else set()

    def fail(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        if (real := Path(parent).resolve()) in entered:
            folders.clear()
        else:
            entered.add(real)
            files += [path for name in names if (path := Path(parent, name)).is_file()]
    return sorted(
        files, key=lambda file: (re.sub(r"\d+", lambda run: run[0].zfill(20), str(file)), file)
    )


def is_hidden(path: Path) -> bool:
    return any(part.startswith((".", "__MACOSX")) for part in path.parts)


def bare(path: Path) -> Path:
    """The path without an image format's extension. An ending such as .happy is kept."""
    return path.with_suffix("") if path.suffix.lower() in Image.registered_extensions() else path


def readable(name: str) -> str:
    """A file's name as text that can be printed, even if its bytes are not UTF-8."""
    return text(os.fsencode(name).decode(errors="replace"))


def choose_shape(
    outlines: list[Outline], size: tuple[int, int] | None, tell: Tell, most: int
) -> list[int]:
    """The height, width and channels of the samples.

    They have the given `size`, or else the commonest one, shrunk to at most `most` values.
    """
    kinds = {found.colours for found in outlines}
    channels = CMYK if kinds == {CMYK} else min(max(kinds), RGB)
    if size:
        if size[0] * size[1] * channels > MOST_FEATURES:
            raise ValueError(
                f"--size gives more than the limit of {MOST_FEATURES:,} values an image"
            )
        return [size[1], size[0], channels]
    sizes = collections.Counter(found[:2] for found in outlines)
    [(usual, _)] = sizes.most_common(1)
    factor = min(1, (most / (usual[0] * usual[1] * channels)) ** 0.5)
    height, width = (max(1, int(side * factor)) for side in usual)
    if len(sizes) > 1 or factor < 1:
        tell(f"Images are resized to {width}×{height}; --size chooses another size.")
    return [height, width, channels]
