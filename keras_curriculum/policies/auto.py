"""`Auto`: shuffle until the model memorizes wrong labels, then weight each label by trust."""

import numpy as np
from scipy.special import expit

from keras_curriculum.policies.base import Context, Plan, Policy
from keras_curriculum.policies.drawing import draw, draw_at_rates
from keras_curriculum.trust.model import Trust, has_verdicts
from keras_curriculum.trust.onset import Onset, first_witnesses

_FIRST_VERDICT = 2  # The first epoch begins untrained, so it takes two to know anything.
_SMOOTHED_EPOCHS = 2
_FOCUS_ENDS = 8
_MAX_ERRORS_TO_FOCUS = 0.2  # Relative to the errors of guessing.
_BASE_RATE, _MAX_RATE = 0.25, 4.0


class Auto(Policy):
    """Weights each label by the probability that it is right, once wrong ones are being memorized.

    While the labels look clean, it draws the examples that are not yet learned more often. It
    logs `estimated_noise` and `left_out`, as shares of the examples. docs/auto.md explains it.

    Args:
        leave_out: Whether to take the weight off doubted labels.
        focus: Whether a classifier on clean labels draws its hard examples more often.

    Example:
        ```python
        curriculum = kc.Curriculum((x, y), 128, kc.policies.Auto(focus=False))
        ```
    """

    weighted = True

    def __init__(self, *, leave_out: bool = True, focus: bool = True) -> None:
        self.leave_out, self.focus = leave_out, focus

    def plan(self, context: Context) -> Plan:
        record = context.dynamics
        logs = {"estimated_noise": 0.0, "left_out": 0.0}
        if record.num_epochs == 0 and self.leave_out:
            is_witness = first_witnesses(context.num_examples, context.seed)
            return _shuffled(context, (~is_witness).astype("float32"), logs)
        if record.num_epochs < _FIRST_VERDICT or not has_verdicts(record):
            return _shuffled(context, None, logs)

        onset = record.running(Onset, context.seed)
        trust = record.running(Trust)
        logs["estimated_noise"] = float(trust.verdicts.mean())
        if not trust.shows_noise:
            is_focused = self.focus and _may_focus(context, trust, onset)
            return _focused(context, logs) if is_focused else _shuffled(context, None, logs)
        if not self.leave_out:
            return _shuffled(context, None, logs)
        if onset.epoch is None:
            return _watching(context, onset, logs)
        logs["left_out"] = logs["estimated_noise"]
        plan = _shuffled(context, _weights(trust.log_odds), logs)
        # Without its wrong labels a model grows sure at once, and a noisy `val_loss` would rise.
        if record.num_epochs < onset.epoch + _SMOOTHED_EPOCHS:
            plan.smoothing = onset.mistakes
        return plan


def _watching(context: Context, onset: Onset, logs: dict[str, float]) -> Plan:
    """The other doubted examples make up for the witnesses, so a late lesson is slowed less."""
    weights = np.ones(context.num_examples, "float32")
    weights[onset.doubted] = len(onset.doubted) / max(len(onset.doubted) - len(onset.held_out), 1)
    weights[onset.held_out] = 0
    return _shuffled(context, weights, logs)


def _weights(log_odds: np.ndarray) -> np.ndarray:
    """A flagged label gets none, as even a small weight lets it be memorized in the end."""
    return np.where(log_odds < 0, np.float32(0), expit(np.nan_to_num(log_odds, nan=np.inf)))


def _shuffled(context: Context, weights: np.ndarray | None, logs: dict[str, float]) -> Plan:
    """A row at weight 0 still passes through the step, so it is scored and can win trust back."""
    rows = draw(np.arange(context.num_examples), context.size, context.rng)
    if weights is None:
        return Plan(rows, logs=logs)
    # At a mean of 1, the loss keeps its balance with the regularizers and the learning rate.
    return Plan(rows, weights.take(rows) / max(float(weights.mean()), 1e-3), logs=logs)


def _may_focus(context: Context, trust: Trust, onset: Onset) -> bool:
    """Focus speeds up learning, but memorizing too, and it would chase errors that are chance."""
    record = context.dynamics
    if not record.is_classifier or record.num_epochs >= _FOCUS_ENDS or not trust.can_judge:
        return False
    return (
        not onset.memorizes_at_once
        and trust.predictions().errors_over_guessing < _MAX_ERRORS_TO_FOCUS
    )


def _focused(context: Context, logs: dict[str, float]) -> Plan:
    """Draws the examples by their last error."""
    error = -np.expm1(-np.maximum(context.difficulty("last_loss"), 0))
    known = ~np.isnan(error)
    if not error.any(where=known):
        return _shuffled(context, None, logs)
    rates = np.minimum(_BASE_RATE + (1 - _BASE_RATE) * error / error.mean(where=known), _MAX_RATE)
    # A row with no loss, as it is unlabelled or not yet seen, is drawn as under shuffling.
    rates = np.where(known, rates / rates.mean(where=known), 1)
    rows = draw_at_rates(rates, context.size, context.rng)
    # Full importance weights would cancel the focus; these keep half of it.
    weights = 1 / np.sqrt(rates.take(rows))
    return Plan(rows, weights / weights.mean(), logs=logs)
