"""`Auto`: shuffle until the model memorizes wrong labels, then weight each label by trust."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from keras_curriculum.policies.base import Context, Plan, Policy, Targets
from keras_curriculum.policies.drawing import draw, draw_at_rates
from keras_curriculum.record.record import Record
from keras_curriculum.trust.hidden_class import HiddenClass
from keras_curriculum.trust.model import Trust, has_verdicts
from keras_curriculum.trust.onset import Onset
from keras_curriculum.trust.teaching import WIDTH, Reviewed, Teaching

Stage = Callable[[Context, Plan], None]

_FIRST_VERDICT = 2  # The first epoch begins untrained, so it takes two to know anything.
_SMOOTHED_EPOCHS = 2
_FOCUS_ENDS = 8
_MAX_ERRORS_TO_FOCUS = 0.2  # Relative to the errors of guessing.
_BASE_RATE, _MAX_RATE = 0.25, 4.0
_WARINESS = 0.5  # In log odds: to learn a wrong label costs more than to miss a right one.
_CERTAINTY = 0.4  # 1 leaves out as many labels as are wrong, and 0 as many as are contradicted.
_REVIEW_WEIGHT, _MOST_WEIGHT = 6, 30


class Auto(Policy):
    """Weights each label by the probability that it is right, once wrong ones are being memorized.

    While the labels look clean, it draws the examples that are not yet learned more often. It
    logs `estimated_noise` and `left_out`, as shares of the examples. With `Curriculum`'s
    `decisions`, it trains the other rows on what the review implies. docs/auto.md explains it.

    Args:
        leave_out: Whether to act on suspect labels, by their weights or their targets.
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
        """A shuffled epoch, which each stage in turn may change."""
        rows = draw(np.arange(context.num_examples), context.size, context.rng)
        plan = Plan(rows, logs={"estimated_noise": np.nan, "left_out": 0.0})
        if context.dynamics.run.decisions is not None:
            # With equal seeds the spot check's rows would come first, and meet an untrained model.
            context.rng.shuffle(plan.rows)
            plan.logs["retargeted"] = 0.0
        for stage in self._stages(context):
            stage(context, plan)
        return plan

    def _stages(self, context: Context) -> list[Stage]:
        record = context.dynamics
        if record.num_epochs and not has_verdicts(record):
            return []
        waiting: list[Stage] = []
        if self.leave_out and context.takes_targets:
            teaching = record.running(Teaching)
            if teaching.classes is not None:
                return [_teach]
            # The corrections get at least the later half of the run.
            if teaching.is_waiting and 2 * (context.epoch + 1) <= context.epochs:
                waiting = [_undo_corrections]
        if record.num_epochs == 0:
            return [_hold_out_first_witnesses, *waiting] if self.leave_out else []
        if record.num_epochs < _FIRST_VERDICT or waiting:
            return waiting
        onset = record.running(Onset)  # It comes first, as it takes trust through each epoch.
        if not record.running(Trust).shows_noise:
            return [_log_noise, *[_focus] * self.focus]
        acting = [_hold_out_flagged_witnesses] if onset.epoch is None else [_leave_out, _smooth]
        return [_log_noise, *acting * self.leave_out]


def _undo_corrections(context: Context, plan: Plan) -> None:
    """For the first epochs, so that the reviewed rows can speak for the others."""
    if context.labels is not None:
        labels = context.labels.clip(0).astype("int32")
        rows, originals = context.dynamics.running(Teaching).reviewed.corrections
        labels[rows] = originals
        # As wide as the later targets, or the step would be compiled once more.
        shares = np.broadcast_to(np.eye(WIDTH, dtype="float32")[0], (context.size, WIDTH))
        plan.targets = Targets(np.tile(labels.take(plan.rows)[:, None], WIDTH), shares)


def _teach(context: Context, plan: Plan) -> None:
    """Trains each row on its likely true classes. Sure rows weigh more, and reviewed ones most."""
    teaching = context.dynamics.running(Teaching)
    classes, shares, reviewed = teaching.classes, teaching.shares, teaching.reviewed.rows
    assert classes is not None and shares is not None
    weights, noise = np.square(shares.max(axis=1)), 1 - float(shares[:, 0].mean())
    record = context.dynamics
    if record.running(Onset).epoch is not None and record.running(Trust).shows_noise:
        # The run goes on learning about scattered mistakes, which the review cannot single out.
        weights *= _weights_by_trust(record)
        plan.logs["left_out"] = float(np.mean(weights == 0))
    # Where the other labels are mostly right, the reviewed ones are mostly just hard.
    extra = _REVIEW_WEIGHT * noise**2 * len(weights) / len(reviewed)
    weights[reviewed] = min(1 + extra, _MOST_WEIGHT)
    _weigh(plan, weights)
    plan.targets = Targets(classes.take(plan.rows, axis=0), shares.take(plan.rows, axis=0))
    plan.logs["estimated_noise"] = noise
    plan.logs["retargeted"] = float(np.mean(shares[:, 0] < 0.5))


def _log_noise(context: Context, plan: Plan) -> None:
    plan.logs["estimated_noise"] = context.dynamics.running(Trust).noise


def _weigh(plan: Plan, weights: np.ndarray) -> None:
    """At a mean of 1, the loss keeps its balance with the regularizers and the learning rate."""
    plan.weights = weights.take(plan.rows) / max(float(weights.mean()), 1e-3)


def _witnesses(size: int, most: int, seed: int) -> np.ndarray:
    """5 √size are enough to measure, and too few to be missed."""
    return np.random.default_rng(seed).choice(size, min(most, int(5 * size**0.5)), replace=False)


def _hold_out_first_witnesses(context: Context, plan: Plan) -> None:
    weights = np.ones(size := context.num_examples, "float32")
    weights[_witnesses(size, size // 10, context.seed)] = 0
    _weigh(plan, weights)


def _hold_out_flagged_witnesses(context: Context, plan: Plan) -> None:
    """The other flagged examples make up for them, so that a late lesson is slowed less."""
    watched = context.dynamics.running(Onset).watched
    held_out = watched[_witnesses(len(watched), len(watched) // 3, context.seed)]
    weights = np.ones(context.num_examples, "float32")
    weights[watched] = len(watched) / max(len(watched) - len(held_out), 1)
    weights[held_out] = 0
    _weigh(plan, weights)


def _leave_out(context: Context, plan: Plan) -> None:
    weights = _weights_by_trust(context.dynamics)
    _weigh(plan, weights)
    plan.logs["left_out"] = float(np.mean(weights == 0))


def _weights_by_trust(record: Record) -> np.ndarray:
    """A flagged label gets no weight, as even a small one lets it be memorized in the end.

    It still passes through the step, so it is scored and can win trust back.
    """
    trust, onset = record.running(Trust), record.running(Onset)
    score = np.nan_to_num(trust.score, nan=-np.inf)
    wariness = _WARINESS
    if onset.memorizes_at_once and (mistakes := onset.mistakes):
        # Such a model gains little from hard examples, and learns every wrong label that is kept.
        share = mistakes.share**_CERTAINTY * mistakes.contradicted ** (1 - _CERTAINTY)
        wariness = max(wariness, -np.nanquantile(trust.score[trust.sample], 1 - share))
    score += np.float32(wariness)
    score[Reviewed.of(record).rows] = -np.inf
    return np.where(score > 0, np.float32(0), expit(-score))


def _smooth(context: Context, plan: Plan) -> None:
    """Without its wrong labels a model grows sure at once, and a noisy `val_loss` would rise."""
    record = context.dynamics
    onset = record.running(Onset)
    if onset.mistakes is None or record.num_epochs >= (onset.epoch or 0) + _SMOOTHED_EPOCHS:
        return
    if context.labels is not None:
        labels = context.labels.take(plan.rows).clip(0)
        classes, shares = onset.mistakes.labels_by_class(1 + int(labels.max()))
        plan.targets = Targets(classes.take(labels, axis=0), shares.take(labels, axis=0))


def _focus(context: Context, plan: Plan) -> None:
    """Draws the examples by their last error.

    That speeds up learning, but memorizing too, and it would chase errors that are chance.
    """
    record = context.dynamics
    judge = record.running(Trust).judge
    if record.num_epochs >= _FOCUS_ENDS or record.running(Onset).memorizes_at_once:
        return
    if not isinstance(judge, HiddenClass):
        return
    error = -np.expm1(-np.maximum(context.difficulty("last_loss"), 0))
    known = ~np.isnan(error)
    if judge.mistakes.errors_over_guessing >= _MAX_ERRORS_TO_FOCUS or not error.any(where=known):
        return
    rates = np.minimum(_BASE_RATE + (1 - _BASE_RATE) * error / error.mean(where=known), _MAX_RATE)
    # A row with no loss, as it is unlabelled or not yet seen, is drawn as under shuffling.
    rates = np.where(known, rates / rates.mean(where=known), 1)
    plan.rows = draw_at_rates(rates, context.size, context.rng)
    # Full importance weights would cancel the focus; these keep half of it.
    weights = 1 / np.sqrt(rates.take(plan.rows))
    plan.weights = weights / weights.mean()
