"""Which setups with several devices are served, and how their processes stay in step."""

import zlib
from typing import Any

import keras
import numpy as np

from keras_curriculum.errors import RecordingError

_SUPPORTED = (
    "Supported are `tf.distribute.MirroredStrategy` on TensorFlow and "
    "`keras.distribution.DataParallel` on JAX."
)


def check_model(model: Any) -> None:
    if not isinstance(model, keras.Model):
        kind = f"{type(model).__module__}.{type(model).__name__}"
        hint = " Keras 2 (`tf_keras`) is not supported: unset TF_USE_LEGACY_KERAS and use `keras`."
        raise ValueError(f"Expected a Keras 3 model. Received: {kind}." + hint * ("keras" in kind))
    backend, distribution = keras.backend.backend(), keras.distribution.distribution()
    refused = None
    if distribution is not None and (backend != "jax" or not is_data_parallel()):
        refused = f"`{type(distribution).__name__}` on {backend}"
    elif backend == "tensorflow":
        import tensorflow as tf

        kind_of_strategy = type(model.distribute_strategy)
        served = (tf.distribute.MirroredStrategy, tf.distribute.OneDeviceStrategy)
        if kind_of_strategy not in served and "Default" not in kind_of_strategy.__name__:
            refused = f"`{kind_of_strategy.__name__}`"
    elif backend == "torch":
        import torch

        if torch.distributed.is_available() and torch.distributed.is_initialized():
            refused = "`torch.distributed`"
    if refused:
        raise RecordingError(f"{refused} is not supported. {_SUPPORTED}")


def has_visible_step() -> bool:
    """With NNX, Keras calls the class's own `train_step`, so nothing can stand in for it."""
    is_nnx_enabled = getattr(keras.config, "is_nnx_enabled", lambda: False)
    return keras.backend.backend() != "jax" or not is_nnx_enabled()


def require_visible_step() -> None:
    if not has_visible_step():
        raise RecordingError(
            "`Curriculum` does not support Keras's NNX mode. Unset KERAS_NNX_ENABLED."
        )


def count_replicas(model: keras.Model) -> int:
    """The devices that share each of this model's batches."""
    if keras.backend.backend() == "tensorflow":
        return model.distribute_strategy.num_replicas_in_sync
    return count_devices()


def is_data_parallel() -> bool:
    return isinstance(keras.distribution.distribution(), keras.distribution.DataParallel)


def count_devices() -> int:
    return keras.distribution.distribution().device_mesh.devices.size if is_data_parallel() else 1


def _jax_across_processes() -> Any:
    if keras.backend.backend() != "jax" or not is_data_parallel():
        return None
    import jax

    return jax if jax.process_count() > 1 else None


def spans_processes() -> bool:
    return _jax_across_processes() is not None


def is_writer() -> bool:
    jax = _jax_across_processes()
    return jax is None or jax.process_index() == 0


def _from_every_process(number: int) -> np.ndarray:
    from jax.experimental import multihost_utils

    return np.ravel(multihost_utils.process_allgather(np.uint32(number)))


def shared_seed(seed: int) -> int:
    return int(_from_every_process(seed)[0]) if spans_processes() else seed


def require_same_plan(rows: np.ndarray) -> None:
    if spans_processes() and len(set(_from_every_process(zlib.crc32(rows.tobytes())))) > 1:
        raise RecordingError(
            "The processes made different plans. Give each the whole data set, the same policy "
            "and seed, and a `save_dir` that all can read."
        )
