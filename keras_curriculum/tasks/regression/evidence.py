"""What one epoch says about a target."""

import numpy as np

from keras_curriculum.tasks.evidence import Evidence, Recorded, sample_rows

# Errors below this share of the targets' spread are no evidence, however exact the other fits are.
_SMALLEST_SCALE = 0.02
_SAMPLE_SIZE = 50_000
_BAND_SIZE, _MOST_BANDS = 200, 8
# A wrong target does not grow with the prediction, so only a band far above the others is spared.
_BAND_SLACK = 1.5


def read_regression(record: Recorded, epoch: int) -> Evidence:
    """The suspicion is the error, in typical errors of its output at such a prediction."""
    target, prediction, position = (
        record.values(name, epoch) for name in ("target", "prediction", "position")
    )
    error = target - prediction
    suspicion = np.full(len(error), np.nan, "float32")
    is_seen = np.isfinite(error)
    for output in range(int(position.max()) + 1):
        if len(rows := np.flatnonzero(is_seen & (position == output))):
            some = rows[sample_rows(len(rows), _SAMPLE_SIZE)]
            levels, centres, scales = _typical_errors(prediction[some], error[some])
            spread = np.abs(target[some] - np.median(target[some]))
            least = _SMALLEST_SCALE * (np.median(spread) or spread.mean()) + 1e-30
            scales = np.maximum(scales / _BAND_SLACK, np.median(scales))
            centre, scale = (np.interp(prediction[rows], levels, v) for v in (centres, scales))
            suspicion[rows] = np.abs(error[rows] - centre) / np.maximum(scale, least)
    return Evidence(suspicion, target, prediction, {"position": position})


def _typical_errors(prediction: np.ndarray, error: np.ndarray) -> np.ndarray:
    """For bands of predictions: their middle, and the centre and the scale of their errors.

    Errors often grow with the target, and under a quantile loss they lie to one side. The largest
    of several outputs' errors avoids the centre, so that is read from the quartiles.
    """
    num_bands = np.clip(len(error) // _BAND_SIZE, 1, _MOST_BANDS)
    typical = []
    for band in np.array_split(np.argsort(prediction), num_bands):
        centre = np.quantile(error[band], [0.25, 0.75]).mean()
        centre *= len(band) / (len(band) + 2)  # A few errors must not explain themselves away.
        typical.append(
            (prediction[band[len(band) // 2]], centre, np.median(abs(error[band] - centre)))
        )
    return np.transpose(typical)


def is_too_high(case: Evidence) -> np.ndarray:
    assert case.given is not None and case.suggested is not None
    return case.given > case.suggested
