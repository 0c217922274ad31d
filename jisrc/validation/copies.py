"""Find the rows that are copies of each other, which a validation must not part."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

# Equal rows are copies if chance would give a row an equal in under this fraction of tables.
CHANCE = 0.01


def originals(values: np.ndarray) -> np.ndarray:
    """For each row the position of its first copy, which may be its own.

    In a table of a few categories many rows are equal by chance, and a new row will be equal to
    some too. Those are no copies. The chance is that of independent columns.
    """
    rows = np.ascontiguousarray(np.where(np.isnan(values), np.inf, values + 0.0))
    hashes = [hash(row.tobytes()) for row in rows]
    _, first, of_row, counts = np.unique(hashes, True, True, True)
    twins = np.flatnonzero(counts[of_row] > 1)
    log_chance = np.full(len(twins), np.log(len(rows)))
    for column in rows.T if len(twins) else ():
        ordered = np.sort(column)
        equal = np.searchsorted(ordered, column[twins], "right") - np.searchsorted(
            ordered, column[twins]
        )
        log_chance += np.log(equal / len(rows))
    found, copies = np.arange(len(rows)), twins[log_chance < np.log(CHANCE)]
    found[copies] = first[of_row[copies]]
    return found


def merged_groups(groups: Any, first_copies: np.ndarray) -> np.ndarray:
    """The user's `groups` as numbers, with those that share a copied row made one.

    If that would leave a single group, they stay as they are.
    """
    numbers, names = pd.factorize(np.ravel(groups), use_na_sentinel=False)
    links = np.ones(len(numbers)), (numbers, numbers[first_copies])
    count, merged = connected_components(sparse.coo_array(links, (len(names),) * 2), directed=False)
    return merged[numbers] if count > 1 else numbers
