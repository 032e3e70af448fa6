"""The fingerprints that rows have when they arrive in the training step."""

import keras
import numpy as np

from keras_curriculum.aliases import Nest
from keras_curriculum.data import batches, fingerprints
from keras_curriculum.data.examples import Examples


def _cast_as_backend(leaf: np.ndarray) -> np.ndarray:
    """On JAX and PyTorch, 64-bit integers may be cut to 32 bits on their way into the step."""
    if not fingerprints.has_wide_integers(leaf):
        return leaf
    arrived = keras.ops.convert_to_tensor(np.zeros(1, leaf.dtype))
    return leaf.astype(keras.backend.standardize_dtype(arrived.dtype), copy=False)


def fingerprints_on_arrival(x: Nest, y: Nest, *, short: bool = False) -> np.ndarray:
    parts = ([_cast_as_backend(batches.dense(a)) for a in batches.leaves_of(p)] for p in (x, y))
    return fingerprints.joined(fingerprints.halves_of(*parts, short=short))


def known_fingerprints(examples: Examples, *, short: bool = False) -> np.ndarray | None:
    """Those of all the examples, if they are known without reading them again."""
    survey = examples.survey_as_served
    if survey is None or survey.has_wide_integers:
        return None
    return (survey.short if short else survey.rows)[examples.in_source(slice(None))]
