"""Hold observed entries out of a fit to a whole matrix, and compare two fits on them."""

import numpy as np

# A small matrix is split several times, until about so many entries have been held out.
ENOUGH_HELD, MOST_FOLDS = 300, 5
# A tenth of a large matrix is cut down to so many entries. All three are rules of thumb.
MOST_HELD = 100_000


def tenths(
    seen: np.ndarray,
    generator: np.random.Generator,
    enough: int = ENOUGH_HELD,
    most: int = MOST_FOLDS,
) -> np.ndarray:
    """Disjoint random tenths of the indices `seen`, as rows: up to `most`, to hold `enough`."""
    size = min(-(-len(seen) // 10), MOST_HELD)
    count = min(-(-enough // size), most, len(seen) // size) if size else 1
    return generator.choice(seen, (count, size), replace=False)


def folds(mask: np.ndarray, generator: np.random.Generator) -> list[np.ndarray]:
    """Disjoint masks, each of which marks a random tenth of the entries that `mask` marks.

    Each column keeps its first entry if it can, as nothing can be predicted in an empty column.
    """
    spare = mask.copy()
    spare[mask.argmax(axis=0), np.arange(mask.shape[1])] = False
    places = tenths(np.flatnonzero(spare if spare.any() else mask), generator)
    held = np.zeros((len(places), mask.size), bool)
    np.put_along_axis(held, places, True, axis=1)
    return list(held.reshape(-1, *mask.shape))


def improves(losses: np.ndarray, on: np.ndarray, standard_errors: float = 1) -> bool:
    """Whether the entries' `losses` are lower than those `on`, by more than a trifle or chance."""
    gains = on - losses
    chance = standard_errors * gains.std() / len(gains) ** 0.5
    return bool(gains.mean() > max(0.002 * on.mean(), chance))
