"""Reducible holdout loss selection (Mindermann et al. 2022)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_curriculum.aliases import Fields, Tensor
from keras_curriculum.errors import check_share
from keras_curriculum.policies.base import Context, Shuffle, StepRule
from keras_curriculum.policies.by_loss import HardestPool


def _irreducible(losses: Any, context: Context) -> np.ndarray:
    values = context.align(losses, "irreducible_loss")
    is_unknown = ~np.isfinite(values)
    if is_unknown.any() and context.labels is not None:
        is_unknown &= context.labels >= 0  # An example without a label has no loss.
    if is_unknown.any():
        raise ValueError(
            f"`irreducible_loss` is NaN or infinite for {is_unknown.sum()} of {len(values)} "
            "examples. Fill those in, or compute it with `holdout_losses`."
        )
    return values


@dataclass
class _HighestReducibleLoss(StepRule):
    irreducible_loss: Any
    keep: float

    def values(self, context: Context) -> dict[str, np.ndarray]:
        return {"irreducible": _irreducible(self.irreducible_loss, context)}

    def priority(self, loss: Tensor, values: Fields) -> Tensor:
        return loss - values["irreducible"]


class RhoLoss(Shuffle):
    """At every step, trains on the candidates with the highest loss minus irreducible loss.

    The plan holds the candidates, `batch_size / keep` for each step. The compiled step scores them
    under the current weights, in inference mode, and the record holds those scores.

    Args:
        irreducible_loss: One loss per example, from `holdout_losses`.
        keep: The share of the candidates to train on.

    Example:
        ```python
        policy = kc.policies.RhoLoss(kc.holdout_losses(build_model, (x, y)), keep=0.25)
        ```
    """

    def __init__(self, irreducible_loss: Any, keep: float = 0.1) -> None:
        self.irreducible_loss = irreducible_loss
        self.keep = check_share("keep", keep)

    @property
    def step_rule(self) -> StepRule:  # type: ignore[override]
        return _HighestReducibleLoss(self.irreducible_loss, self.keep)

    def check(self, context: Context) -> None:
        _irreducible(self.irreducible_loss, context)


class ApproximateRhoLoss(HardestPool):
    """RHO-loss chosen once per epoch from recorded losses: cheaper, and not the paper's method.

    Args:
        irreducible_loss: One loss per example, from `holdout_losses`.
        keep: The share of the data in each epoch's pool.

    Example:
        ```python
        policy = kc.policies.ApproximateRhoLoss(kc.load_scores("holdout.npz"))
        ```
    """

    def __init__(self, irreducible_loss: Any, keep: float = 0.5) -> None:
        self.irreducible_loss = irreducible_loss
        self.keep = check_share("keep", keep)

    def check(self, context: Context) -> None:
        _irreducible(self.irreducible_loss, context)

    def _score(self, context: Context) -> np.ndarray:
        return context.difficulty("last_loss") - _irreducible(self.irreducible_loss, context)
