"""What a step on one batch does to the loss on every other (Tomar 2017)."""

import contextlib
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import pandas as pd

from keras_curriculum.callbacks.scoring import as_backend, make_scorer
from keras_curriculum.data.examples import Examples
from keras_curriculum.errors import check_count
from keras_curriculum.recording.meter import unpack


@contextlib.contextmanager
def _restoring(model: keras.Model) -> Iterator[None]:
    """Weights, random state, the optimizer and the metrics all go back to what they were."""
    variables = [*model.variables, *model.optimizer.variables, *model.metrics_variables]
    saved = {id(variable): np.array(variable.numpy()) for variable in variables}
    try:
        yield
    finally:
        for variable in variables:
            variable.assign(saved[id(variable)])
        for variable in model.metrics_variables:
            if id(variable) not in saved:  # Its metric was built by the step.
                variable.assign(keras.ops.zeros_like(variable))


def batch_effects(
    model: keras.Model,
    data: Any,
    batch_size: int = 32,
    *,
    num_batches: int = 20,
    seed: int = 0,
    **reading: Any,
) -> pd.DataFrame:
    """Row i, column j: the change in batch j's mean loss after one step on batch i.

    Every step starts from the model's present state, and the model and its optimizer are left
    exactly as they were. The same `seed` gives the same batches, so that calls at several epochs
    compare; `result.attrs["batches"]` has their ids.

    Args:
        data: Anything that `Curriculum` takes.
        num_batches: How many random batches to use, if the data has that many.
        **reading: `ids`, `transform`, `batch_transform` and `padding`, as in `Curriculum`.
    """
    examples = Examples(data, batch_size, **reading)
    scorer = make_scorer(model, examples)
    if not model.optimizer.built:
        model.optimizer.build(model.trainable_variables)
    size = min(batch_size, examples.num_examples)
    count = min(check_count("num_batches", num_batches), examples.num_examples // size)
    drawn = np.random.default_rng(seed).permutation(examples.num_examples)[: count * size]
    rows = np.sort(drawn.reshape(count, size), axis=1)
    batches = [next(examples.read(batch_rows, size)) for batch_rows in rows]

    def losses() -> np.ndarray:
        tables = [keras.ops.convert_to_numpy(scorer.score(batch)) for batch in batches]
        return np.array([np.nanmean(table[:, 0], dtype="float64") for table in tables])

    before, effects = losses(), []
    for batch in batches:
        with _restoring(model):
            model.train_on_batch(*unpack(as_backend(batch)))
            effects.append(losses() - before)
    table = pd.DataFrame(effects).rename_axis(index="trained on", columns="measured on")
    table.attrs["batches"] = [examples.identity.ids[batch_rows].tolist() for batch_rows in rows]
    return table
