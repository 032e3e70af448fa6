"""Scores that take a model and no record."""

from typing import Any

import keras
import numpy as np
import pandas as pd

from keras_curriculum.aliases import Data, Transform
from keras_curriculum.data.examples import Examples
from keras_curriculum.step.gradients import make_gradient_norms
from keras_curriculum.step.inference import rows_per_pass, run_on_rows
from keras_curriculum.step.scorer import Scorer


def teacher_scores(
    model: keras.Model,
    data: Data,
    *,
    batch_size: int = 32,
    loss: Any = None,
    ids: Any = None,
    transform: Transform | None = None,
    batch_transform: Transform | None = None,
    padding: Any = None,
) -> pd.Series:
    """Each example's loss under a trained model (Hacohen and Weinshall 2019); higher is harder.

    Args:
        model: The teacher.
        data: Anything that `Curriculum` takes.
        batch_size: The examples in one forward pass.
        loss: A loss to use in place of the compiled one.
        ids: As in `Curriculum`.
        transform: As in `Curriculum`.
        batch_transform: As in `Curriculum`.
        padding: As in `Curriculum`.

    Example:
        ```python
        policy = kc.policies.Paced(kc.teacher_scores(teacher, (x, y)))
        ```
    """
    examples = Examples(data, batch_size, ids, transform, batch_transform, padding)
    return examples.identity.series(Scorer(model, examples, loss).score()["loss"], "teacher_score")


def grand_scores(
    model: keras.Model,
    data: Data,
    *,
    batch_size: int = 32,
    loss: Any = None,
    ids: Any = None,
    transform: Transform | None = None,
    batch_transform: Transform | None = None,
    padding: Any = None,
) -> pd.Series:
    """GraNd (Paul et al. 2021): the norm of each example's gradient over all trainable weights.

    Args:
        model: One that has trained briefly; at initialization the score did not replicate.
        data: Anything that `Curriculum` takes.
        batch_size: The examples that are read at once.
        loss: A loss to use in place of the compiled one.
        ids: As in `Curriculum`.
        transform: As in `Curriculum`.
        batch_transform: As in `Curriculum`.
        padding: As in `Curriculum`.

    Example:
        ```python
        model.fit(x, y, epochs=1)
        hardest = kc.grand_scores(model, (x, y)).nlargest(10)
        ```
    """
    examples = Examples(data, batch_size, ids, transform, batch_transform, padding)
    norms_of = make_gradient_norms(Scorer(model, examples, loss).measurer)
    rows, size = np.arange(examples.num_examples), rows_per_pass(model, examples)
    norms = run_on_rows(lambda batch: {"norm": norms_of(batch)}, model, examples, rows, size)
    return examples.identity.series(norms["norm"], "grand")
