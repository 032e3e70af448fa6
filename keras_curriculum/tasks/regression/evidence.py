"""What one epoch says about a target."""

import numpy as np

from keras_curriculum.tasks.evidence import Evidence, Recorded, medians

# Errors below this share of the targets' spread are no evidence, however exact the other fits are.
_SMALLEST_ERROR_SCALE = 0.02


def read_regression(record: Recorded, epoch: int) -> Evidence:
    """Errors are taken to follow Laplace's law, whose log density is -error / scale."""
    target, prediction, position = (
        record.values(name, epoch) for name in ("target", "prediction", "position")
    )
    error, num_outputs = np.abs(target - prediction), int(position.max()) + 1
    seen = np.isfinite(error)
    target_seen, output = target[seen], position[seen].astype(int)
    centre = medians(target_seen, output, num_outputs)[output]
    deviations = np.bincount(output, np.abs(target_seen - centre), num_outputs)
    spread = deviations / np.maximum(np.bincount(output, minlength=num_outputs), 1)
    scale = medians(error[seen], output, num_outputs) / np.log(2)
    scale = np.maximum(scale, _SMALLEST_ERROR_SCALE * spread + 1e-30).astype("float32")
    return Evidence(-error / scale[position], target, prediction, position)
