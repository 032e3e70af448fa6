"""Reads the real gate values of a forward pass, however the layers are nested or shared."""

from collections.abc import Iterator
from dataclasses import dataclass

import keras
from keras import ops

from keras_curriculum.aliases import Nest, Tensor
from keras_curriculum.highway.layers import HighwayBase, listening


@dataclass
class GateCall:
    """One call of one layer. Tensors are (examples, positions, units).

    Attributes:
        change: What the layer added to its inputs.
        keep: 0 for padding and else 1, with one unit.
    """

    layer: HighwayBase
    inputs: Tensor
    gate: Tensor
    change: Tensor
    keep: Tensor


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


def layer_names(model: keras.Model, calls: list[GateCall]) -> dict[int, str]:
    """A distinct name for each layer that was called, by its `id`, in the order of the calls."""
    paths = {id(layer): path for layer, path in reversed(list(_walk(model, ())))}
    names: dict[int, str] = {}
    for layer in (call.layer for call in calls):
        if id(layer) not in names:
            name = paths.get(id(layer)) or layer.name
            names[id(layer)] = f"{name}_{len(names)}" if name in names.values() else name
    return names


def gate_calls(model: keras.Model, x: Nest) -> list[GateCall]:
    """Runs the model in inference mode, and returns every call of a Highway layer."""
    calls: list[GateCall] = []
    with listening(lambda *call: calls.append(_by_position(*call))):
        model(x, training=False)
    if not calls:
        raise ValueError(
            f"The model '{model.name}' calls no Highway layer, so it has no gates. Add "
            "`keras_curriculum.layers.Highway`, `HighwayConv1D` or `HighwayConv2D`."
        )
    return calls


def _by_position(
    layer: HighwayBase, inputs: Tensor, gate: Tensor, change: Tensor, keep: Tensor | None
) -> GateCall:
    def flattened(tensor: Tensor) -> Tensor:
        tensor = ops.cast(tensor if layer.axis == -1 else ops.moveaxis(tensor, 1, -1), "float32")
        return ops.reshape(tensor, (ops.shape(tensor)[0], -1, tensor.shape[-1]))

    ones = ops.ones_like(gate[..., :1] if layer.axis == -1 else gate[:, :1])
    return GateCall(
        layer, *map(flattened, (inputs, gate, change, ones if keep is None else ones * keep))
    )
