"""The operations that the step measures with: `keras.ops`, but kept on the device."""

import importlib
from typing import Any

import keras

ops: Any = (
    importlib.import_module("keras_curriculum.step.tensorflow_ops")
    if keras.backend.backend() == "tensorflow"
    else keras.ops
)
