"""Layers that learn, for each value, how much to transform and how much to carry."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_curriculum.errors import check_choice, check_count

# By thread. A plain dict, as `torch.compile` can see that it is empty and keep its graph whole.
_listeners: dict[int, Callable[..., None]] = {}


@contextlib.contextmanager
def listening(listener: Callable[..., None]) -> Iterator[None]:
    """Inside the block, each call of a layer reports (layer, inputs, gate, change, mask)."""
    _listeners[threading.get_ident()] = listener
    try:
        yield
    finally:
        del _listeners[threading.get_ident()]


def _fresh(initializer: keras.Initializer, offset: int) -> keras.Initializer:
    """One initializer gives the same values on each call, so each kernel gets its own."""
    config = initializer.get_config() if isinstance(initializer, keras.Initializer) else None
    if config is None or isinstance(getattr(initializer, "seed", None), keras.random.SeedGenerator):
        return initializer  # A seed generator moves on by itself, and a copy of it would not.
    if isinstance(config.get("seed"), int):
        config["seed"] += offset
    return type(initializer).from_config(config)


class _MeanOverCalls(keras.layers.Layer):
    """Holds a loss that is the mean over the calls of one pass; `TimeDistributed` makes many."""

    def __init__(self) -> None:
        super().__init__(name="gate_penalty")
        self.build(None)

    def add(self, penalty: Any) -> None:
        earlier = self.losses
        self.add_loss((penalty - sum(earlier)) / (len(earlier) + 1) if earlier else penalty)


class HighwayBase(keras.layers.Layer):
    """output = T * H + (1 - T) * x, with the gate T = sigmoid(...) and H = activation(...)."""

    axis = -1

    def __init__(
        self,
        activation: Any = "relu",
        gate_bias: float = -2.0,
        gate_penalty: float = 0.0,
        *,
        kernel_initializer: Any = "glorot_uniform",
        kernel_regularizer: Any = None,
        kernel_constraint: Any = None,
        open_units: Sequence[int] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if isinstance(activation, int):
            raise ValueError(
                "A Highway layer keeps the width of its input, so it takes no `units`; put a "
                f"`Dense` layer before it to set the width. Received: activation={activation}"
            )
        if not gate_penalty >= 0:
            raise ValueError(
                f"`gate_penalty` must not be negative. Received: gate_penalty={gate_penalty!r}"
            )
        self.activation = keras.activations.get(activation)
        self.gate_bias, self.gate_penalty = float(gate_bias), float(gate_penalty)
        self.kernel_initializer = keras.initializers.get(kernel_initializer)
        self.kernel_regularizer = keras.regularizers.get(kernel_regularizer)
        self.kernel_constraint = keras.constraints.get(kernel_constraint)
        self.open_units = None if open_units is None else tuple(int(u) for u in open_units)
        self.supports_masking = True
        self._penalty = _MeanOverCalls() if gate_penalty else None

    def _window(self) -> tuple[int, ...]:
        return ()

    def _project(self, inputs: Any, kernel: Any) -> Any:
        raise NotImplementedError

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        width, rank = input_shape[self.axis], len(self._window()) + 2
        if width is None or len(input_shape) < rank or (rank > 2 and len(input_shape) != rank):
            raise ValueError(
                f"{type(self).__name__} needs inputs of rank {rank} with a known number of "
                f"features. Received: input_shape={input_shape}"
            )
        units = range(width) if self.open_units is None else self.open_units
        if not units or len(set(units)) < len(units) or not 0 <= min(units) <= max(units) < width:
            raise ValueError(
                f"`open_units` must be distinct numbers from 0 to {width - 1}. "
                f"Received: open_units={self.open_units}"
            )
        self.input_spec = keras.InputSpec(min_ndim=rank, axes={self.axis: width})

        def add_kernel(name: str, offset: int) -> keras.Variable:
            return self.add_weight(
                name=name,
                shape=(*self._window(), width, len(units)),
                initializer=_fresh(self.kernel_initializer, offset),
                regularizer=self.kernel_regularizer,
                constraint=self.kernel_constraint,
            )

        self.kernel = add_kernel("kernel", 0)
        self.bias = self.add_weight(name="bias", shape=(len(units),), initializer="zeros")
        self.gate_kernel = add_kernel("gate_kernel", 1)
        closed = keras.initializers.Constant(self.gate_bias)
        self.gate_offset = self.add_weight(
            name="gate_bias", shape=(len(units),), initializer=closed
        )

    def _affine(self, inputs: Any, kernel: Any, bias: Any) -> Any:
        if self.axis == 1:
            bias = ops.reshape(bias, (-1, *[1] * len(self._window())))
        return self._project(inputs, kernel) + bias

    def call(self, inputs: Any, mask: Any = None) -> Any:
        keep = None if mask is None else self._broadcast_mask(mask, inputs)
        # A convolution must not read padding, or a sentence's result would depend on its length.
        read = inputs * keep if keep is not None and self._window() else inputs
        gate = ops.sigmoid(self._affine(read, self.gate_kernel, self.gate_offset))
        transformed = self.activation(self._affine(read, self.kernel, self.bias))
        width = inputs.shape[self.axis]
        if self.open_units is None:
            change = spread = gate * (transformed - inputs)
        else:
            is_open = np.equal.outer(np.arange(width), self.open_units).astype("float32")
            change = gate * (transformed - self._mix(inputs, is_open))
            spread = self._mix(change, is_open.T)
        if self._penalty is not None:
            self._penalty.add(self.gate_penalty * self._mean_gate(gate, keep, width))
        if _listeners and (report := _listeners.get(threading.get_ident())):
            report(self, inputs, gate, change, keep)
        return inputs + spread

    def _broadcast_mask(self, mask: Any, inputs: Any) -> Any:
        keep = ops.cast(mask, inputs.dtype)
        while len(keep.shape) < len(inputs.shape):
            keep = ops.expand_dims(keep, self.axis)
        return keep

    def _mix(self, values: Any, matrix: np.ndarray) -> Any:
        """Picks or places units by a product, which is far faster than indexing the last axis."""
        kernel = matrix.reshape(*[1] * len(self._window()), *matrix.shape)
        return self._project(values, ops.cast(kernel, values.dtype))

    def _mean_gate(self, gate: Any, keep: Any, width: int) -> Any:
        """Over examples, unmasked positions and units; pruned units count as shut."""
        gate = ops.sum(ops.cast(gate, "float32"), axis=self.axis, keepdims=True) / width
        keep = (
            ops.ones_like(gate) if keep is None else ops.ones_like(gate) * ops.cast(keep, "float32")
        )
        return ops.sum(gate * keep) / ops.maximum(ops.sum(keep), 1.0)

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "activation": keras.activations.serialize(self.activation),
            "gate_bias": self.gate_bias,
            "gate_penalty": self.gate_penalty,
            "kernel_initializer": keras.initializers.serialize(self.kernel_initializer),
            "kernel_regularizer": keras.regularizers.serialize(self.kernel_regularizer),
            "kernel_constraint": keras.constraints.serialize(self.kernel_constraint),
            "open_units": None if self.open_units is None else list(self.open_units),
        }


@keras.saving.register_keras_serializable(package="keras_curriculum")
class Highway(HighwayBase):
    """A dense Highway layer on the last axis. The output has the shape of the input.

    Args:
        activation: The activation of the transform H.
        gate_bias: Where the gate's bias starts. Below zero, the layer begins by carrying.
        gate_penalty: Adds this times the layer's mean gate value to the training loss.
        kernel_initializer: For both kernels.
        kernel_regularizer: For both kernels.
        kernel_constraint: For both kernels.
        open_units: The only units that have a gate and a transform; `prune_highway` sets it.

    Example:
        >>> tuple(Highway()(np.ones((2, 5), "float32")).shape)
        (2, 5)
    """

    def _project(self, inputs: Any, kernel: Any) -> Any:
        return ops.matmul(inputs, kernel)


class _HighwayConv(HighwayBase):
    rank: int

    def __init__(
        self,
        kernel_size: int | Sequence[int] = 3,
        activation: Any = "relu",
        gate_bias: float = -2.0,
        gate_penalty: float = 0.0,
        *,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(activation, gate_bias, gate_penalty, **kwargs)
        if self.rank == 2 and kernel_size in range(16, 4097, 2):
            raise ValueError(
                "A Highway layer keeps the channels of its input, so it takes no `filters`. If you "
                f"mean so large a kernel, pass a tuple. Received: kernel_size={kernel_size}"
            )
        sizes = kernel_size if isinstance(kernel_size, Sequence) else [kernel_size] * self.rank
        self.kernel_size = tuple(check_count("kernel_size", size) for size in sizes)
        if len(self.kernel_size) != self.rank:
            raise ValueError(
                f"`kernel_size` must be one integer or {self.rank}. "
                f"Received: kernel_size={kernel_size}"
            )
        formats = ("channels_last", "channels_first")
        data_format = data_format or keras.config.image_data_format()
        self.data_format = check_choice("data_format", data_format, formats)
        self.axis = 1 if data_format == "channels_first" else -1

    def _window(self) -> tuple[int, ...]:
        return tuple(self.kernel_size)

    def _project(self, inputs: Any, kernel: Any) -> Any:
        return ops.conv(inputs, kernel, strides=1, padding="same", data_format=self.data_format)

    def get_config(self) -> dict[str, Any]:
        own = {"kernel_size": list(self.kernel_size), "data_format": self.data_format}
        return {**super().get_config(), **own}


@keras.saving.register_keras_serializable(package="keras_curriculum")
class HighwayConv1D(_HighwayConv):
    """Two same-padded convolutions over a sequence, with a gate per position and channel.

    Args:
        kernel_size: The size of both kernels.
        data_format: "channels_last" or "channels_first".
        **kwargs: The arguments of `Highway`.

    Example:
        >>> tuple(HighwayConv1D(3)(np.ones((2, 7, 5), "float32")).shape)
        (2, 7, 5)
    """

    rank = 1


@keras.saving.register_keras_serializable(package="keras_curriculum")
class HighwayConv2D(_HighwayConv):
    """Two same-padded convolutions over an image, with a gate per position and channel.

    Args:
        kernel_size: The size of both kernels.
        data_format: "channels_last" or "channels_first".
        **kwargs: The arguments of `Highway`.

    Example:
        >>> tuple(HighwayConv2D(3)(np.ones((2, 4, 4, 3), "float32")).shape)
        (2, 4, 4, 3)
    """

    rank = 2
