"""Takes over the calls to Keras's losses, in one thread and for the length of a block.

Keras makes its own loss objects from names and functions and does not hand them out, so they can
be reached only through their class.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator

import keras

from keras_curriculum.aliases import Nest, Tensor
from keras_curriculum.step.hooks.substitution import replaced

Handler = Callable[[keras.losses.Loss, Nest, Nest, Tensor], Tensor]

keras_call, _KERAS_PENALTIES = keras.losses.Loss.__call__, keras.Model.losses
_handlers: dict[int, Handler | None] = {}
_num_penalties: dict[int, int] = {}
_installed, _lock = contextlib.ExitStack(), threading.Lock()


def _call(
    loss: keras.losses.Loss, y_true: Nest, y_pred: Nest, sample_weight: Tensor = None
) -> Tensor:
    thread = threading.get_ident()
    if (handler := _handlers.get(thread)) is None:
        return keras_call(loss, y_true, y_pred, sample_weight)
    _handlers[thread] = None  # A loss that calls other losses gets what they always give.
    try:
        return handler(loss, y_true, y_pred, sample_weight)
    finally:
        _handlers[thread] = handler


def _penalties(model: keras.Model) -> list[Tensor]:
    count = _num_penalties.get(threading.get_ident())
    return (
        _KERAS_PENALTIES.fget(model)
        if count is None
        else [keras.ops.zeros(()) for _ in range(count)]
    )


@contextlib.contextmanager
def intercepting(handler: Handler, num_penalties: int) -> Iterator[None]:
    """Calls to any loss go to `handler`, and a model's `losses` are that many zeros."""
    thread = threading.get_ident()
    with _lock:
        if not _handlers:
            _installed.enter_context(replaced(keras.losses.Loss, __call__=_call))
            _installed.enter_context(replaced(keras.Model, losses=property(_penalties)))
        _handlers[thread], _num_penalties[thread] = handler, num_penalties
    try:
        yield
    finally:
        with _lock:
            del _handlers[thread], _num_penalties[thread]
            if not _handlers:
                _installed.close()
