"""The kinds of task. A new one is a folder or a file here, and an entry in `ALL`."""

from collections.abc import Collection

from keras_curriculum.errors import StorageError
from keras_curriculum.tasks.base import Task
from keras_curriculum.tasks.classes import Classes
from keras_curriculum.tasks.generated_text import GeneratedText
from keras_curriculum.tasks.loss_only import LossOnly
from keras_curriculum.tasks.masks import Masks
from keras_curriculum.tasks.multi_label import MultiLabel
from keras_curriculum.tasks.outputs import OutputFacts
from keras_curriculum.tasks.regression import Regression
from keras_curriculum.tasks.sequences import Sequences
from keras_curriculum.tasks.unlabelled import Unlabelled

CLASSES, UNLABELLED, LOSS_ONLY = Classes(), Unlabelled(), LossOnly()
ALL: list[Task] = [
    CLASSES,
    GeneratedText(),
    Sequences(),
    Masks(),
    MultiLabel(),
    Regression(),
    UNLABELLED,
    LOSS_ONLY,
]


def recognize(output: OutputFacts | None) -> Task:
    """The first task that claims this output."""
    return next((task for task in ALL if output and task.recognizes(output)), LOSS_ONLY)


def named(name: str) -> Task:
    for task in ALL:
        if task.name == name:
            return task
    raise StorageError(f"This release has no task named {name!r}. Upgrade keras_curriculum.")


def with_fields(names: Collection[str]) -> Task:
    """The task of a stored epoch that names none."""
    return CLASSES if "margin" in names else LOSS_ONLY
