"""Puts our train function on the model for one `fit`, and sees that it never outstays it."""

import itertools
import sys
from collections.abc import Callable
from typing import Any

import keras

from keras_curriculum.aliases import Batch
from keras_curriculum.step.backends.base import Backend


class TrainFunctionPatch:
    """`on_train_end` does not run after an exception. So the function also removes itself when an
    exception passes through it, and when it finds that a later `fit` is calling.

    Args:
        backend: Makes the recording function. None leaves the step as it is.
        owner: Whoever made it, for other callbacks of the same `fit` to find.
        after_execution: Is called with the result of every call, which runs one step or several.

    Attributes:
        listeners: Each is shown `fit`'s next batches, until it returns False.
    """

    def __init__(
        self,
        model: keras.Model,
        backend: Backend | None = None,
        owner: Any = None,
        after_execution: Callable[[Any], None] = lambda result: None,
        on_removal: Callable[[], None] = lambda: None,
    ) -> None:
        self._model, self.owner, self._on_removal = model, owner, on_removal
        self._backend = backend
        self.listeners: list[Callable[[Batch], bool]] = []
        if (earlier := getattr(model.train_function, "patch", None)) is not None:
            self.listeners = earlier.listeners if earlier._history is model.history else []
            earlier.remove()
        model.make_train_function()
        self._plain, self._history = model.train_function, model.history
        recording = backend.make_train_function() if backend else self._plain

        def train_function(*args: Any) -> Any:
            if model.history is not self._history:
                self.remove()
                return model.train_function(*args)
            # From a callback, or after an exception in one. Nothing else tells it from `fit`.
            if sys._getframe(1).f_code.co_name == "train_on_batch":
                return self._plain(*args)
            try:
                drawn: list[Batch] = []
                if self.listeners:
                    args = (*args[:-1], _noting(args[-1], drawn))
                result = recording(*args)
                for batch in drawn:
                    self.listeners = [listener for listener in self.listeners if listener(batch)]
                after_execution(result)
            except StopIteration:
                raise
            except BaseException:
                self.remove()
                if backend:
                    backend.rescue_weights()
                raise
            return result

        train_function.patch = self  # type: ignore[attr-defined]
        model.train_function = train_function

    @staticmethod
    def of_this_fit(model: Any) -> "TrainFunctionPatch | None":
        patch = getattr(model.train_function, "patch", None)
        return patch if patch is not None and patch._history is model.history else None

    @property
    def is_in_place(self) -> bool:
        return getattr(self._model.train_function, "patch", None) is self

    def remove(self) -> None:
        if self.is_in_place:
            self._model.train_function = self._plain
        if self._backend:
            self._backend.close()
        self._on_removal()


def _noting(batches: Any, drawn: list[Batch]) -> Any:
    """The same batches. Those that the train function takes are added to `drawn`."""
    if isinstance(batches, list):
        drawn += batches
        return batches

    def noted(batch: Batch) -> Batch:
        drawn.append(batch)
        return batch

    return map(noted, itertools.chain([next(batches)], batches))  # At the end, `next` raises here.
