"""What a step on one batch does to the loss on every other (Tomar 2017)."""

import contextlib
from collections.abc import Iterator

import keras
import numpy as np
import pandas as pd
from typing_extensions import Unpack

from keras_curriculum.aliases import Batch, Data
from keras_curriculum.data.batches import map_leaves, split
from keras_curriculum.data.examples import Examples
from keras_curriculum.data.reading import Reading
from keras_curriculum.errors import check_count
from keras_curriculum.step import backends
from keras_curriculum.step.inference import model_batches
from keras_curriculum.step.scorer import Scorer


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
                variable.assign(keras.ops.zeros(variable.shape, variable.dtype))


def _begin_update(optimizer: keras.optimizers.Optimizer) -> int:
    """Forgets any gradients that wait to be applied, and gives the steps that one update takes."""
    optimizer = getattr(optimizer, "inner_optimizer", optimizer)
    steps = optimizer.gradient_accumulation_steps or 1
    for variable in optimizer.variables:
        if "gradient_accumulator" in variable.name:
            variable.assign(keras.ops.zeros(variable.shape, variable.dtype))
        elif variable.name == "iteration":
            variable.assign(variable - variable % steps)
    return steps


def batch_effects(
    model: keras.Model,
    data: Data,
    batch_size: int = 32,
    *,
    num_batches: int = 20,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> pd.DataFrame:
    """Row i, column j: the change in batch j's mean loss after one step on batch i.

    Every step starts from the model's present state, and the model and its optimizer are left
    exactly as they were. The same `seed` gives the same batches, so that calls at several epochs
    compare; `result.attrs["batches"]` has their ids.

    Args:
        model: A compiled model.
        data: Anything that `Curriculum` takes.
        batch_size: The examples in a batch.
        num_batches: How many random batches to use, if the data has that many.
        seed: Chooses the batches.
        **reading: `ids`, `transform`, `batch_transform` and `padding`; see `Reading`.

    Example:
        ```python
        kc.plots.batch_effects(kc.batch_effects(model, (x, y), num_batches=10))
        ```
    """
    examples = Examples(data, batch_size, **reading)
    scorer = Scorer(model, examples)
    if not model.optimizer.built:
        model.optimizer.build(model.trainable_variables)
    size = min(batch_size, examples.num_examples)
    count = min(check_count("num_batches", num_batches), examples.num_examples // size)
    drawn = np.random.default_rng(seed).permutation(examples.num_examples)[: count * size]
    rows = np.sort(drawn.reshape(count, size), axis=1)
    batches = [next(model_batches(model, examples, batch_rows, size)) for batch_rows in rows]

    def mean_loss(batch: Batch) -> float:
        observed = map_leaves(keras.ops.convert_to_numpy, scorer.infer(batch))
        return np.nanmean(scorer.measurer.finish(observed)["loss"], dtype="float64")

    def losses() -> np.ndarray:
        return np.array([mean_loss(batch) for batch in batches])

    before, effects = losses(), []
    for batch in batches:
        with _restoring(model):
            for _ in range(_begin_update(model.optimizer)):
                # Not the model's own method, which in KerasHub would preprocess the batch again.
                keras.Model.train_on_batch(model, *split(backends.current().as_tensors(batch)))
            effects.append(losses() - before)
    table = pd.DataFrame(effects).rename_axis(index="trained on", columns="measured on")
    table.attrs["batches"] = [examples.ids[batch_rows].tolist() for batch_rows in rows]
    return table
