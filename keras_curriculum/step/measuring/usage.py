"""Which outputs a loss of the user's really uses. One that gets no gradient is not used.

The real predictions cannot tell, since their gradient also vanishes where they are exact or
clipped. So the loss is tried on made-up ones, with the real targets.
"""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from keras_curriculum.aliases import Tensor
from keras_curriculum.step import backends
from keras_curriculum.step.hooks.masks import mask_of, with_mask
from keras_curriculum.step.measuring.heads import Head

_UNSURE = 0.37  # A probability and a logit alike, and no round number that a target may have.


def used_outputs(
    model: keras.Model,
    total_loss: Callable[[Tensor], Tensor],
    head: Head,
    are_numbers: bool,
) -> Tensor:
    """A mask shaped like the head's predictions. `total_loss` takes others in their place."""
    y_true, y_pred = head.y_true, head.y_pred
    mask, trials = mask_of(y_pred), [ops.full_like(y_pred, _UNSURE)]
    if are_numbers:
        # A loss may forgive small errors, give up on large ones, or mind only one side.
        target = ops.reshape(ops.cast(y_true, y_pred.dtype), ops.shape(y_pred))
        size = 1 + ops.abs(target)
        trials = [target - size / 64, target + 2 * size]
    used: Any = False
    for trial in trials:
        slope = backends.current().gradient(
            model, lambda at: total_loss(with_mask(at, mask)), trial
        )
        used = ops.logical_or(used, ops.abs(slope) > 0)
    return used
