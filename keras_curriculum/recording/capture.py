"""Sees the predictions inside a training step, by standing in for methods that the step calls."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

import keras

from keras_curriculum.errors import RecordingError
from keras_curriculum.recording.meter import Meter, masks_of, unpack


@contextlib.contextmanager
def replaced(model: keras.Model, **attributes: Any) -> Iterator[None]:
    """Sets attributes for the length of a block, and leaves no trace of them."""
    before = {name: (name in vars(model), getattr(model, name)) for name in attributes}
    try:
        for name, value in attributes.items():
            object.__setattr__(model, name, value)
        yield
    finally:
        for name, (was_own, value) in before.items():
            if was_own or isinstance(getattr(type(model), name, None), property):
                object.__setattr__(model, name, value)
            else:
                object.__delattr__(model, name)


class Capture:
    """The stand-ins exist only while a step is traced or run, so validation never meets them.

    Args:
        from_loss: Whether the predictions given to `compute_loss` can be used after the step. On
            JAX they belong to the gradient's own trace, and only their masks can.
    """

    def __init__(self, meter: Meter, *, from_loss: bool = True) -> None:
        self._meter, self._from_loss = meter, from_loss
        self._seen: dict[int, dict[str, Any]] = {}
        self._installed = contextlib.ExitStack()
        self._stand_ins = {n: self._watching(n) for n in ("compute_loss", "compute_metrics")}

    def _watching(self, name: str) -> Callable[..., Any]:
        original = getattr(self._meter.model, name)

        def watch(*args: Any, **kwargs: Any) -> Any:
            given = dict(zip(("x", "y", "y_pred"), args, strict=False)) | kwargs
            seen = self._seen.get(threading.get_ident())
            if seen is not None and name not in seen and given.get("y_pred") is not None:
                seen[name] = given.get("y"), given["y_pred"], masks_of(given["y_pred"])
            return original(*args, **kwargs)

        return watch

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Replicas are traced in threads that take turns; the last to finish cleans up."""
        if not self._seen:
            self._installed.enter_context(replaced(self._meter.model, **self._stand_ins))
        self._seen[threading.get_ident()] = {}
        try:
            yield
        finally:
            del self._seen[threading.get_ident()]
            if not self._seen:
                self._installed.close()

    def table(self, batch: Any) -> Any:
        """Measures the step that has just run on `batch`. Call it while still watching."""
        calls = self._seen[threading.get_ident()]
        in_loss, in_metrics = calls.get("compute_loss"), calls.get("compute_metrics")
        seen = (in_loss if self._from_loss else None) or in_metrics
        if seen is None:
            hooks = (
                "`compute_loss` or `compute_metrics`" if self._from_loss else "`compute_metrics`"
            )
            raise RecordingError(
                f"The model's `train_step` does not call {hooks}, so its predictions cannot be "
                "seen. Call it there, or keep your `fit` input and record with `LossRecorder`."
            )
        y, y_pred, _ = seen
        x, sent_y, _ = unpack(batch)
        # Labels that a custom step has blended or reordered must fail the check against the plan.
        if _shapes(y) == _shapes(sent_y) and type(y) is type(sent_y):
            sent_y = y
        return self._meter.table(x, y, y_pred, (in_loss or seen)[2], sent=(x, sent_y))


def _shapes(nest: Any) -> list[Any]:
    return [leaf if leaf is None else tuple(leaf.shape)[1:] for leaf in keras.tree.flatten(nest)]
