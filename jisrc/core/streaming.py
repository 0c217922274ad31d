"""Work through rows that do not fit in memory."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from jisrc.core.arrays import check_count

T = TypeVar("T")
# The most numbers in a block of rows.
BLOCK_NUMBERS = 2**22


def stream(function: Callable[..., T], *sources: Any, rows: int | None = None) -> Iterator[T]:
    """Call a function on each block of rows of data that need not fit in memory.

    Parameters
    ----------
    function : callable
        It gets one block of each source.
    *sources : arrays of shape (n_rows, ...), or iterables of blocks
        For example samples and their masks. An array is anything with a `shape` that can be sliced,
        such as `numpy.memmap` or an HDF5 or Zarr array.
    rows : int, default=None
        The number of rows in a block. By default a block holds about four million numbers, and at
        most 4,096 rows.

    Returns
    -------
    iterator
        What `function` returns for each block. A block is read only when its result is asked for.

    Examples
    --------
    >>> import jisrc
    >>> [int(total) for total in jisrc.stream(np.sum, np.ones((5, 2)), rows=2)]
    [4, 4, 2]
    """
    if not sources:
        raise ValueError("stream needs a source of rows")
    blocks: list[Iterable] = list(sources)
    if all(hasattr(source, "shape") for source in sources):
        shapes = [source.shape for source in sources]
        if len({shape[0] for shape in shapes}) > 1:
            raise ValueError(f"the sources must have the same rows, got the shapes {shapes}")
        size = min(max(BLOCK_NUMBERS // max(shapes[0][-1], 1), 1), 4096) if rows is None else rows
        check_count("rows", size)
        parts = [slice(start, start + size) for start in range(0, shapes[0][0], size)]
        blocks = [map(getattr(source, "iloc", source).__getitem__, parts) for source in sources]
    return (function(*block) for block in zip(*blocks, strict=True))
