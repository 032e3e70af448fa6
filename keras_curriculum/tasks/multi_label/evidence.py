"""What one epoch says about an example's tags."""

import numpy as np

from keras_curriculum.tasks.evidence import Evidence, Recorded, medians

# The most log odds that a number of tags can give or take. It never outweighs a blatant mistake.
_COUNT_SAY = 3


def read_tags(record: Recorded, epoch: int) -> Evidence:
    """Weighs two suspicions, that a tag is surplus and that one is missing, and keeps the worse."""
    has_it = record.values("given", epoch) == 1
    margins = [record.values(name, epoch) for name in ("margin", "other_margin")]
    positions = [record.values(name, epoch) for name in ("position", "other_position")]
    surplus, missing = np.where(has_it, margins, margins[::-1])
    surplus_tag, missing_tag = np.where(has_it, positions, positions[::-1])

    # A model seldom dares to predict a rare tag, so compare with the others that carry that tag.
    known = np.isfinite(surplus)
    typical = medians(surplus[known], surplus_tag[known], int(surplus_tag.max()) + 1)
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
    return Evidence(-np.minimum(surplus, missing), given, 1 - given, {"position": position})
