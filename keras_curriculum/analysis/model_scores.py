"""Scores that take a model and no record."""

from typing import Any

import keras
import numpy as np
import pandas as pd
from typing_extensions import Unpack

from keras_curriculum.aliases import Data
from keras_curriculum.data.examples import Examples
from keras_curriculum.data.reading import Reading
from keras_curriculum.step.gradients import make_gradient_norms
from keras_curriculum.step.inference import rows_per_pass, run_on_rows
from keras_curriculum.step.scorer import Scorer


def teacher_scores(
    model: keras.Model,
    data: Data,
    *,
    batch_size: int = 32,
    loss: Any = None,
    **reading: Unpack[Reading],
) -> pd.Series:
    """Each example's loss under a trained model (Hacohen and Weinshall 2019); higher is harder.

    Args:
        model: The teacher.
        data: Anything that `Curriculum` takes.
        batch_size: The examples in one forward pass.
        loss: A loss to use in place of the compiled one.
        **reading: `ids`, `transform`, `batch_transform` and `padding`; see `Reading`.

    Example:
        ```python
        policy = kc.policies.Paced(kc.teacher_scores(teacher, (x, y)))
        ```
    """
    examples = Examples(data, batch_size, **reading)
    return examples.identity.series(Scorer(model, examples, loss).score()["loss"], "teacher_score")


def grand_scores(
    model: keras.Model,
    data: Data,
    *,
    batch_size: int = 32,
    loss: Any = None,
    **reading: Unpack[Reading],
) -> pd.Series:
    """GraNd (Paul et al. 2021): the norm of each example's gradient over all trainable weights.

    Args:
        model: One that has trained briefly; at initialization the score did not replicate.
        data: Anything that `Curriculum` takes.
        batch_size: The examples that are read at once.
        loss: A loss to use in place of the compiled one.
        **reading: `ids`, `transform`, `batch_transform` and `padding`; see `Reading`.

    Example:
        ```python
        model.fit(x, y, epochs=1)
        hardest = kc.grand_scores(model, (x, y)).nlargest(10)
        ```
    """
    examples = Examples(data, batch_size, **reading)
    norms_of = make_gradient_norms(Scorer(model, examples, loss).measurer)
    rows, size = np.arange(examples.num_examples), rows_per_pass(model, examples)
    norms = run_on_rows(lambda batch: {"norm": norms_of(batch)}, model, examples, rows, size)
    return examples.identity.series(norms["norm"], "grand")
