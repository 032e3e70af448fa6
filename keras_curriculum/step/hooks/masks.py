"""Reading and setting a tensor's Keras mask, by public means."""

import functools

import keras
from keras import ops

from keras_curriculum.aliases import Tensor


class _MaskReader(keras.losses.Loss):
    """Keras multiplies a loss by its input's mask, so a loss of 1 comes back as that mask."""

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return ops.ones((), "float32")


class _MaskWriter(keras.layers.Layer):
    """Keras hands the mask of a layer's input on to its output."""

    def __init__(self) -> None:
        super().__init__(name="mask_writer", autocast=False)
        self.supports_masking = True
        self.build(None)

    def call(self, inputs: Tensor, mask: Tensor = None) -> Tensor:
        return inputs * 1


_READER = _MaskReader(name="mask_reader", reduction=None, dtype="float32")
_writer = functools.cache(_MaskWriter)


def mask_of(tensor: Tensor) -> Tensor | None:
    """The tensor's mask as booleans, or None."""
    if not hasattr(tensor, "dtype") or "float" not in keras.backend.standardize_dtype(tensor.dtype):
        return None
    mask = _READER(tensor, tensor)
    return mask > 0 if len(mask.shape) else None


def with_mask(tensor: Tensor, mask: Tensor | None) -> Tensor:
    return tensor if mask is None else _writer()(tensor, mask=mask)
