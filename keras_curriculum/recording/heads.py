"""Pairs each of a model's outputs with its target, loss and weight, as `compile` does."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import keras

from keras_curriculum.errors import RecordingError


@dataclass
class Head:
    name: str
    position: int
    loss: Any
    weight: float
    y_true: Any
    y_pred: Any
    mask: Any


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple)


def _flat(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        return [value[key] for key in sorted(value)]
    return list(value) if _is_sequence(value) else [value]


def output_names(model: keras.Model, y_pred: Any) -> list[str]:
    if isinstance(y_pred, Mapping):
        return sorted(y_pred)
    names, count = list(getattr(model, "output_names", None) or []), len(_flat(y_pred))
    return names if len(names) == count else [str(n) for n in range(count)]


def read_loss_weights(model: keras.Model) -> Any:
    """The compile config is the only public place that has them."""
    if not (isinstance(model.loss, Mapping) or _is_sequence(model.loss)):
        return None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # About saving lambdas, which is not what we do.
            config = model.get_compile_config()
    except (TypeError, NotImplementedError) as error:
        raise RecordingError(
            f"Cannot read the model's `loss_weights`: {error} Make the compiled losses and metrics "
            "serializable, or pass the loss to record as `loss=`."
        ) from error
    return keras.saving.deserialize_keras_object(config.get("loss_weights"))


def find_heads(
    model: keras.Model, loss: Any, loss_weights: Any, y: Any, y_pred: Any, masks: list[Any]
) -> list[Head]:
    names, predictions = output_names(model, y_pred), _flat(y_pred)
    if any(keras.tree.is_nested(prediction) for prediction in predictions):
        raise RecordingError(
            "The model's outputs are nested more than one level deep. Return a flat list or dict."
        )

    def by_output(value: Any, users: list[str]) -> dict[str, Any]:
        if isinstance(value, Mapping) and set(value) <= set(names):
            return dict(value)
        flat = _flat(value)
        return dict(zip(names if len(flat) >= len(names) else users, flat, strict=False))

    losses = by_output(loss if keras.tree.is_nested(loss) else [loss] * len(names), names)
    with_loss = [name for name in names if losses.get(name) is not None]
    if loss_weights is not None and _is_sequence(loss):
        loss_weights = _flat(loss_weights)  # Keras pairs these by position, even a dict.
    weights = {} if loss_weights is None else by_output(loss_weights, with_loss)
    targets = by_output(y, with_loss)
    heads = []
    for position, name in enumerate(names):
        if name in with_loss:
            y_true, prediction, weight = targets.get(name), predictions[position], weights.get(name)
            function = _resolve(losses[name], y_true, prediction)
            weight = 1.0 if weight is None else float(weight)
            heads.append(
                Head(name, position, function, weight, y_true, prediction, masks[position])
            )
    return heads


def _resolve(loss: Any, y_true: Any, y_pred: Any) -> Any:
    if isinstance(loss, str) and loss.lower() in ("crossentropy", "ce"):
        if y_pred.shape[-1] == 1:
            return keras.losses.binary_crossentropy
        is_sparse = len(y_true.shape) < len(y_pred.shape) or y_true.shape[-1] == 1
        return keras.losses.get(("sparse_" if is_sparse else "") + "categorical_crossentropy")
    return keras.losses.get(loss)
