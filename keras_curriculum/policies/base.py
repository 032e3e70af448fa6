"""What a policy is given, and what it returns."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from keras_curriculum.aliases import Fields, Tensor
from keras_curriculum.errors import check_share
from keras_curriculum.policies.drawing import draw
from keras_curriculum.record.record import Record
from keras_curriculum.record.scores import RunningScore


class Targets(NamedTuple):
    """Soft targets that name only a few classes for each row, for models with very many.

    Attributes:
        classes: Class numbers, shaped (rows, any number).
        shares: The probability of each. What is missing to 1 is spread over all the classes.

    Example:
        >>> targets = Targets(np.array([[7, 2]]), np.array([[0.8, 0.2]]))
    """

    classes: np.ndarray
    shares: np.ndarray


@dataclass
class Plan:
    """One epoch's training.

    Attributes:
        rows: `context.size` row numbers, in the order in which to train on them.
        weights: A sample weight for each entry of `rows`. The policy must set `weighted = True`.
        rescore: Rows to score by inference after the epoch, unless it trained on them.
        logs: Scalars for `fit`'s logs and TensorBoard, with the same keys in every epoch.
        is_still_opening: Whether a schedule has yet to open some of the data.
        targets: For each entry of `rows`, the probability of each class, to train on in place of
            its label; or `Targets`. They are ignored unless the model has one class per example
            and a cross-entropy of Keras's. The record keeps the given label's loss.
        smoothing: Targets by label: a square table whose row c is the target for the label c.
        values: For the step rule; they are filled in from `StepRule.values`.

    Example:
        >>> plan = Plan(np.array([2, 0, 2]), logs={"pool": 2})
    """

    rows: np.ndarray
    weights: np.ndarray | None = None
    rescore: np.ndarray | None = None
    logs: dict[str, float] = field(default_factory=dict)
    is_still_opening: bool = False
    values: dict[str, np.ndarray] = field(default_factory=dict)
    smoothing: np.ndarray | None = None
    targets: np.ndarray | Targets | None = None


@dataclass
class Context:
    """All that a policy may use to plan an epoch.

    Attributes:
        dynamics: The record so far.
        epoch: The epoch to plan, as `fit` counts it.
        epochs: `fit`'s `epochs`.
        batch_size: The rows of a plan that one step takes.
        size: The rows that a plan must have; by default the number of examples.
        may_stop_early: Whether `epochs` may be only a ceiling.
        takes_targets: Whether the model and its loss will train on a plan's `targets`.

    Example:
        ```python
        plan = policy.plan(kc.policies.Context(dynamics, epoch=3, epochs=10))
        ```
    """

    dynamics: Record
    epoch: int = 0
    epochs: int = 1
    batch_size: int = 32
    size: int = 0
    seed: int = 0
    read_labels: Callable[[], np.ndarray | None] | None = None
    cache: dict[Hashable, Any] = field(default_factory=dict)
    may_stop_early: bool = True
    takes_targets: bool = True

    def __post_init__(self) -> None:
        self.size = self.size or self.num_examples

    @property
    def num_examples(self) -> int:
        return self.dynamics.num_examples

    @property
    def steps(self) -> int:
        return math.ceil(self.size / self.batch_size)

    @cached_property
    def rng(self) -> np.random.Generator:
        """Derived from the seed and the epoch, so that a resumed run draws the same."""
        return np.random.default_rng([self.seed, self.dynamics.num_epochs])

    @cached_property
    def labels(self) -> np.ndarray | None:
        """Each example's class, or None if the task has no classes."""
        if self.dynamics.labels.min() >= 0:
            return self.dynamics.labels
        return self.read_labels() if self.read_labels else None

    def progress(self, step: int = 0) -> float:
        """The share of all training steps that come before this epoch's `step`.

        It never runs backwards: a second `fit` goes on from where the first one ended.
        """
        reached = self.dynamics.epochs[-1].progress if self.dynamics.epochs else None
        if reached is None or reached <= self.epoch / self.epochs + 1e-9:
            return (self.epoch + step / self.steps) / self.epochs
        return reached + (1 - reached) * step / self.steps / (self.epochs - self.epoch)

    def difficulty(self, score: str) -> np.ndarray:
        """A recorded score by row; higher is harder."""
        return self.dynamics.running(RunningScore, score).difficulty()

    def align(self, values: Any, name: str) -> np.ndarray:
        """The user's per-example values by row, joined by id where they carry ids."""
        return self.once((name, id(values)), lambda: self.dynamics.run.identity.align(values, name))

    def once(self, key: Hashable, compute: Callable[[], Any]) -> Any:
        """Keeps a result that is the same in every epoch."""
        if key not in self.cache:
            self.cache[key] = compute()
        return self.cache[key]


class StepRule:
    """Chooses inside the training step, among candidates that were scored by the present weights.

    The plan then holds the candidates, `batch_size / keep` for each step. They are scored in
    inference mode, and the record holds those scores.

    Attributes:
        keep: The share of the candidates to train on.

    Example:
        >>> class HighestLosses(StepRule):
        ...     keep = 0.5
        ...
        ...     def priority(self, loss, values):
        ...         return loss
        >>> class Greedy(Shuffle):
        ...     step_rule = HighestLosses()
    """

    keep: float = 1.0

    def values(self, context: Context) -> dict[str, np.ndarray]:
        """Named numbers for `priority`, one for each example."""
        return {}

    def priority(self, loss: Tensor, values: Fields) -> Tensor:
        """One number per candidate, from operators and `keras.ops`. The highest are trained on."""
        raise NotImplementedError(
            f"{type(self).__name__} must define `priority(self, loss, values)`."
        )


class Policy:
    """Plans each epoch. Keep no state: use `context.rng` and the record, and resuming works.

    Attributes:
        weighted: Whether its plans have weights.
        step_rule: A `StepRule`, if it also chooses inside the step.

    Example:
        >>> class Backwards(Policy):
        ...     def plan(self, context):
        ...         return Plan(np.arange(context.size)[::-1])
    """

    weighted = False
    step_rule: StepRule | None = None

    @property
    def selects(self) -> bool:
        """Whether it trains on anything else than `fit` would, so that `data_share` is logged."""
        return type(self).plan is not Shuffle.plan or self.step_rule is not None

    def get_config(self) -> dict[str, Any]:
        """Its settings, by which `compare` knows a stored run. By default, its attributes."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def check(self, context: Context) -> None:
        """Raises if the policy does not fit the data. Runs when the `Curriculum` is made."""

    def plan(self, context: Context) -> Plan:
        raise NotImplementedError(f"{type(self).__name__} must define `plan(self, context)`.")


class Shuffle(Policy):
    """A fresh permutation in each epoch: what `fit` does by itself.

    Example:
        >>> policy = Shuffle()  # The same as `policy="shuffle"`.
    """

    def plan(self, context: Context) -> Plan:
        return Plan(draw(np.arange(context.num_examples), context.size, context.rng))


def checked_plan(policy: Policy, context: Context) -> Plan:
    """Asks the policy for its plan, and refuses one that cannot be followed exactly."""
    plan: Any = policy.plan(context)
    plan = plan if isinstance(plan, Plan) else Plan(plan)
    name = f"`{type(policy).__name__}.plan`"

    def checked_rows(values: Any) -> np.ndarray:
        rows = np.asarray(values)
        if rows.ndim != 1 or rows.dtype.kind not in "iu":
            raise ValueError(
                f"{name} must give row numbers as a flat integer array. "
                f"Received: shape {rows.shape}, dtype {rows.dtype}"
            )
        if len(rows) and not 0 <= rows.min() <= rows.max() < context.num_examples:
            raise ValueError(
                f"{name} must give rows from 0 to {context.num_examples - 1}. "
                f"Received: rows from {rows.min()} to {rows.max()}"
            )
        return rows.astype("int64", copy=False)

    rows = checked_rows(plan.rows)
    if len(rows) != context.size:
        raise ValueError(
            f"{name} must give `context.size` = {context.size} rows, as every epoch has the same "
            "steps; `policies.draw(pool, context.size, context.rng)` fills an epoch from a pool. "
            f"Received: {len(rows)} rows"
        )
    weights = None if plan.weights is None else np.asarray(plan.weights, "float32")
    if weights is not None and not policy.weighted:
        raise ValueError(f"{name} gave weights, so its class must set `weighted = True`.")
    if weights is not None and (weights.shape != rows.shape or not np.isfinite(weights).all()):
        raise ValueError(
            f"{name} must give one finite weight for each of its {len(rows)} rows. "
            f"Received: shape {weights.shape}, {np.sum(~np.isfinite(weights))} not finite"
        )
    rescore = None if plan.rescore is None else checked_rows(plan.rescore)
    if weights is None and policy.weighted:
        weights = np.ones(len(rows), "float32")
    values = {}
    if (rule := policy.step_rule) is not None:
        check_share("keep", rule.keep)
        values = {n: np.asarray(a, "float32")[rows] for n, a in rule.values(context).items()}
    targets = plan.targets
    if plan.smoothing is not None and context.labels is not None:
        targets = np.asarray(plan.smoothing, "float32").take(context.labels[rows], 0, mode="clip")
    if targets is not None and rule is not None:
        raise ValueError(f"{name} gave targets, which a policy with a step rule cannot have.")
    targets = None if targets is None else _checked_targets(targets, len(rows), name)
    return replace(
        plan, rows=rows, weights=weights, rescore=rescore, values=values, targets=targets
    )


def _checked_targets(targets: Any, size: int, name: str) -> Targets:
    names_classes = isinstance(targets, Targets)
    shares = np.asarray(targets.shares if names_classes else targets, "float32")
    if shares.ndim == 2 and len(shares) == size and shares.min() >= 0:
        classes = targets.classes if names_classes else np.arange(shares.shape[-1])
        totals = shares.sum(axis=1)
        if totals.max() < 1.001 and (names_classes or totals.min() > 0.999) and classes.min() >= 0:
            return Targets(np.broadcast_to(classes, shares.shape), shares)
    raise ValueError(
        f"{name} must give `targets` or `smoothing` as rows of probabilities, each with the sum 1. "
        f"Received, for its {size} rows: {shares}"
    )
