"""A folder of images, with a subfolder for each class, as a source of samples."""

import collections
import os
import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from jisrc.core.atomic import replacing
from jisrc.files.cells import text
from jisrc.files.images import (
    LOSSLESS,
    Outline,
    as_image,
    as_sample,
    outline,
    read_picture,
    with_channels,
    write_filled,
)
from jisrc.files.source import MOST_FEATURES, Batch, Layout, Source, Tell

# Unless a size is given, larger images are shrunk to so many values.
USUAL_VALUES = 2**14


class FolderSource(Source):
    """With a model's `layout` the images are brought to its size. `path` may be one image too."""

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
        self.path, self.root = path, path if path.is_dir() else path.parent
        files = files_under(path, masks) if path.is_dir() else [path]
        outlines = {
            file: found for file in files if not self.is_hidden(file) and (found := outline(file))
        }
        if not outlines:
            raise ValueError(f"{path} holds no image")
        if strays := len(files) - len(outlines):
            tell(f"Passed over {strays} stray file{'s' * (strays > 1)}.")
        self.files = [file.relative_to(self.root) for file in outlines]
        self.masks = self.find_masks(masks, tell) if masks else {}
        loose = [file for file in self.files if len(file.parts) == 1]
        self.labelled = len(loose) < len(self.files)
        self.layout = layout or Layout(
            image=choose_shape(list(outlines.values()), size, tell, usual)
        )
        assert self.layout.image is not None
        self.shape = self.layout.image
        if layout is None:
            if self.labelled and loose:
                raise ValueError(
                    f"{path / loose[0]} lies beside folders of images; move it or them"
                )
            self.check_training_size(len(self.files) * int(np.prod(self.shape)))

    def is_hidden(self, file: Path) -> bool:
        return any(part.startswith((".", "__MACOSX")) for part in file.relative_to(self.root).parts)

    def find_masks(self, folder: Path, tell: Tell) -> dict[Path, Path]:
        """A mask has its image's place in the folder, and its name with any extension."""
        known: dict[Path, Path] = {}
        for mask in files_under(folder, None):
            known.setdefault(bare(mask.relative_to(folder)), mask)
            known[mask.relative_to(folder)] = mask
        found = {file: known.get(file) or known.get(bare(file)) for file in self.files}
        masks = {file: mask for file, mask in found.items() if mask}
        if not masks:
            raise ValueError(
                f"{folder} has no mask for any image; one would be {folder / self.files[0]}"
            )
        if len(masks) < len(found):
            tell(f"{len(found) - len(masks)} of the {len(found)} images have no mask.")
        return masks

    def batches(self) -> Iterator[Batch]:
        size = int(np.clip(2**21 // np.prod(self.shape), 16, 256))
        for start in range(0, len(self.files), size):
            files = self.files[start : start + size]
            pictures = (read_picture(self.root / file, self.masks.get(file)) for file in files)
            yield Batch(
                np.array([as_sample(picture, self.shape) for picture in pictures], float),
                [readable(file.as_posix()) for file in files],
                [readable(file.parts[0]) if len(file.parts) > 1 else "" for file in files],
                [""] * len(files),
                (start + len(files)) / len(self.files),
            )

    def complete(self, out: Path, fill: Callable[[Batch], np.ndarray]) -> None:
        """A lossy format would change the other pixels too, so such an image becomes a PNG."""
        samples = (sample for batch in self.batches() for sample in fill(batch))
        for file, sample in zip(self.files, samples, strict=True):
            picture = read_picture(self.root / file, self.masks.get(file))
            target, whole = out / file if self.path.is_dir() else out, picture.seen.all()
            if not whole and picture.format not in LOSSLESS and target.suffix.lower() != ".png":
                target = target.with_name(f"{target.name}.png")
            if not self.path.is_dir() and target.suffix.lower() != (
                suffix := file.suffix.lower() if whole or picture.format in LOSSLESS else ".png"
            ):
                raise ValueError(f"--out keeps the image's format, so it must end in {suffix!r}")
            if target.resolve().is_relative_to(self.path.resolve()):
                raise ValueError(f"{target} would replace an input; choose another --out")
            with replacing(target) as new, (self.root / file).open("rb") as old:
                shutil.copyfileobj(old, new) if whole else write_filled(
                    new, picture, sample, self.shape
                )

    def write_all(self, out: Path, samples: np.ndarray) -> None:
        """Each sample at its image's place under `out`, in a PNG or TIFF of the same depth."""
        for file, sample in zip(self.files, samples, strict=True):
            picture = read_picture(self.root / file)
            pixels = picture.in_own_type(sample.reshape(self.shape))
            if pixels.itemsize > 1:
                pixels = with_channels(pixels, 1).astype(pixels.dtype)
            kind, ends = ("PNG", (".png",)) if pixels.itemsize <= 2 else ("TIFF", (".tif", ".tiff"))
            name = file.name if file.suffix in ends else file.name + ends[0]
            with replacing(out / file.with_name(name)) as new:
                as_image(pixels).save(new, kind)


def files_under(folder: Path, excluded: Path | None) -> list[Path]:
    """In natural order, so that 2 comes before 10. A linked folder is entered once."""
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


def bare(path: Path) -> Path:
    """Without an image format's extension. The end of a name such as s1.happy is none."""
    return path.with_suffix("") if path.suffix.lower() in Image.registered_extensions() else path


def readable(name: str) -> str:
    return text(os.fsencode(name).decode(errors="replace"))


def choose_shape(
    outlines: list[Outline], size: tuple[int, int] | None, tell: Tell, most: int
) -> list[int]:
    """The given width and height, or else the commonest, shrunk to `most` values."""
    channels = 3 if any(found.colour for found in outlines) else 1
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
