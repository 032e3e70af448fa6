"""Reads the real gate values of a forward pass, however the layers are nested or shared."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from keras_curriculum.layers.highway import HighwayBase, listener


@dataclass
class Reading:
    """One call of one layer. Arrays are (examples, positions, units); `keep` lacks the units."""

    layer: HighwayBase
    inputs: np.ndarray
    gate: np.ndarray
    change: np.ndarray
    keep: np.ndarray


def _walk(layer: keras.Layer, path: tuple[str, ...]) -> Iterator[tuple[HighwayBase, str]]:
    if isinstance(layer, HighwayBase):
        yield layer, "/".join(path)
        return
    children = getattr(layer, "layers", None)
    if not isinstance(children, list):  # Only models list their layers.
        values = keras.tree.flatten([v for k, v in vars(layer).items() if not k.startswith("_")])
        children = [value for value in values if isinstance(value, keras.Layer)]
    for child in children:
        yield from _walk(child, (*path, child.name))


def layer_names(model: keras.Model, readings: list[Reading]) -> dict[int, str]:
    """A distinct name for each layer that was called, by its `id`, in the order of the calls."""
    paths = {id(layer): path for layer, path in reversed(list(_walk(model, ())))}
    names: dict[int, str] = {}
    for layer in (reading.layer for reading in readings):
        if id(layer) not in names:
            name = paths.get(id(layer)) or layer.name
            names[id(layer)] = f"{name}_{len(names)}" if name in names.values() else name
    return names


def read_gates(model: keras.Model, x: Any) -> list[Reading]:
    """Runs the model in inference mode, uncompiled, and returns every call of a Highway layer."""
    calls: list[tuple[Any, ...]] = []
    token = listener.set(lambda *call: calls.append(call))
    try:
        with keras.StatelessScope():
            model(x, training=False)
    finally:
        listener.reset(token)
    if not calls:
        raise ValueError(
            f"The model '{model.name}' calls no Highway layer, so it has no gates. Add "
            "`keras_curriculum.layers.Highway`, `HighwayConv1D` or `HighwayConv2D`."
        )
    return [_as_reading(*call) for call in calls]


def _as_reading(layer: HighwayBase, inputs: Any, gate: Any, change: Any, keep: Any) -> Reading:
    def by_position(tensor: Any) -> np.ndarray:
        array = np.asarray(keras.ops.convert_to_numpy(tensor), "float32")
        array = np.moveaxis(array, layer.axis, -1)
        return array.reshape(len(array), -1, array.shape[-1])

    ones = keras.ops.ones_like(keras.ops.sum(gate, axis=layer.axis, keepdims=True))
    mask = by_position(ones if keep is None else ones * keep)[..., 0] > 0
    return Reading(layer, by_position(inputs), by_position(gate), by_position(change), mask)
