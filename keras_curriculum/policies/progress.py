"""How far a schedule has come, when `fit`'s `epochs` may be only a ceiling."""

import numpy as np

from keras_curriculum.policies.base import Context
from keras_curriculum.record.record import Record


def schedule_progress(context: Context, step: int, length: float | None) -> float:
    """From 0 to 1, at this step of the epoch that is being planned.

    With a `length` in epochs, it counts the epochs trained so far. Without one it spans `fit`'s
    epochs, but jumps to its end once validation stops improving, since an early stop may follow.
    """
    if length is not None:
        return min(1.0, (context.dynamics.num_epochs + step / context.steps) / length)
    if context.may_stop_early and context.dynamics.running(_Stall).has_happened:
        return 1.0
    return context.progress(step)


class _Stall:
    """Whether validation has ever stopped improving.

    `val_loss` must fall in every epoch. Other metrics move in steps, and may be better higher or
    lower, so they stall only by setting no new extreme twice in a row.
    """

    def __init__(self, record: Record) -> None:
        self.has_happened = False
        self._values: dict[str, list[float]] = {}

    def add(self, record: Record, epoch: int) -> None:
        for name, value in record.epochs[epoch].logs.items():
            if name.startswith("val_") and np.isfinite(value):
                self._values.setdefault(name, []).append(value)
                self.has_happened |= _has_stalled(name, self._values[name])


def _has_stalled(name: str, values: list[float]) -> bool:
    if name == "val_loss":
        return len(values) > 1 and values[-1] >= min(values[:-1])
    earlier, latest = values[:-2], values[-2:]
    return bool(earlier) and all(min(earlier) <= value <= max(earlier) for value in latest)
