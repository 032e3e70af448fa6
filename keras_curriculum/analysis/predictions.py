"""Predictions made elsewhere, as a model that hands them on, so that tasks read them as usual."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import pandas as pd
from scipy.special import logit

from keras_curriculum.aliases import Data


def as_model_and_data(
    predictions: Any, labels: Any, class_names: Sequence[str] | None
) -> tuple[keras.Model, Data, Sequence[str] | None]:
    """Tells classes, tags and regression apart by the shapes and the values."""
    if hasattr(predictions, "predict") and not hasattr(predictions, "shape"):
        raise ValueError(
            "For a model that is not Keras's, pass its predictions and the labels, as in "
            f"`audit(model.predict_proba(x), y)`. Received: a {type(predictions).__name__}"
        )
    if isinstance(labels, tuple) and labels and np.ndim(labels[0]):
        raise ValueError("With predictions, `data` must be the labels alone, and not `(x, y)`.")
    values = np.asarray(predictions, "float64")
    y = np.asarray(labels)
    if not values.ndim or not values.size or y.shape[:1] != values.shape[:1]:
        raise ValueError(
            "With predictions, `data` must be the labels alone, one for each row of them. "
            f"Received: shapes {values.shape} and {y.shape}"
        )
    index = _shared_index(predictions, labels)
    if y.dtype.kind in "OU" and any(isinstance(label, str) for label in y.flat):
        y = y.astype(object)
        y, class_names = _numbered(y, getattr(predictions, "columns", None), class_names)
    values, y = (a[:, None] if a.ndim == 1 else a for a in (values, _as_floats(y)))
    for name, array in (("prediction", values), ("label", y)):
        if len(gaps := np.nonzero(np.isnan(array))[0]):
            raise ValueError(
                f"The {name} of example {index[gaps].tolist()[0]!r} is missing (NaN). Drop it."
            )
    outputs, loss = _outputs_and_loss(values, y)
    model = keras.Sequential(
        [keras.Input(values.shape[1:]), keras.layers.Identity(dtype="float32")]
    )
    model.compile(loss=loss)
    return model, (outputs, pd.DataFrame(y, index) if y.ndim == 2 else y), class_names


def _as_floats(y: np.ndarray) -> np.ndarray:
    return np.where(pd.isna(y), np.nan, y).astype("float64")


def _shared_index(predictions: Any, labels: Any) -> pd.Index:
    numbers = pd.RangeIndex(len(labels))
    tables = [t for t in (predictions, labels) if isinstance(t, pd.Series | pd.DataFrame)]
    named = [table.index for table in tables if not table.index.equals(numbers)]
    if len(named) == 2 and not named[0].equals(named[1]):
        raise ValueError(
            "The predictions and the labels have different indexes. Align them, as in "
            "`labels.loc[predictions.index]`."
        )
    return named[0] if named else numbers


def _numbered(y: np.ndarray, columns: Any, names: Any) -> tuple[np.ndarray, list[str]]:
    names = list(next((n for n in (names, columns) if n is not None), []))
    numbers = pd.Index(names, object).get_indexer(y.ravel()).reshape(y.shape)
    if (numbers < 0).any():
        raise ValueError(
            f"No column of the predictions is known to stand for the label {y[numbers < 0][0]!r}. "
            "Pass `class_names` in the columns' order, such as scikit-learn's `model.classes_`."
        )
    return numbers, names


def _outputs_and_loss(values: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, keras.Loss]:
    are_chances = values.min() >= 0 and values.max() <= 1
    # The 0 of a forest's vote says only that the chance is below the least that it can express.
    shares = values[(values > 0) & (values < 1)]
    least = min(shares.min(initial=0.02), 1 - shares.max(initial=0.98)) / 2
    logs = np.log(np.maximum(values, least)) if are_chances else values.clip(-1e30, 1e30)
    if values.shape != y.shape:
        fits = y.shape in (values.shape[:-1], (*values.shape[:-1], 1))
        if not fits or not np.array_equal(y, y.round()):
            raise ValueError(
                "The labels must be class numbers, or else be shaped like the predictions. "
                f"Received: shapes {values.shape} and {y.shape}"
            )
        return logs, keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    if np.isin(y, (0, 1)).all():
        is_one_hot = y.shape[-1] > 1 and (y.sum(axis=-1) == 1).all()
        if is_one_hot and (not are_chances or np.allclose(values.sum(axis=-1), 1, atol=0.02)):
            return logs, keras.losses.CategoricalCrossentropy(from_logits=True)
        gap = max(least, 1e-7)
        logits = logit(values.clip(least, 1 - gap)) if are_chances else logs
        return logits, keras.losses.BinaryCrossentropy(from_logits=True)
    if np.array_equal(y, y.round()) and np.isin(values, y).all():
        raise ValueError(
            "The predictions look like class numbers, which do not say how sure the model is. "
            "Pass probabilities, as from `predict_proba`; or, for a regression, unrounded numbers."
        )
    return values, keras.losses.MeanSquaredError()
