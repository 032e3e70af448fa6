"""Measures what each Highway unit does, and rebuilds a model without the idle ones."""

import inspect
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_curriculum.aliases import Tensor
from keras_curriculum.highway.gates import GateCall
from keras_curriculum.highway.layers import HighwayBase


def sums_of(calls: list[GateCall]) -> list[Tensor]:
    """One batch's part of each sum in `Activity`."""

    def total(values: Iterable[Tensor]) -> Tensor:
        pairs = zip(values, calls, strict=True)
        return sum(ops.sum(value * call.keep, axis=(0, 1)) for value, call in pairs)

    return [
        total(call.keep for call in calls),
        total(call.gate for call in calls),
        total(ops.square(call.change) for call in calls),
        total(ops.square(call.inputs) for call in calls),
    ]


@dataclass
class Activity:
    """Sums over all unmasked positions at which a layer was called."""

    positions: int = 0
    gate: Any = 0.0
    squared_change: Any = 0.0
    squared_input: float = 0.0

    def add(
        self, positions: np.ndarray, gate: np.ndarray, change: np.ndarray, inputs: np.ndarray
    ) -> None:
        self.positions += int(positions.item())
        self.gate += gate.astype("float64")
        self.squared_change += change.astype("float64")
        self.squared_input += float(inputs.mean())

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
    is_wrapper = isinstance(model, keras.layers.TimeDistributed)
    for layer in [model.layer] if is_wrapper else model.layers if _is_rebuildable(model) else ():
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
    try:
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            path = Path(folder) / "model.keras"
            model.save(path)
            # The file is the user's own model, written a moment ago, so its lambdas are safe.
            return keras.saving.load_model(path, _custom(parts), compile=False, safe_mode=False)
    except Exception as error:
        raise ValueError(
            "Cannot rebuild the model, because it does not survive `save` and `load_model`. Give "
            f"its custom layers a `get_config`. The cause: {str(error)[:500]}"
        ) from error


def compile_like(model: keras.Model, original: keras.Model) -> None:
    """Compiles it with the original's losses and metrics, and a fresh optimizer."""
    parts = [part for owner in (*original.metrics, original.optimizer) for part in _code_in(owner)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About saving lambdas, which is not what we do.
        config = {**original.get_compile_config(), "loss": None}
    # The config is the user's own, made a moment ago, so its lambdas are safe.
    options = keras.saving.deserialize_keras_object(config, _custom(parts), safe_mode=False)
    model.compile(**{**options, "loss": original.loss})


def _code_in(owner: Any) -> Iterator[Any]:
    """The class of a metric or optimizer, and the functions and classes that it holds."""
    yield type(owner)
    for part in keras.tree.flatten(list(getattr(owner, "__dict__", {}).values())):
        if inspect.isfunction(part):
            yield part
        elif isinstance(part, keras.Metric | keras.optimizers.schedules.LearningRateSchedule):
            yield from _code_in(part)


def _custom(parts: list[Any]) -> dict[str, Any]:
    """The user's own classes and functions among `parts`, as `custom_objects`."""
    own = [
        p
        for p in parts
        if not getattr(p, "__module__", "keras.").startswith(("keras.", "builtins"))
    ]
    return {part.__name__: part for part in own if hasattr(part, "__name__")}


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

    def clone(original: keras.Layer) -> keras.Layer | None:
        if isinstance(original, keras.layers.TimeDistributed):
            inner = replacement(original.layer)
            return None if inner is None else type(original)(inner, name=original.name)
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
