"""`Auto`: train on the labels that can be trusted, and most on those not yet learned."""

import numpy as np

from keras_curriculum.policies.base import Context, Plan, Policy
from keras_curriculum.policies.drawing import draw, draw_at_rates
from keras_curriculum.trust.trust import Reading, Trust

_MAX_CONTRADICTED = 0.6  # A weaker model cannot tell wrong labels from its own errors.
_DECISIVE_SHARPNESS = 2.0
_LATEST_START = 1 / 3
_EPOCHS_TO_FULL_TRUST = 8
_BASE_RATE, _MAX_RATE, _BASE_ERROR = 0.25, 4.0, 0.03


class Auto(Policy):
    """Leaves out what `label_issues()` flags once labels prove noisy, and draws the rest by need.

    It logs `estimated_noise` and `left_out`, as shares of the examples. On a task without one
    class per example it judges no labels, and only draws by need. docs/auto.md explains it.

    Args:
        leave_out: Whether to leave doubted labels out.
        focus: Whether to draw examples more often while they are not learned.
    """

    weighted = True

    def __init__(self, *, leave_out: bool = True, focus: bool = True) -> None:
        self.leave_out, self.focus = leave_out, focus

    def plan(self, context: Context) -> Plan:
        dynamics, size = context.dynamics, context.num_examples
        doubted = left_out = np.zeros(size, bool)
        noise, focus = 0.0, self.focus and dynamics.num_epochs > 0
        if dynamics.is_classifier and (trust := dynamics.running(Trust)).readings:
            suspicion = trust.suspicion()
            doubted, noise = trust.suspects(suspicion), trust.noise
            may_leave_out = self.leave_out and trust.can_judge
            if may_leave_out and (share := _share_to_leave_out(trust.readings, context)):
                left_out = doubted if share == 1 else trust.suspects(suspicion, share)
            elif trust.readings[-1].shows_noise:
                focus = False  # High losses may be wrong labels, and no verdict is in yet.
        logs = {"estimated_noise": noise, "left_out": float(left_out.mean())}
        if not focus and not left_out.any():
            return Plan(draw(np.arange(size), context.size, context.rng), logs=logs)
        need = _need(context, ~left_out) if focus else np.ones(size, "float32")
        need = np.where(doubted, np.minimum(need, 1), need)
        rates = need * _filling_in(dynamics.labels, ~left_out) if left_out.any() else need
        rows = draw_at_rates(rates, context.size, context.rng)
        # Full importance weights would cancel the focus; these keep half of it.
        weights = 1 / np.sqrt(need[rows])
        return Plan(rows, weights / weights.mean(), np.flatnonzero(left_out), logs)


def _share_to_leave_out(readings: list[Reading], context: Context) -> float:
    """A weak model's verdict improves with time, so it waits, but not into memorization."""
    plain = [reading for reading in readings if not reading.left_out]
    latest, epochs = plain[-1], context.dynamics.num_epochs
    is_decisive = latest.sharpness > _DECISIVE_SHARPNESS
    is_fading = latest.weight < max(reading.weight for reading in plain) / 2
    if len(plain) == len(readings):
        is_proven = epochs >= 2 and latest.contradicted <= _MAX_CONTRADICTED and latest.shows_noise
        if not is_proven or not (is_decisive or is_fading or context.progress() >= _LATEST_START):
            return 0
    if is_decisive or is_fading or epochs >= _EPOCHS_TO_FULL_TRUST:
        return 1
    # A short run has little time to memorize, and loses more by hard examples that are left out.
    return latest.noise / latest.contradicted


def _need(context: Context, kept: np.ndarray) -> np.ndarray:
    """How often to draw each example, relative to shuffling, from an error between 0 and 1."""
    loss = context.difficulty("last_loss")
    finite = np.isfinite(loss)
    if context.dynamics.is_classifier:
        error = -np.expm1(-np.maximum(loss, 0))
    else:  # Such a loss has no natural scale, so the typical one sets it.
        excess = loss - loss.min(where=finite, initial=0)
        with np.errstate(invalid="ignore"):
            error = excess / (excess + (np.median(excess[finite]) if finite.any() else 1))
    # An example that was never seen needs training. One whose loss is no number does not.
    error = _BASE_ERROR + np.where(np.isnan(loss), 1, np.where(finite, np.nan_to_num(error), 0))
    return np.minimum(_BASE_RATE + (1 - _BASE_RATE) * error / error.mean(where=kept), _MAX_RATE)


def _filling_in(labels: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Rates at which the kept examples of each class make up for those left out."""
    classes = labels.astype("int32") + 1
    rates = np.bincount(classes) / np.maximum(np.bincount(classes, kept), 1)
    return kept * np.minimum(rates, _MAX_RATE).astype("float32")[classes]
