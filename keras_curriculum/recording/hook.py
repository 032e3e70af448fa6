"""Puts a tap's train function on the model for one `fit`, and sees that it never outstays it."""

from collections.abc import Callable
from typing import Any

from keras_curriculum.recording.tap import Tap


class Hook:
    """Calls `on_execution(count, result)` after the executions in `notify_at`, counted from 1.

    `on_train_end` does not run after an exception. So the function also removes itself when an
    exception passes through it, and when it finds that a later `fit` is calling.
    """

    def __init__(
        self, tap: Tap, on_execution: Callable[[int, Any], None], on_removal: Callable[[], None]
    ) -> None:
        self.tap, self._model = tap, tap.model
        self.executions = 0
        self.notify_at: set[int] = set()
        self._on_removal = on_removal
        if (earlier := getattr(self._model.train_function, "hook", None)) is not None:
            earlier.remove()
        self._model.make_train_function()
        self._plain = self._model.train_function
        model, history = self._model, self._model.history
        tapped = tap.make_train_function()

        def train_function(*args: Any) -> Any:
            if model.history is not history:
                self.remove()
                return model.train_function(*args)
            try:
                result = tapped(*args)
                self.executions += 1
                if self.executions in self.notify_at:
                    on_execution(self.executions, result)
            except StopIteration:
                raise
            except BaseException:
                self.remove()
                tap.rescue_weights()
                raise
            return result

        train_function.hook = self  # type: ignore[attr-defined]
        model.train_function = train_function

    @property
    def is_in_place(self) -> bool:
        return getattr(self._model.train_function, "hook", None) is self

    def remove(self) -> None:
        if self.is_in_place:
            self._model.train_function = self._plain
        self._on_removal()
