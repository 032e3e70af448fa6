"""What one epoch says about the tags of a sequence."""

import numpy as np

from keras_curriculum.tasks.evidence import Evidence, Recorded


def read_sequences(record: Recorded, epoch: int) -> Evidence:
    margin, given, rival, position, length = (
        record.values(name, epoch) for name in ("margin", "given", "rival", "position", "length")
    )
    # Twice as many positions have twice the chance that one looks bad by accident.
    length = np.maximum(length, 1)
    allowance = np.log(length / np.median(length[position >= 0]), dtype="float32")
    return Evidence(-(margin + allowance), given, rival, {"position": position})
