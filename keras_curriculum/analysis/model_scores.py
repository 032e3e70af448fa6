"""Scores that take a model and no record."""

from typing import Any

import keras
import numpy as np
import pandas as pd

from keras_curriculum.callbacks.scoring import as_backend, make_scorer, score_rows
from keras_curriculum.data.examples import Examples
from keras_curriculum.recording.gradients import make_gradient_norms


def teacher_scores(
    model: keras.Model, data: Any, *, batch_size: int = 32, loss: Any = None, **reading: Any
) -> pd.Series:
    """Each example's loss under a trained model (Hacohen and Weinshall 2019); higher is harder.

    Args:
        data: Anything that `Curriculum` takes.
        loss: A loss to use in place of the compiled one.
        **reading: `ids`, `transform`, `batch_transform` and `padding`, as in `Curriculum`.
    """
    examples = Examples(data, batch_size, **reading)
    scorer = make_scorer(model, examples, loss)
    values = score_rows(scorer, examples, np.arange(examples.num_examples))
    return examples.identity.series(values["loss"].copy(), "teacher_score")


def grand_scores(
    model: keras.Model, data: Any, *, batch_size: int = 32, loss: Any = None, **reading: Any
) -> pd.Series:
    """GraNd (Paul et al. 2021): the norm of each example's gradient over all trainable weights.

    Pass a model that has trained briefly; at initialization the score did not replicate. The
    arguments are those of `teacher_scores`.
    """
    examples = Examples(data, batch_size, **reading)
    norms_of = make_gradient_norms(make_scorer(model, examples, loss).meter)
    batches = examples.read(np.arange(examples.num_examples), batch_size)
    norms = [keras.ops.convert_to_numpy(norms_of(as_backend(batch))) for batch in batches]
    return examples.identity.series(np.concatenate(norms), "grand")
