"""Blocks of rising difficulty, opened on a schedule or on mastery."""

import bisect
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_curriculum.errors import check_count, check_share
from keras_curriculum.metrics import higher_is_better
from keras_curriculum.policies.base import Context, Plan, Policy
from keras_curriculum.policies.drawing import draw, rank
from keras_curriculum.policies.pacing import check_length
from keras_curriculum.policies.progress import schedule_progress


class Stages(Policy):
    """Opens one block of examples after another (Bengio et al. 2009). Logs `stage`.

    Args:
        difficulty: One number per example, higher is harder.
        num_stages: Into how many equal blocks to cut it. With None, each distinct value is a
            stage that you assigned.
        opens_at: The training progress at which each stage after the first opens. By default the
            stages are evenly spaced.
        epochs: The length of that schedule, as in `pacing.Linear`.
        monitor: A key of `fit`'s logs. The next stage then opens after an epoch in which it
            reached `threshold`, instead of on a schedule.
        threshold: The value of `monitor` that shows mastery.
        mode: "max" if a higher `monitor` is better, "min" if a lower one is. By default its name
            tells.
        cumulative: Whether earlier stages stay open.
        balance_classes: Whether blocks that are cut keep the data's class proportions.

    Example:
        >>> policy = Stages([0.1, 0.7, 0.3], num_stages=2, monitor="val_accuracy", threshold=0.9)
    """

    def __init__(
        self,
        difficulty: Any,
        num_stages: int | None = 3,
        *,
        opens_at: Sequence[float] | None = None,
        epochs: float | None = None,
        monitor: str | None = None,
        threshold: float | None = None,
        mode: str | None = None,
        cumulative: bool = True,
        balance_classes: bool = True,
    ) -> None:
        if (monitor is None) != (threshold is None) or (monitor and opens_at is not None):
            raise ValueError(
                "Pass `monitor` and `threshold` together, or `opens_at`, or none of them. "
                f"Received: monitor={monitor!r}, threshold={threshold!r}, opens_at={opens_at!r}"
            )
        self.mode = monitor and ("max" if higher_is_better(monitor, mode) else "min")
        self.difficulty = difficulty
        self.num_stages = None if num_stages is None else check_count("num_stages", num_stages)
        self.opens_at = None if opens_at is None else [check_share("opens_at", t) for t in opens_at]
        self.epochs = check_length(epochs)
        self.monitor, self.threshold = monitor, threshold
        self.cumulative, self.balance_classes = cumulative, balance_classes

    def check(self, context: Context) -> None:
        context.align(self.difficulty, "difficulty")
        self._schedule(self.num_stages or len(self._blocks(context)[1]) - 1)

    def plan(self, context: Context) -> Plan:
        order, bounds = context.once((self, "blocks"), lambda: self._blocks(context))
        if self.monitor:
            stages = [min(self._count_mastered(context), len(bounds) - 2)] * context.steps
        else:
            schedule = self._schedule(len(bounds) - 1)
            progress = (schedule_progress(context, s, self.epochs) for s in range(context.steps))
            stages = [bisect.bisect(schedule, done + 1e-9) for done in progress]
        parts = []
        for stage, same in itertools.groupby(stages):
            # A block smaller than a batch borrows from its neighbours.
            end = min(len(order), max(bounds[stage + 1], context.batch_size))
            begin = 0 if self.cumulative else max(0, min(bounds[stage], end - context.batch_size))
            parts.append(draw(order[begin:end], len(list(same)) * context.batch_size, context.rng))
        rows, is_last_stage = np.concatenate(parts)[: context.size], stages[-1] == len(bounds) - 2
        return Plan(rows, logs={"stage": stages[-1]}, is_still_opening=not is_last_stage)

    def _blocks(self, context: Context) -> tuple[np.ndarray, np.ndarray]:
        """The rows from easiest to hardest, and where each block begins and ends."""
        difficulty = context.align(self.difficulty, "difficulty")
        rng = np.random.default_rng([context.seed, 0, 1])
        if self.num_stages is None:
            sizes = np.unique(difficulty, return_counts=True)[1]
            return rank(difficulty, rng), np.append(0, np.cumsum(sizes))
        order = rank(difficulty, rng, context.labels if self.balance_classes else None)
        return order, np.arange(self.num_stages + 1) * len(order) // self.num_stages

    def _schedule(self, num_stages: int) -> list[float]:
        if self.opens_at is None:
            return [stage / num_stages for stage in range(1, num_stages)]
        if len(self.opens_at) != num_stages - 1 or self.opens_at != sorted(self.opens_at):
            raise ValueError(
                f"`opens_at` must hold {num_stages - 1} rising values, one for each stage after "
                f"the first. Received: opens_at={self.opens_at}"
            )
        return self.opens_at

    def _count_mastered(self, context: Context) -> int:
        logs = context.dynamics.logs
        if self.monitor in logs:
            gap = logs[self.monitor] - self.threshold
            return int((gap >= 0 if self.mode == "max" else gap <= 0).sum())
        if "loss" in logs:
            raise ValueError(
                f"`monitor` must be logged from the first epoch on: one of {list(logs)}. "
                f"Received: monitor={self.monitor!r}"
            )
        return 0
