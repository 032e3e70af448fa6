"""Each example's gradient norm, on each backend."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from keras_curriculum.recording.meter import Meter, masks_of, unpack


def _norm(gradients: Any) -> Any:
    present = [ops.cast(ops.convert_to_tensor(g), "float32") for g in gradients if g is not None]
    return ops.sqrt(sum(ops.sum(ops.square(gradient)) for gradient in present))


def make_gradient_norms(meter: Meter) -> Callable[[Any], Any]:
    """A function from a batch to its rows' norms. It holds one gradient at a time."""
    model, backend = meter.model, keras.backend.backend()

    def loss_of(row: Any) -> Any:
        x, y, _ = unpack(keras.tree.map_structure(lambda leaf: leaf[None], row))
        y_pred = model(x, training=False)
        return meter.table(x, y, y_pred, masks_of(y_pred))[0, 0]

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

        def stateless_loss(values: Any, row: Any) -> Any:
            with keras.StatelessScope(list(zip(model.trainable_variables, values, strict=True))):
                return loss_of(row)

        @jax.jit
        def jax_norms(values: Any, batch: Any) -> Any:
            return jax.lax.map(lambda row: _norm(jax.grad(stateless_loss)(values, row)), batch)

        return lambda batch: jax_norms([v.value for v in model.trainable_variables], batch)

    import torch

    def torch_norm(batch: Any, n: int) -> Any:
        loss = loss_of(keras.tree.map_structure(lambda leaf: leaf[n], batch))
        weights = [weight.value for weight in model.trainable_weights]
        return _norm(torch.autograd.grad(loss, weights, allow_unused=True))

    return lambda batch: torch.stack(
        [torch_norm(batch, n) for n in range(len(keras.tree.flatten(batch)[0]))]
    )
