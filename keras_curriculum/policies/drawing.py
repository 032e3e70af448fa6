"""The parts that policies share: ranking examples, and drawing evenly from a pool."""

import math
from collections.abc import Callable

import numpy as np

from keras_curriculum.record.ordering import (
    CACHED_ROWS,
    rising_order,
    shuffled,
    standing_in_class,
)

# Bounds the planning time: a longer epoch holds its pool still for a few steps at a time.
_MAX_POOL_CHANGES = 2048


def rank(
    difficulty: np.ndarray,
    rng: np.random.Generator,
    labels: np.ndarray | None = None,
    *,
    hard_first: bool = False,
) -> np.ndarray:
    """Returns the rows from easiest to hardest. Ties fall at random, and NaN counts as hardest.

    With `labels`, rows are ranked within their class, and the classes are interleaved so that
    every beginning of the order has the data's own class proportions.

    Args:
        difficulty: One number per row; higher is harder.
        rng: Breaks the ties; in a policy, `context.rng`.
        labels: Each row's class, such as `context.labels`.
        hard_first: Whether to begin with the hardest.

    Example:
        >>> rank(np.array([0.3, np.nan, 0.1]), np.random.default_rng(0)).tolist()
        [2, 0, 1]
    """
    order = shuffled(np.arange(len(difficulty)), rng)
    keys = np.where(np.isnan(difficulty), np.inf, difficulty).take(order)
    order = order.take(rising_order(-keys if hard_first else keys))
    if labels is None:
        return order
    by_class, standing = standing_in_class(order, labels)
    return by_class.take(rising_order(standing.astype("float32")))


def draw(pool: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Draws `size` rows in shuffled passes over the pool, so that counts differ by at most 1.

    Args:
        pool: Row numbers.
        size: How many to draw; in a policy, `context.size`.
        rng: In a policy, `context.rng`.

    Example:
        >>> sorted(draw(np.array([4, 7]), 4, np.random.default_rng(0)).tolist())
        [4, 4, 7, 7]
    """
    if len(pool) == 0:
        raise ValueError("Cannot draw from an empty pool. Keep at least one row in it.")
    num_passes = math.ceil(size / len(pool))
    if len(pool) > CACHED_ROWS:
        places = np.arange(len(pool))
        return np.take(
            pool, np.concatenate([shuffled(places, rng) for _ in range(num_passes)])[:size]
        )
    passes = np.tile(pool, (num_passes, 1))
    return rng.permuted(passes, axis=1, out=passes).ravel()[:size]


def draw_at_rates(rates: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Draws `size` rows in proportion to `rates`; each count is within 1 of its expectation.

    >>> sorted(draw_at_rates(np.array([1, 0, 3]), 4, np.random.default_rng(0)).tolist())
    [0, 2, 2, 2]
    """
    order = shuffled(np.arange(len(rates)), rng)
    ends = np.cumsum(rates[order], dtype="float64")
    marks = np.minimum(np.floor(ends / ends[-1] * size + rng.random()), size).astype("int64")
    return shuffled(np.repeat(order, np.diff(marks, prepend=0)), rng)


def pool_size(share: float, num_examples: int, batch_size: int) -> int:
    """The size of a pool with that share of the data; never less than a batch."""
    return min(num_examples, max(batch_size, int(share * num_examples + 1e-6)))


def draw_paced(
    order: np.ndarray,
    size_at: Callable[[int], int],
    size: int,
    batch_size: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draws each step's batch from the first `size_at(step)` rows of `order`.

    Rows leave a bag at random, and the bag is refilled only when it is empty, so none comes twice
    while another waits. Rows that open join the bag at once.
    """
    steps = math.ceil(size / batch_size)
    starts = np.arange(0, steps, math.ceil(steps / _MAX_POOL_CHANGES))
    sizes = np.array([size_at(int(step)) for step in starts])
    changes = np.flatnonzero(np.diff(sizes, prepend=0))
    bounds = np.append(starts[changes] * batch_size, size)
    bag = np.empty(len(order), "int64")
    waiting = opened = 0
    drawn = []
    for pool, wanted in zip(sizes[changes], np.diff(bounds), strict=True):
        if pool < opened:
            still_open = bag[:waiting][bag[:waiting] < pool]
            waiting = len(still_open)
            bag[:waiting] = still_open
        else:
            bag[waiting : waiting + pool - opened] = np.arange(opened, pool)
            waiting += pool - opened
        opened = pool
        if wanted >= waiting:
            passes, rest = divmod(wanted - waiting, pool)
            fresh = draw(np.arange(pool), (passes + 1) * pool, rng)
            drawn += [shuffled(bag[:waiting], rng), fresh[: passes * pool + rest]]
            waiting = pool - rest
            bag[:waiting] = fresh[-waiting:]
        else:
            drawn.append(_take_from_bag(bag[:waiting], wanted, rng))
            waiting -= wanted
    return order.take(np.concatenate(drawn))


def _take_from_bag(bag: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Takes `count` entries at random, and fills their places from the bag's end."""
    places = rng.choice(len(bag), count, replace=False)
    taken = bag[places]
    bag[places] = -1
    end = bag[-count:]
    bag[places[places < len(bag) - count]] = end[end >= 0]
    return taken
