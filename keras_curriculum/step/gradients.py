"""Each example's gradient norm, on each backend."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from keras_curriculum.aliases import Batch, Tensor
from keras_curriculum.data.batches import map_leaves
from keras_curriculum.step import backends
from keras_curriculum.step.measuring.measurer import Measurer


def _norm(gradients: Any) -> Any:
    present = [ops.cast(ops.convert_to_tensor(g), "float32") for g in gradients if g is not None]
    return ops.sqrt(sum(ops.sum(ops.square(gradient)) for gradient in present))


def make_gradient_norms(measurer: Measurer) -> Callable[[Batch], Tensor]:
    """A function from a batch to its rows' norms. It holds one gradient at a time."""
    norms = _on_backend(measurer)
    return lambda batch: norms(backends.current().as_tensors(batch))


def _on_backend(measurer: Measurer) -> Callable[[Batch], Tensor]:
    model, backend = measurer.model, keras.backend.backend()

    def loss_of(row: Batch, values: Any = ()) -> Tensor:
        with keras.StatelessScope(list(zip(model.trainable_variables, values, strict=False))):
            inputs = measurer.predict(map_leaves(lambda leaf: leaf[None], row))[0]
            return measurer.losses(inputs)[0][0]

    if backend == "tensorflow":
        import tensorflow as tf

        def tensorflow_norm(row: Any) -> Any:
            with tf.GradientTape() as tape:
                loss = loss_of(row)
            gradients = tape.gradient(loss, model.trainable_weights)
            return _norm(g if g is None else tf.convert_to_tensor(g) for g in gradients)

        def norms(batch: Any) -> Any:
            return tf.map_fn(tensorflow_norm, batch, fn_output_signature=tf.float32)

        return tf.function(tf.autograph.experimental.do_not_convert(norms), reduce_retracing=True)

    if backend == "jax":
        import jax

        @jax.jit
        def jax_norms(values: Any, batch: Any) -> Any:
            return jax.lax.map(lambda row: _norm(jax.grad(loss_of, 1)(row, values)), batch)

        return lambda batch: jax_norms([v.value for v in model.trainable_variables], batch)

    import torch

    def torch_norm(batch: Any, n: int) -> Any:
        loss = loss_of(keras.tree.map_structure(lambda leaf: leaf[n], batch))
        weights = [weight.value for weight in model.trainable_weights]
        return _norm(torch.autograd.grad(loss, weights, allow_unused=True))

    return lambda batch: torch.stack(
        [torch_norm(batch, n) for n in range(len(keras.tree.flatten(batch)[0]))]
    )
