"""What differs between TensorFlow, JAX and PyTorch: carrying values into a step and out of it."""

import importlib

import keras

from keras_curriculum.step.backends.base import Backend


def current() -> type[Backend]:
    name = keras.backend.backend()
    if name not in ("tensorflow", "jax", "torch"):
        raise ValueError(f"The '{name}' backend cannot train. Use tensorflow, jax or torch.")
    return importlib.import_module(f"{__name__}.on_{name}").BACKEND
