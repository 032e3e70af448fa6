"""Scores chosen rows by an inference pass."""

from typing import Any

import keras
import numpy as np

from keras_curriculum.data.examples import Examples, split
from keras_curriculum.recording import distribution
from keras_curriculum.recording.meter import Meter
from keras_curriculum.recording.tap import Tap, make_tap

# Inference keeps no activations for gradients, so a batch this much larger still fits.
_BATCH_FACTOR = 4


def as_backend(nest: Any) -> Any:
    """tf.data's tensors as the backend's."""
    if keras.backend.backend() == "tensorflow":
        return nest
    return keras.tree.map_structure(
        lambda leaf: leaf if leaf is None else keras.ops.convert_to_tensor(np.array(leaf)), nest
    )


def ensure_built(model: keras.Model, examples: Examples) -> None:
    if not model.built or not all(layer.built for layer in model.layers):
        model(as_backend(split(examples.probe)[0]), training=False)


def score_rows(
    tap: Tap, examples: Examples, rows: np.ndarray, step_result: Any = None
) -> dict[str, np.ndarray]:
    """The recorded values for `rows`, which must be in rising order."""
    batch_size = min(_BATCH_FACTOR * examples.batch_size, examples.num_examples)
    # Repeats of the last row keep every batch one shape, so that nothing is compiled again.
    padded = np.pad(rows, (0, -len(rows) % batch_size), mode="edge")
    tables = [tap.score(batch, step_result) for batch in examples.read(padded, batch_size)]
    table = np.concatenate([keras.ops.convert_to_numpy(table) for table in tables])
    return tap.meter.columns(table[: len(rows)])


def make_scorer(
    model: keras.Model, examples: Examples, loss: Any = None, output: str | int | None = None
) -> Tap:
    distribution.check_model(model)
    meter = Meter(model, loss, output)
    ensure_built(model, examples)
    return make_tap(meter)
