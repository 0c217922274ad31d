"""Pad arrays to shapes that many inputs share, since each new shape compiles anew."""

import numpy as np


def room_for(count: int) -> int:
    """32 or 128 for a small `count`, where the waste costs little; else under an eighth more."""
    step = 32 if count <= 32 else 128 if count <= 128 else 2 ** (count.bit_length() - 4)
    return step * -(-count // step)


def padded(array: np.ndarray, *shape: int) -> np.ndarray:
    """`array` with zeros appended up to `shape`."""
    if array.shape == shape:
        return array
    whole = np.zeros(shape, array.dtype)
    whole[tuple(map(slice, array.shape))] = array
    return whole
