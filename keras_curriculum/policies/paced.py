"""Curricula that open a ranking bit by bit."""

from dataclasses import replace
from typing import Any

import numpy as np

from keras_curriculum.errors import check_choice, check_count, check_share
from keras_curriculum.policies.base import Context, Plan, Policy, Shuffle
from keras_curriculum.policies.drawing import draw_paced, pool_size, rank
from keras_curriculum.policies.pacing import Linear, Pacing
from keras_curriculum.policies.progress import schedule_progress
from keras_curriculum.record.scores import SCORES

_DEFAULT_PACING = Linear()


class _Pacing(Policy):
    def __init__(self, pacing: Pacing, order: str, balance_classes: bool) -> None:
        if not callable(pacing) or isinstance(pacing, type):
            raise ValueError(
                "`pacing` must be a function from progress to a share, such as "
                f"`pacing.Linear(start=0.2)`. Received: pacing={pacing!r}"
            )
        self.pacing = pacing
        self.order = check_choice("order", order, ("easy_first", "hard_first", "random"))
        self.balance_classes = balance_classes
        self._share(0.0)

    def _share(self, progress: float) -> float:
        return check_share("pacing(progress)", self.pacing(progress), allow_zero=True)

    def _rank(self, difficulty: np.ndarray, context: Context, rng: np.random.Generator) -> Any:
        return rank(
            np.zeros_like(difficulty) if self.order == "random" else difficulty,
            rng,
            context.labels if self.balance_classes else None,
            hard_first=self.order == "hard_first",
        )

    def _draw(self, order: np.ndarray, context: Context) -> Plan:
        length = getattr(self.pacing, "epochs", None)

        def size_at(step: int) -> int:
            share = self._share(schedule_progress(context, step, length))
            return pool_size(share, len(order), context.batch_size)

        rows = draw_paced(order, size_at, context.size, context.batch_size, context.rng)
        return Plan(rows, is_still_opening=size_at(context.steps - 1) < len(order))


class Paced(_Pacing):
    """Draws evenly from the open share of a fixed order (Wu et al. 2021).

    Args:
        difficulty: One number per example; higher is harder, and NaN is hardest. A pandas Series
            is joined by id.
        pacing: A function from training progress to the open share.
        order: "easy_first", "hard_first", or "random" as the control.
        balance_classes: Whether every pool keeps the data's class proportions.

    Example:
        ```python
        policy = kc.policies.Paced(difficulty, kc.pacing.Linear(start=0.3, epochs=10))
        ```
    """

    def __init__(
        self,
        difficulty: Any,
        pacing: Pacing = _DEFAULT_PACING,
        order: str = "easy_first",
        *,
        balance_classes: bool = True,
    ) -> None:
        super().__init__(pacing, order, balance_classes)
        self.difficulty = difficulty

    def check(self, context: Context) -> None:
        context.align(self.difficulty, "difficulty")

    def plan(self, context: Context) -> Plan:
        difficulty = context.align(self.difficulty, "difficulty")
        fixed_rng = np.random.default_rng([context.seed, 0, 1])
        order = context.once((self, "order"), lambda: self._rank(difficulty, context, fixed_rng))
        return self._draw(order, context)


class SelfPaced(_Pacing):
    """Like `Paced`, with the order taken afresh from a recorded score before each epoch.

    Rows left out are scored by inference after each epoch, so that they can return.

    Args:
        score: A column of `Dynamics.scores()`.
        pacing: As in `Paced`.
        order: As in `Paced`.
        warmup_epochs: Epochs on all the data before the first ranking.
        balance_classes: As in `Paced`.

    Example:
        >>> policy = SelfPaced("aum", warmup_epochs=2)
    """

    def __init__(
        self,
        score: str = "last_loss",
        pacing: Pacing = _DEFAULT_PACING,
        order: str = "easy_first",
        *,
        warmup_epochs: int = 1,
        balance_classes: bool = True,
    ) -> None:
        super().__init__(pacing, order, balance_classes)
        self.score = check_choice("score", score, SCORES)
        self.warmup_epochs = check_count("warmup_epochs", warmup_epochs)

    def plan(self, context: Context) -> Plan:
        if context.dynamics.num_epochs < self.warmup_epochs:
            plan = Shuffle().plan(context)
        else:
            order = self._rank(context.difficulty(self.score), context, context.rng)
            plan = self._draw(order, context)
        return replace(plan, rescore=np.arange(context.num_examples))
