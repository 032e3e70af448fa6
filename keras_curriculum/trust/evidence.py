"""What one epoch says about each label, in the same terms for every task."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from keras_curriculum import tasks
from keras_curriculum.record.record import Record

# Errors below this share of the targets' spread are no evidence, however exact the other fits are.
_SMALLEST_ERROR_SCALE = 0.02
# The most log odds that a number of tags can give or take. It never outweighs a blatant mistake.
_COUNT_SAY = 3


@dataclass
class Evidence:
    """One value per example in each field.

    Attributes:
        margin: The model's log odds for the label against its rival; NaN if not observed.
        given: The label. In a task with several per example, the weakest of them.
        rival: What the model would put in its place.
        position: Where the weakest label is; None for one class per example.
    """

    margin: np.ndarray
    given: np.ndarray
    rival: np.ndarray
    position: np.ndarray | None = None


def read_classes(record: Record, epoch: int) -> Evidence:
    given, rival = record.labels, record.values("rival", epoch)
    margin = record.values("margin", epoch)
    weights = record.sample_weights
    if weights.min() < weights.max():
        # Training multiplies the odds of two classes by the ratio of their weights. Undo that.
        labelled = given >= 0
        num_classes = 1 + max(int(given.max()), int(rival.max()))
        totals = np.bincount(given[labelled], weights[labelled], num_classes)
        sizes = np.bincount(given[labelled], minlength=num_classes)
        means = np.where(totals > 0, totals / np.maximum(sizes, 1), weights.mean())
        log_weight = np.log(means).astype("float32")
        margin = margin - (log_weight[given] - log_weight[rival])
    return Evidence(np.where(given >= 0, margin, np.float32("nan")), given, rival)


def read_sequences(record: Record, epoch: int) -> Evidence:
    margin, given, rival, position, length = (
        record.values(name, epoch) for name in ("margin", "given", "rival", "position", "length")
    )
    # Twice as many positions have twice the chance that one looks bad by accident.
    length = np.maximum(length, 1)
    allowance = np.log(length / np.median(length[position >= 0]), dtype="float32")
    return Evidence(margin + allowance, given, rival, position)


def read_tags(record: Record, epoch: int) -> Evidence:
    """Weighs two suspicions, that a tag is surplus and that one is missing, and keeps the worse."""
    has_it = record.values("given", epoch) == 1
    margins = [record.values(name, epoch) for name in ("margin", "other_margin")]
    positions = [record.values(name, epoch) for name in ("position", "other_position")]
    surplus, missing = np.where(has_it, margins, margins[::-1])
    surplus_tag, missing_tag = np.where(has_it, positions, positions[::-1])

    # A model seldom dares to predict a rare tag, so compare with the others that carry that tag.
    known = np.isfinite(surplus)
    typical = _medians(surplus[known], surplus_tag[known], int(surplus_tag.max()) + 1)
    carriers = np.bincount(surplus_tag[known], minlength=len(typical)).astype("float32")
    allowance = np.maximum(-typical, 0) * (carriers - 1) / (carriers + 1)  # None for a lone one.
    surplus = surplus + allowance[surplus_tag]

    # A correction is less plausible if few examples have the number of tags that it would leave.
    count = record.values("num_tags", epoch)
    frequency = np.bincount(count[count >= 0], minlength=int(count.max()) + 2) + 1
    log_frequency = np.log(frequency, dtype="float32")
    surplus += (log_frequency[count] - log_frequency[count - 1]).clip(-_COUNT_SAY, _COUNT_SAY)
    missing += (log_frequency[count] - log_frequency[count + 1]).clip(-_COUNT_SAY, _COUNT_SAY)

    is_surplus = surplus < missing
    given, position = is_surplus.astype("int16"), np.where(is_surplus, surplus_tag, missing_tag)
    return Evidence(np.minimum(surplus, missing), given, 1 - given, position)


def read_regression(record: Record, epoch: int) -> Evidence:
    """Errors are taken to follow Laplace's law, whose log density is -error / scale."""
    target, prediction, position = (
        record.values(name, epoch) for name in ("target", "prediction", "position")
    )
    error, num_outputs = np.abs(target - prediction), int(position.max()) + 1
    seen = np.isfinite(error)
    target_seen, output = target[seen], position[seen].astype(int)
    centre = _medians(target_seen, output, num_outputs)[output]
    deviations = np.bincount(output, np.abs(target_seen - centre), num_outputs)
    spread = deviations / np.maximum(np.bincount(output, minlength=num_outputs), 1)
    scale = _medians(error[seen], output, num_outputs) / np.log(2)
    scale = np.maximum(scale, _SMALLEST_ERROR_SCALE * spread + 1e-30).astype("float32")
    return Evidence(-error / scale[position], target, prediction, position)


def _medians(values: np.ndarray, groups: np.ndarray, num_groups: int) -> np.ndarray:
    """The median of each group; 0 for an empty one."""
    medians = pd.Series(values).groupby(groups).median()
    return medians.reindex(range(num_groups), fill_value=0).to_numpy("float32")


READERS = {
    tasks.Classes.name: read_classes,
    tasks.Sequences.name: read_sequences,
    tasks.MultiLabel.name: read_tags,
    tasks.Regression.name: read_regression,
}
