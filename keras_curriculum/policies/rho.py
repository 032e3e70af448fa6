"""Reducible holdout loss selection (Mindermann et al. 2022)."""

from typing import Any

import numpy as np

from keras_curriculum.errors import check_share
from keras_curriculum.policies.base import Context, Shuffle
from keras_curriculum.policies.by_loss import HardestPool


class _Irreducible:
    irreducible_loss: Any

    def check(self, context: Context) -> None:
        values = self.irreducible(context)
        if gaps := int(np.sum(~np.isfinite(values))):
            raise ValueError(
                f"`irreducible_loss` is NaN or infinite for {gaps} of {len(values)} examples. "
                "Fill those in, or compute it with `holdout_losses`."
            )

    def irreducible(self, context: Context) -> np.ndarray:
        return context.align(self.irreducible_loss, "irreducible_loss")


class RhoLoss(_Irreducible, Shuffle):
    """At every step, trains on the candidates with the highest loss minus irreducible loss.

    The plan holds the candidates, `batch_size / keep` for each step. The compiled step scores them
    under the current weights, in inference mode, and the record holds those scores.

    Args:
        irreducible_loss: One loss per example, from `holdout_losses`.
        keep: The share of the candidates to train on.
    """

    def __init__(self, irreducible_loss: Any, keep: float = 0.1) -> None:
        self.irreducible_loss = irreducible_loss
        self.keep = check_share("keep", keep)


class ApproximateRhoLoss(_Irreducible, HardestPool):
    """RHO-loss chosen once per epoch from recorded losses: cheaper, and not the paper's method.

    Args:
        irreducible_loss: One loss per example, from `holdout_losses`.
        keep: The share of the data in each epoch's pool.
    """

    def __init__(self, irreducible_loss: Any, keep: float = 0.5) -> None:
        self.irreducible_loss = irreducible_loss
        self.keep = check_share("keep", keep)

    def _score(self, context: Context) -> np.ndarray:
        return context.difficulty("last_loss") - self.irreducible(context)
