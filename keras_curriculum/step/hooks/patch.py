"""Puts our train function on the model for one `fit`, and sees that it never outstays it."""

from collections.abc import Callable
from typing import Any

from keras_curriculum.step.backends.base import Backend


class TrainFunctionPatch:
    """`on_train_end` does not run after an exception. So the function also removes itself when an
    exception passes through it, and when it finds that a later `fit` is calling.

    Args:
        owner: Whoever made it, for other callbacks of the same `fit` to find.
        after_execution: Is called with the result of every call, which runs one step or several.
    """

    def __init__(
        self,
        backend: Backend,
        owner: Any,
        after_execution: Callable[[Any], None],
        on_removal: Callable[[], None] = lambda: None,
    ) -> None:
        self.owner, self._on_removal = owner, on_removal
        self._model = model = backend.model
        if (earlier := getattr(model.train_function, "patch", None)) is not None:
            earlier.remove()
        model.make_train_function()
        self._plain, self._history = model.train_function, model.history
        recording = backend.make_train_function()

        def train_function(*args: Any) -> Any:
            if model.history is not self._history:
                self.remove()
                return model.train_function(*args)
            try:
                result = recording(*args)
                after_execution(result)
            except StopIteration:
                raise
            except BaseException:
                self.remove()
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
        self._on_removal()
