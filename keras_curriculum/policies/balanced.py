"""Drawing classes in chosen shares."""

from collections.abc import Mapping

import numpy as np

from keras_curriculum.policies.base import Context, Plan, Policy
from keras_curriculum.policies.drawing import draw_at_rates


class Balanced(Policy):
    """Draws all classes equally often, or in given shares. Examples without a label are left out.

    Like class weights, it tilts the predicted probabilities towards the rare classes.

    Args:
        shares: The share of the draws for each class number. They need not add up to 1.

    Example:
        >>> policy = Balanced({0: 0.7, 1: 0.3})
    """

    def __init__(self, shares: Mapping[int, float] | None = None) -> None:
        if shares is not None:
            shares = dict(shares if isinstance(shares, Mapping) else enumerate(shares))
            if not any(shares.values()) or not all(0 <= s < np.inf for s in shares.values()):
                raise ValueError(
                    f"`shares` must not be negative, nor all 0. Received: shares={shares}"
                )
        self.shares = shares

    def check(self, context: Context) -> None:
        if context.labels is not None:  # With several outputs, only the model can tell.
            self._rates(context)

    def plan(self, context: Context) -> Plan:
        rates = context.once((self, "rates"), lambda: self._rates(context))
        return Plan(draw_at_rates(rates, context.size, context.rng))

    def _rates(self, context: Context) -> np.ndarray:
        if context.labels is None:
            raise ValueError(
                "`Balanced` needs one class per example. If several outputs classify, choose one "
                "with `output=`."
            )
        classes, of_row, sizes = np.unique(context.labels, return_inverse=True, return_counts=True)
        present = classes[classes >= 0].tolist()
        shares = self.shares or dict.fromkeys(present, 1.0)
        if {c for c, share in shares.items() if share} - set(present) or set(present) - set(shares):
            raise ValueError(
                f"`shares` must name exactly the classes in the data, which are {present[:20]}. "
                f"Received: shares={shares}"
            )
        return (np.array([shares.get(c, 0) for c in classes.tolist()]) / sizes)[of_row]
