"""Scores examples by inference, after checking that the model and the data fit together."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np

from keras_curriculum.aliases import Batch, Fields, Rows
from keras_curriculum.data import batches
from keras_curriculum.data.examples import Examples
from keras_curriculum.errors import RecordingError, check_labels
from keras_curriculum.step import backends, distribution
from keras_curriculum.step.inference import (
    dense_width,
    first_batch,
    has_preprocessor,
    rows_per_pass,
    run_on_rows,
)
from keras_curriculum.step.measuring.measurer import Measurer
from keras_curriculum.step.weights import Weigher

_LARGER_BATCHES, _SMALL_PASS = 8, 2**21  # The second is in values.


class Scorer:
    """Measures examples under a model's present weights, and settles what the model's task is.

    Args:
        loss: A loss to measure in place of the compiled one.
        num_rows: How many rows are measured between two calls of `Measurer.finish`.
        may_wait: Whether a model that only its own `train_step` can call may show its task there.
    """

    def __init__(
        self,
        model: keras.Model,
        examples: Examples,
        loss: Any = None,
        output: str | int | None = None,
        *,
        class_weight: Mapping[int, float] | None = None,
        num_rows: int = 0,
        may_wait: bool = False,
    ) -> None:
        distribution.check_model(model)
        self.model, self.examples = model, examples
        self.measurer = Measurer(model, loss, output, max(num_rows, examples.num_examples))
        self.weigher = Weigher(self.measurer, class_weight or {})
        try:
            self._inspect()
        except Exception as error:
            has_own_step = type(model).train_step is not keras.Model.train_step
            if isinstance(error, RecordingError) or not (may_wait and has_own_step):
                raise
        self.infer = backends.current().compile_inference(model, self._observe)

    def _observe(self, batch: Batch) -> Fields:
        return self.measurer.infer(self.weigher.with_own_weights(batch))

    def _inspect(self) -> None:
        backend, model, measurer = backends.current(), self.model, self.measurer
        self.sample = sample = first_batch(model, self.examples)
        x, y, _ = batches.split(sample)
        # A label beyond the outputs would fail inside the loss, before it could be named.
        blank = (x, batches.map_leaves(_zeros_like, y)) if y is not None else sample
        if measurer.losses.needs_single_rows:
            backend.run_eagerly(
                model, lambda b: measurer.losses.try_whole_batches(measurer.predict(b)[0]), sample
            )
        backend.run_for_shapes(
            model, lambda b: measurer.decide(*measurer.predict(b), sample), blank
        )
        self._check_labels(y)

    def _check_labels(self, probed: Any) -> None:
        """Looks at all labels if they are at hand. The step looks at the rest."""
        for head in self.measurer.heads:
            is_task = head.target == self.measurer.class_target
            num_classes = head.num_classes or (2 if is_task and head.kind.is_binary else None)
            # JAX lets padding have any label, and only the step knows what is padding.
            may_be_padding = head.output_rank > 2 and keras.backend.backend() == "jax"
            if num_classes is None or head.target is None or may_be_padding:
                continue
            is_made_by_model = head.output_rank > 2 and has_preprocessor(self.model)
            labels = None if is_made_by_model else self.examples.targets_at_hand(head.target)
            if labels is not None and labels.dtype.kind == "f" and np.isnan(labels).any():
                name = self.examples.ids[np.nonzero(np.isnan(labels))[0][:1]].tolist()[0]
                raise RecordingError(
                    f"The label of example {name!r} is missing (NaN), which the loss cannot take. "
                    "Drop such examples; or give them the label -1, and the loss `ignore_class=-1`."
                )
            if labels is None:
                labels = batches.dense(keras.tree.flatten(probed)[head.target])
            check_labels(labels[labels != head.kind.ignore_class].round(), num_classes)

    def labels(self) -> np.ndarray | None:
        """Each example's class, if the judged output has one."""
        if self.measurer.choice is None:  # Only the targets can tell.
            return self.examples.labels()
        target = self.measurer.class_target
        return None if target is None else self.examples.labels(target)

    def refuse_missing_inputs(self) -> None:
        """A NaN among the inputs is an error, unless the model deals with it."""
        source, examples = self.examples.source, self.examples
        if not len(source.survey.nan_rows) or self.measurer.choice is None:
            return
        in_source = np.arange(source.num_examples)[examples.in_source(slice(None))]
        rows = np.flatnonzero(np.isin(in_source, source.survey.nan_rows))
        own = rows[np.isinf(self.score(rows)["loss"])][:1] if len(rows) else rows
        if len(own):
            raise RecordingError(
                f"Example {examples.ids[own].tolist()[0]!r} has a missing value (NaN) in "
                f"{source.describe_nan(in_source[own[0]])}, so its loss is NaN, and one step on it "
                "would ruin the model. Fill in or drop missing values (`fillna`, `dropna`)."
            )

    def observe(self, rows: Rows, step_result: Any = None, batch_size: int | None = None) -> Fields:
        """What `Measurer.observe` gives for `rows`, which must be in rising order."""
        size = rows_per_pass(self.model, self.examples, batch_size)
        if self._takes_larger_batches(size):
            size *= _LARGER_BATCHES
        return run_on_rows(
            lambda batch: self.infer(batch, step_result), self.model, self.examples, rows, size
        )

    def _takes_larger_batches(self, size: int) -> bool:
        """A pass of a small dense model costs less than calling it, and surely fits in memory."""
        size *= _LARGER_BATCHES
        is_small = size * dense_width(self.model) <= _SMALL_PASS
        return is_small and size <= self.examples.num_examples and self.measurer.can_measure_later

    def score(self, rows: Rows | None = None) -> Fields:
        """The recorded fields for `rows`, or for all examples."""
        rows = np.arange(self.examples.num_examples) if rows is None else rows
        return self.measurer.finish(self.observe(rows))


def _zeros_like(leaf: Any) -> Any:
    return np.zeros_like(leaf) if isinstance(leaf, np.ndarray) and leaf.dtype != object else leaf
