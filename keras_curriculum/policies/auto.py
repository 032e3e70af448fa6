"""`Auto`: train on the labels that can be trusted, and most on those not yet learned."""

import numpy as np

from keras_curriculum.dynamics.trust import Reading, Trust
from keras_curriculum.policies.base import Context, Plan, Policy
from keras_curriculum.policies.drawing import draw, draw_at_rates

_NOISY, _PLAINLY_NOISY = 0.75, 1.5  # Levels of `Reading.sign_of_noise`.
_LATEST_START = 1 / 3
_BASE_RATE, _MAX_RATE, _BASE_NEED = 0.25, 4.0, 0.03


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
        contradicted = left_out = np.zeros(size, bool)
        noise, focus = 0.0, self.focus and dynamics.num_epochs > 0
        if dynamics.is_classifier and (trust := dynamics.running(Trust)).readings:
            suspicion, noise = trust.suspicion(), trust.noise
            contradicted = suspicion > 0
            if self.leave_out and _is_time_to_leave_out(trust.readings, context):
                left_out = trust.verdicts(suspicion)
            elif trust.readings[-1].sure_share > 1 / 3:
                focus = False  # High losses may be wrong labels, and no verdict is in yet.
        logs = {"estimated_noise": noise, "left_out": float(left_out.mean())}
        if not focus and not left_out.any():
            return Plan(draw(np.arange(size), context.size, context.rng), logs=logs)
        need = self._need(context, contradicted, left_out) if focus else np.ones(size, "float32")
        rates = need * self._class_shares_kept(dynamics.labels, left_out, context)
        rows = draw_at_rates(rates, context.size, context.rng)
        # Full importance weights would undo the focus, and none would distort the loss too much.
        weights = 1 / np.sqrt(need[rows])
        return Plan(rows, weights / weights.mean(), np.flatnonzero(left_out), logs)

    def _need(self, context: Context, contradicted: np.ndarray, left_out: np.ndarray) -> np.ndarray:
        """How often to draw each example, relative to shuffling."""
        loss = context.difficulty("last_loss")
        finite = np.isfinite(loss)
        if context.dynamics.is_classifier:
            error = -np.expm1(-np.maximum(loss, 0))
        else:  # A loss has no natural scale here, so the typical one sets it.
            excess = loss - min(0, loss.min(where=finite, initial=0))
            with np.errstate(invalid="ignore"):
                error = excess / (excess + (np.median(excess[finite]) if finite.any() else 1))
        error = _BASE_NEED + np.nan_to_num(error, nan=0)
        need = _BASE_RATE + (1 - _BASE_RATE) * error / error.mean(where=~left_out)
        return np.minimum(need, self.cap(contradicted))

    def cap(self, contradicted):
        return np.where(contradicted, np.float32(self.ccap), np.float32(_MAX_RATE))
    ccap=1

    def _class_shares_kept(self, labels, left_out, context):
        if not left_out.any():
            return 1.0
        classes = labels.astype("int32") + 1
        kept = np.bincount(classes, ~left_out)
        return ~left_out * np.minimum(np.bincount(classes) / np.maximum(kept, 1), _MAX_RATE)[classes]


def _is_time_to_leave_out(readings: list[Reading], context: Context) -> bool:
    """A weak model's verdict improves with time, so it waits, but not into memorization."""
    if any(epoch.logs.get("left_out") for epoch in context.dynamics.epochs):
        return True
    if len(readings) < 2:
        return False
    latest = readings[-1]
    is_fading = latest.weight < max(reading.weight for reading in readings) / 2
    is_due = is_fading or context.progress() >= _LATEST_START
    return latest.sign_of_noise > (_NOISY if is_due else _PLAINLY_NOISY)
