"""Recognizes a classifying head, and computes the few numbers that class scores need."""

from typing import Any

import keras
from keras import ops

from keras_curriculum.recording.heads import Head


def _builtin_name(loss: Any) -> str | None:
    """The name of the Keras loss that this is or derives from; None for a custom one."""
    for kind in [loss] if hasattr(loss, "__name__") else type(loss).__mro__:
        name = kind.__name__.lower()
        if kind.__module__.startswith("keras.") and name not in ("loss", "lossfunctionwrapper"):
            return None if "saveable" in name else name
    return None


def may_classify(loss: Any) -> bool:
    """False if every loss is one of Keras's regression losses."""
    losses = [part for part in keras.tree.flatten(loss) if part is not None]
    if any(isinstance(part, str) and part.lower() in ("ce", "crossentropy") for part in losses):
        return True
    names = [_builtin_name(keras.losses.get(part)) for part in losses]
    return not names or any(n is None or "categorical" in n or "binary" in n for n in names)


def _activation(model: keras.Model, head: Head) -> str:
    layers = model.layers
    layer = next((one for one in layers if one.name == head.name), None)
    if layer is None and head.position == 0 and isinstance(model, keras.Sequential):
        layer = layers[-1]
    if isinstance(layer, keras.layers.Softmax):
        return "softmax"
    return getattr(getattr(layer, "activation", None), "__name__", "")


def _is_sparse(head: Head) -> bool:
    return len(head.y_true.shape) == 1 or head.y_true.shape[-1] == 1


def _has_one_unit(head: Head) -> bool:
    return len(head.y_pred.shape) == 1 or head.y_pred.shape[-1] == 1


def is_classifier(model: keras.Model, head: Head) -> bool:
    if head.y_true is None or len(head.y_pred.shape) > 2 or len(head.y_true.shape) > 2:
        return False
    name, activation = _builtin_name(head.loss), _activation(model, head)
    if _has_one_unit(head):
        return activation == "sigmoid" if name is None else "binary" in name
    if name is not None:
        return "categorical" in name or (activation == "softmax" and "binary" in name)
    integer_labels = "int" in keras.backend.standardize_dtype(head.y_true.dtype)
    return activation == "softmax" or (_is_sparse(head) and integer_labels)


def gives_probabilities(model: keras.Model, head: Head) -> bool | None:
    """None if only the values can tell."""
    if _activation(model, head) in ("softmax", "sigmoid"):
        return True
    if "crossentropy" in (_builtin_name(head.loss) or ""):
        if not isinstance(head.loss, keras.losses.Loss):
            return True
        from_logits = head.loss.get_config().get("from_logits")
        return None if from_logits is None else not from_logits
    return None


def logits(y_pred: Any, are_probabilities: bool | None) -> Any:
    """Two columns for a single unit. Log-probabilities serve, as they have the same margins."""
    z = ops.cast(y_pred, "float32")
    if len(z.shape) == 1 or z.shape[-1] == 1:
        z = ops.reshape(z, (-1, 1))
        if are_probabilities:
            return ops.log(ops.maximum(ops.concatenate([1 - z, z], axis=1), 1e-7))
        return ops.concatenate([ops.zeros_like(z), z], axis=1)
    if are_probabilities is False:
        return z
    log_p = ops.log(ops.maximum(z, 1e-37))
    if are_probabilities:
        return log_p
    sums_to_one = ops.abs(ops.sum(z, axis=1, keepdims=True) - 1) < 1e-2
    return ops.where(sums_to_one & (ops.min(z, axis=1, keepdims=True) >= 0), log_p, z)


def labels(y_true: Any) -> Any:
    if len(y_true.shape) > 1 and y_true.shape[-1] != 1:
        return ops.cast(ops.argmax(y_true, axis=1), "float32")
    label = ops.cast(y_true if len(y_true.shape) == 1 else y_true[:, 0], "float32")
    return label if "int" in keras.backend.standardize_dtype(y_true.dtype) else ops.round(label)


def class_values(label: Any, z: Any) -> dict[str, Any]:
    """What `values_from_logits` gives, on the device."""
    given = ops.equal(ops.expand_dims(label, 1), ops.arange(ops.shape(z)[1], dtype="float32"))
    one_hot = ops.cast(given, "float32")
    others = ops.where(given, -1e30, z)
    p = ops.softmax(z)
    return {
        "margin": ops.sum(ops.where(given, z, 0.0), axis=1) - ops.max(others, axis=1),
        "confidence": ops.sum(p * one_hot, axis=1),
        "el2n": ops.sqrt(ops.sum(ops.square(p - one_hot), axis=1)),
        "rival": ops.cast(ops.argmax(others, axis=1), "float32"),
    }
