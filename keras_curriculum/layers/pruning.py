"""Measures what each Highway unit does, and rebuilds a model without the idle ones."""

import tempfile
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_curriculum.layers.gates import Reading
from keras_curriculum.layers.highway import HighwayBase


@dataclass
class Activity:
    """Sums over all unmasked positions at which a layer was called."""

    positions: int = 0
    gate: Any = 0.0
    squared_change: Any = 0.0
    squared_input: float = 0.0

    def add(self, reading: Reading) -> None:
        keep = reading.keep
        self.positions += int(keep.sum())
        self.gate += reading.gate[keep].sum(axis=0, dtype="float64")
        self.squared_change += np.square(reading.change[keep]).sum(axis=0, dtype="float64")
        self.squared_input += float(np.square(reading.inputs[keep]).mean(axis=1).sum())

    @property
    def effect(self) -> np.ndarray:
        """How much each unit changes its value, relative to the layer's input.

        The gate alone would mislead: a transform can grow to make up for a nearly shut gate.
        """
        return np.sqrt(self.squared_change / max(self.squared_input, 1e-30))


def _is_rebuildable(layer: keras.Layer) -> bool:
    return isinstance(layer, keras.Sequential | keras.Function)


def highway_layers(model: keras.Model) -> list[HighwayBase]:
    """Those that can be replaced: the ones in functional and sequential models, each once."""
    return list({id(a): a for a in _graph_layers(model) if isinstance(a, HighwayBase)}.values())


def _graph_layers(model: keras.Model) -> Iterator[keras.Layer]:
    for layer in model.layers if _is_rebuildable(model) else ():
        yield layer
        yield from _graph_layers(layer)


def require_rebuildable(model: keras.Model, called: Iterable[HighwayBase]) -> None:
    reachable = {id(layer) for layer in highway_layers(model)}
    if hidden := sorted({layer.name for layer in called if id(layer) not in reachable}):
        raise ValueError(
            f"Cannot rebuild the model without {hidden[:5]}: these are called from the Python code "
            "of a subclassed model or layer, which cannot be edited. Put the Highway layers in a "
            "functional or sequential model, and prune that."
        )


def independent_copy(model: keras.Model) -> keras.Model:
    """Goes through Keras's own file format, which alone carries vocabularies and other state."""
    layers = [model, *_graph_layers(model)]
    parts: list[Any] = [
        *map(type, layers),
        *(getattr(layer, "activation", None) for layer in layers),
    ]
    own = [p for p in parts if not getattr(p, "__module__", "keras.").startswith("keras.")]
    custom = {part.__name__: part for part in own if hasattr(part, "__name__")}
    try:
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            path = Path(folder) / "model.keras"
            model.save(path)
            # The file is the user's own model, written a moment ago, so its lambdas are safe.
            return keras.saving.load_model(path, custom, compile=False, safe_mode=False)
    except Exception as error:
        raise ValueError(
            "Cannot rebuild the model, because it does not survive `save` and `load_model`. Give "
            f"its custom layers a `get_config`. The cause: {str(error)[:500]}"
        ) from error


def _narrowed(layer: HighwayBase, keep: np.ndarray) -> HighwayBase:
    shape = layer.get_build_config()["input_shape"]
    units = np.array(layer.open_units or range(len(keep)))[keep]
    is_whole = len(units) == shape[layer.axis]
    config = {**layer.get_config(), "open_units": None if is_whole else units.tolist()}
    narrowed = type(layer).from_config(config)
    narrowed.build(tuple(shape))
    narrowed.set_weights([weight[..., keep] for weight in layer.get_weights()])
    return narrowed


def rebuild(model: keras.Model, keep: list[np.ndarray]) -> keras.Model:
    """A model with the units in `keep`, by `highway_layers`. It shares all other layers."""
    replacements: dict[int, keras.Layer | None] = {
        id(layer): _narrowed(layer, units) if units.any() else None
        for layer, units in zip(highway_layers(model), keep, strict=True)
    }

    def replacement(layer: keras.Layer) -> keras.Layer | None:
        if id(layer) not in replacements:
            replacements[id(layer)] = clone(layer) if highway_layers(layer) else layer
        return replacements[id(layer)]

    def clone(original: keras.Model) -> keras.Model:
        if isinstance(original, keras.Sequential):
            kept = [new for new in map(replacement, original.layers) if new is not None]
            source = original.inputs[0]
            first = keras.Input(batch_shape=source.shape, dtype=source.dtype, name=source.name)
            stack = [first, *(kept or [keras.layers.Identity()])]
            return keras.Sequential(stack, original.trainable, name=original.name)

        def call(layer: keras.Layer, *args: Any, **kwargs: Any) -> Any:
            new = replacement(layer)
            if new is not None:
                return new(*args, **kwargs)
            inputs = args[0] if args else kwargs["inputs"]
            # An output keeps its name, which losses and targets refer to.
            is_output = layer.name in original.output_names
            return keras.layers.Identity(name=layer.name)(inputs) if is_output else inputs

        return keras.models.clone_model(original, clone_function=lambda a: a, call_function=call)

    return clone(model)
