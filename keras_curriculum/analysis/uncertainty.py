"""How unsure a model is of inputs that have no label."""

from typing import Any

import keras
import numpy as np
from keras import ops
from scipy.special import expit, softmax

from keras_curriculum import tasks
from keras_curriculum.aliases import Batch, Fields, Nest, Tensor
from keras_curriculum.data.batches import split
from keras_curriculum.data.examples import Examples
from keras_curriculum.inference.whole_pass import run_on_all
from keras_curriculum.step import backends
from keras_curriculum.step.hooks.masks import mask_of
from keras_curriculum.step.measuring.heads import LossKind


def measure_uncertainty(
    model: keras.Model, examples: Examples, loss: Any, output: str | int | None, verbose: int
) -> tuple[tasks.Task, Fields]:
    """One minus the gap between the two likeliest answers, which stands where the loss would.

    Of several tags the most doubtful counts, and of several positions the mean.
    """
    kind = _kind_of(getattr(model, "loss", None) if loss is None else loss)

    def predict(x: Nest) -> tuple[Tensor, Tensor | None]:
        values = _chosen(model, model(x, training=False), output)
        return ops.cast(values, "float32"), mask_of(values) if len(values.shape) > 2 else None

    compiled = backends.current().compile_inference(model, predict)

    def measure(batch: Batch) -> Fields:
        values, mask = compiled(split(batch)[0])
        values = ops.convert_to_numpy(values)
        chances = _chances(values[:, None] if values.ndim == 1 else values, kind)
        second, first = np.moveaxis(np.partition(chances, -2)[..., -2:], -1, 0)
        doubt = (1 - first + second).max(axis=-1)
        if doubt.ndim > 1:
            counted = np.ones_like(doubt) if mask is None else ops.convert_to_numpy(mask)
            axes = tuple(range(1, doubt.ndim))
            return {"loss": (doubt * counted).sum(axes) / np.maximum(counted.sum(axes), 1)}
        if chances.shape[1] > 1:
            return {"loss": doubt}
        predicted = chances[:, 0].argmax(axis=-1).astype("int32")
        return {"loss": doubt, "rival": predicted, "confidence": first[:, 0]}

    fields = run_on_all(measure, model, examples, verbose)
    if len(faulty := examples.ids[np.isnan(fields["loss"])]):
        raise ValueError(
            f"The model predicts NaN for {len(faulty)} examples, such as {faulty[:3].tolist()}. "
            "Fill in or drop missing inputs."
        )
    return tasks.UNLABELLED if "rival" in fields else tasks.LOSS_ONLY, fields


def _kind_of(loss: Any) -> LossKind:
    if isinstance(loss, keras.losses.Loss):
        return LossKind.of(loss)
    if isinstance(loss, str) or callable(loss):
        found = keras.losses.get(loss)
        if isinstance(found, keras.losses.Loss):
            return LossKind.of(found)
        is_builtin = getattr(found, "__module__", "").startswith("keras.")
        return LossKind(found.__name__ if is_builtin else "")
    return LossKind("")


def _chosen(model: keras.Model, predictions: Nest, output: str | int | None) -> Tensor:
    values = keras.tree.flatten(predictions)
    is_dict = isinstance(predictions, dict)
    names = sorted(predictions) if is_dict else list(getattr(model, "output_names", None) or ())
    if output is None and len(values) == 1:
        return values[0]
    if output in names or output in range(len(values)):
        return values[names.index(output) if isinstance(output, str) else int(output or 0)]
    raise ValueError(
        f"`output` must be the position of one of the model's {len(values)} outputs, or one of "
        f"the names {names}. Received: output={output!r}"
    )


def _chances(values: np.ndarray, kind: LossKind) -> np.ndarray:
    """The last axis has the answers to one question, and the axis before it the questions."""
    classifies = kind.is_categorical or kind.is_binary
    is_bounded = not ((values < 0) | (values > 1)).any()
    if not classifies and (kind.builtin or not is_bounded):
        raise ValueError(
            "Without labels, `audit` ranks by how unsure a classifier is, and this model's outputs "
            "are not known to be probabilities or logits. Pass `(x, y)`; or, for logits, a `loss` "
            "with `from_logits=True`; or look for the unfamiliar with `embed`."
        )
    are_logits = kind.from_logits or "hinge" in kind.builtin or not is_bounded
    sum_to_one = not (np.abs(values.sum(axis=-1) - 1) > 0.02).any()
    if values.shape[-1] > 1 and (kind.is_categorical or (sum_to_one and not are_logits)):
        is_squashed = is_bounded and sum_to_one
        return (softmax(values, axis=-1) if are_logits and not is_squashed else values)[
            ..., None, :
        ]
    yes = expit(values) if are_logits else values
    return np.stack([1 - yes, yes], axis=-1)
