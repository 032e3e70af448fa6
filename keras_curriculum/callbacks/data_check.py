"""Refuses a recorder whose rows are prepared otherwise than those that `fit` trains on.

Rows that never reach the step as they are may be augmented or held out, which is fine. Or the
pipeline changes them in a way that the recorder was not told of, so the model is not made for them.
"""

from typing import Any

import keras
import numpy as np

from keras_curriculum.aliases import Batch
from keras_curriculum.callbacks.row_matching import RowMatcher
from keras_curriculum.data import batches, fingerprints
from keras_curriculum.data.fingerprints.in_step import fingerprints_in_step
from keras_curriculum.data.sources.base import spaced_rows
from keras_curriculum.errors import RecordingError
from keras_curriculum.step import backends
from keras_curriculum.step.inference import model_batches, rows_per_pass
from keras_curriculum.step.scorer import Scorer

_SAMPLED_ROWS, _SAMPLED_VALUES = 256, 2**24
_SCALE_OF_AUGMENTATION = 4  # None makes the typical row so much larger or smaller than any other.
_STANDARD_ERRORS = 4
_MATCHES_BY_CHANCE = 2  # A blank row survives any scaling.


class DataCheck:
    """Compares a sample of `fit`'s batches with one of the recorder's examples."""

    def __init__(self, scorer: Scorer, matcher: RowMatcher) -> None:
        self._scorer, self._matcher, self._epochs = scorer, matcher, 0
        self._trained: list[Batch] = []
        self._own: list[Batch] = []

    def note(self, batch: Batch) -> bool:
        """Keeps one of `fit`'s batches, and says whether more are wanted."""
        for single in self._single_batches(batch):
            local = backends.current().local_part(single)
            self._trained.append(batches.map_leaves(batches.on_host, local))
        size = sum(map(batches.count_rows, self._trained))
        if self._matcher.count_known(self._fingerprints()) > _MATCHES_BY_CHANCE:
            self._trained = []
            return False
        values = sum(leaf.size for leaf in _numbers(self._trained).values())
        return size < _SAMPLED_ROWS and values < _SAMPLED_VALUES

    def _single_batches(self, drawn: Any) -> list[Batch]:
        """For `steps_per_execution` on JAX, Keras may stack several batches, or list them."""
        steps = self._scorer.model.steps_per_execution
        if steps == 1 or keras.backend.backend() != "jax":
            return [drawn]
        if isinstance(drawn, list):
            return drawn
        first, own = (batches.leaves_of(batch)[0] for batch in (drawn, self._scorer.sample))
        is_stacked = len(first) == steps and first.ndim > own.ndim
        return [batches.take(drawn, n) for n in range(steps)] if is_stacked else [drawn]

    def after_epoch(self, rows_in_epoch: int) -> None:
        """A better model shows a difference more, so it looks after 1, 2, 4... epochs."""
        self._epochs += 1
        if self._trained and self._epochs.bit_count() == 1:
            self.require_same_scale()
            self._require_same_fit(rows_in_epoch)

    def _fingerprints(self, with_targets: bool = True) -> np.ndarray:
        parts = map(batches.split, self._trained)
        return np.concatenate(
            [fingerprints_in_step(x, y if with_targets else None) for x, y, _ in parts]
        )

    def _sample(self) -> list[Batch]:
        if not self._own:
            model, examples = self._scorer.model, self._scorer.examples
            rows = spaced_rows(examples.num_examples, sum(map(batches.count_rows, self._trained)))
            self._own = list(model_batches(model, examples, rows, rows_per_pass(model, examples)))
        return self._own

    def require_same_scale(self) -> None:
        """Needs no trained model, so it can refuse in the first steps."""
        for trained, own in self._input_pairs() if self._trained else ():
            typical, sizes = np.median(_row_sizes(trained)), _row_sizes(own)
            low, high = np.quantile(sizes, [0.02, 0.98])
            is_beyond = not low / _SCALE_OF_AUGMENTATION <= typical <= high * _SCALE_OF_AUGMENTATION
            if is_beyond and trained.dtype.kind == "f" and np.isfinite([typical, high]).all():
                raise _refusal(
                    f"Their inputs are about {np.median(sizes):.3g} in size, and those of `fit` "
                    f"about {typical:.3g}."
                )

    def _require_same_fit(self, rows_in_epoch: int) -> None:
        """Refuses if the model does far worse on the recorder's rows, and not by overfitting."""
        trained, own = self._losses(self._trained), self._losses(self._sample())
        if min(len(trained), len(own)) < 2:
            return
        gap, error = own.mean() - trained.mean(), np.hypot(_error(own), _error(trained))
        if not gap > max(_STANDARD_ERRORS * error, abs(trained.mean()) / 2):
            return
        losses = f"Their loss is {own.mean():.3g}, and that of `fit`'s rows {trained.mean():.3g}"
        if self._losses(self._rescaled()).mean() < own.mean() - gap / 2:
            raise _refusal(f"{losses}. Scaled like `fit`'s rows, they do far better.")
        if self._has_same_inputs():
            raise _refusal(f"{losses}. `fit` has the same inputs with other labels.")
        # Held-out examples do worse too, but they are fewer or look like the trained ones.
        is_as_many = (
            rows_in_epoch
            and 0
            <= self._scorer.examples.num_examples - rows_in_epoch
            < batches.count_rows(self._trained[0])
        )
        if is_as_many and any(_differ(*pair) for pair in self._input_pairs()):
            raise _refusal(f"{losses}, and their inputs differ.")

    def _input_pairs(self) -> list[tuple[np.ndarray, np.ndarray]]:
        trained, own = (_numbers(sample) for sample in (self._trained, self._sample()))
        return [(trained[n], own[n]) for n in trained if n in own]

    def _losses(self, sample: list[Batch]) -> np.ndarray:
        observed = (batches.map_leaves(batches.on_host, self._scorer.infer(b)) for b in sample)
        losses = np.concatenate([self._scorer.measurer.finish(part)["loss"] for part in observed])
        return np.minimum(losses[~np.isnan(losses)], 1e30, dtype="float64")

    def _rescaled(self) -> list[Batch]:
        """The recorder's sample, with the mean and spread that `fit`'s has in each channel."""
        sample = [list(batches.split(batch)) for batch in self._sample()]
        for part in (0, 1):
            trained, own = (_numbers(both, part) for both in (self._trained, self._sample()))
            for n in own.keys() & trained.keys():
                is_whole = np.array_equal(trained[n], np.round(trained[n]))  # Tokens or classes.
                if not is_whole and trained[n].shape[-1] == own[n].shape[-1]:
                    (mean, spread), (own_mean, own_spread) = map(_moments, (trained[n], own[n]))
                    for batch in sample:
                        leaves = keras.tree.flatten(batch[part])
                        scaled = (leaves[n] - own_mean) / (own_spread + 1e-12) * spread + mean
                        leaves[n] = scaled.astype("float32")
                        batch[part] = keras.tree.pack_sequence_as(batch[part], leaves)
        return [keras.utils.pack_x_y_sample_weight(*batch) for batch in sample]

    def _has_same_inputs(self) -> bool:
        known = fingerprints.joined(self._scorer.examples.source.survey.inputs)
        return bool(np.isin(self._fingerprints(with_targets=False), known).mean() > 0.5)


def _numbers(sample: list[Batch], part: int = 0) -> dict[int, np.ndarray]:
    """The dense arrays of numbers by their place, as (rows, values, channels)."""
    found = {}
    by_batch = [keras.tree.flatten(batches.split(batch)[part]) for batch in sample]
    for n, leaves in enumerate(zip(*by_batch, strict=True)):
        if all(isinstance(leaf, np.ndarray) and leaf.dtype.kind in "biuf" for leaf in leaves):
            shaped = [a.reshape(len(a), -1, a.shape[-1] if a.ndim > 1 else 1) for a in leaves]
            common = tuple(map(slice, np.min([a.shape[1:] for a in shaped], axis=0)))
            found[n] = np.concatenate([a[(slice(None), *common)] for a in shaped])
    return found


def _row_sizes(values: np.ndarray) -> np.ndarray:
    """The largest value of each row, which padding and erasing do not change."""
    return np.abs(values, dtype="float32").max(axis=(1, 2), initial=0)


def _moments(values: np.ndarray) -> tuple[Any, Any]:
    return values.mean(axis=(0, 1), dtype=float), values.std(axis=(0, 1), dtype=float)


def _error(values: np.ndarray) -> Any:
    return values.std(axis=0, dtype=float) / np.sqrt(len(values))


def _differ(trained: np.ndarray, own: np.ndarray) -> bool:
    """Whether some input's mean differs by far more than chance, however many inputs there are."""
    if trained.shape[1:] != own.shape[1:]:
        trained, own = trained.mean(axis=1), own.mean(axis=1)
    gap = np.abs(trained.mean(axis=0, dtype=float) - own.mean(axis=0, dtype=float))
    return bool(
        (gap > 1.5 * _STANDARD_ERRORS * np.hypot(_error(trained), _error(own)) + 1e-6).any()
    )


def _refusal(evidence: str) -> RecordingError:
    return RecordingError(
        f"`LossRecorder`'s examples are not prepared like those that `fit` trains on. {evidence} "
        "Give it the pipeline's scaling or other fixed changes as `transform` or "
        "`batch_transform`. If they are meant to differ, pass `check_data=False`."
    )
