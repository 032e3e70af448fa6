"""The kinds of task. Each says what to measure about an example, besides its loss.

`step/task_choice.py` decides which one a model has, and the record keeps its name.
"""

from keras_curriculum.tasks.base import LossOnly, Task
from keras_curriculum.tasks.classes import Classes
from keras_curriculum.tasks.multi_label import MultiLabel
from keras_curriculum.tasks.regression import Regression
from keras_curriculum.tasks.sequences import Sequences

__all__ = ["BY_NAME", "Classes", "LossOnly", "MultiLabel", "Regression", "Sequences", "Task"]

BY_NAME: dict[str, Task] = {
    task.name: task for task in (Classes(), Sequences(), MultiLabel(), Regression(), LossOnly())
}
