"""Examples of different lengths, which are held as an object array of arrays until batched."""

import numpy as np


def as_objects(values: list[np.ndarray]) -> np.ndarray:
    objects = np.empty(len(values), object)
    for row, value in enumerate(values):
        objects[row] = value
    return objects


def padded(examples: np.ndarray, value: float) -> np.ndarray:
    """One dense array, as large along each axis as the largest example.

    >>> padded(as_objects([np.array([1, 2]), np.array([3])]), 0).tolist()
    [[1, 2], [3, 0]]
    """
    shapes, dtype = shapes_of(examples), examples[0].dtype
    dense = np.full((len(examples), *shapes.max(axis=0)), "" if dtype.kind == "O" else value, dtype)
    if shapes.shape[1] == 1:
        dense[np.arange(dense.shape[1]) < shapes] = np.concatenate(examples)
    else:
        for row, example in enumerate(examples):
            dense[row][tuple(map(slice, example.shape))] = example
    return dense


def shapes_of(examples: np.ndarray) -> np.ndarray:
    return np.array([example.shape for example in examples], "int64")
