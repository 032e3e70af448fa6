"""Standing in for an attribute for the length of a block, and leaving no trace of it."""

import contextlib
from collections.abc import Iterator
from typing import Any


@contextlib.contextmanager
def replaced(target: Any, **attributes: Any) -> Iterator[None]:
    """Sets attributes of an object or a class, past Keras's tracking of them."""
    base: Any = type if isinstance(target, type) else object
    before = {name: (name in vars(target), getattr(target, name)) for name in attributes}
    try:
        for name, value in attributes.items():
            base.__setattr__(target, name, value)
        yield
    finally:
        for name, (was_own, value) in before.items():
            if was_own or isinstance(getattr(type(target), name, None), property):
                base.__setattr__(target, name, value)
            else:
                base.__delattr__(target, name)
