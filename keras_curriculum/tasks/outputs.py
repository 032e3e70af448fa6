"""What a task is told about one output of a model: first to recognize it, then to measure it."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from keras_curriculum.aliases import Tensor


@dataclass(frozen=True)
class OutputFacts:
    """One output and its loss, as seen on a few examples before training.

    Attributes:
        shape, target_shape: Without the batch axis. One value per example has the shape (1,).
        loss_name: The lower-case name of the Keras loss; empty for a loss of the user's.
        has_classes: Whether each position has one class, out of the last axis or out of two.
        has_chances: Whether each unit gives the chance of a yes.
        rewards_closeness: Whether a loss of the user's is lowest where output and target agree.
        embedding_sizes: The number of rows in each of the model's embeddings.
        inputs, targets: The arrays of some real examples, if there are any.
    """

    shape: tuple[int, ...]
    target_shape: tuple[int, ...]
    loss_name: str
    has_classes: bool
    has_chances: bool
    rewards_closeness: bool
    embedding_sizes: list[int]
    inputs: list[np.ndarray]
    targets: list[np.ndarray]

    @property
    def has_target_per_unit(self) -> bool:
        return len(self.shape) == 1 and self.shape == self.target_shape and not self.has_classes

    @property
    def predicts_its_inputs(self) -> bool:
        """True of autoencoders, whose targets are nobody's labels."""
        pairs = ((x, y) for x in self.inputs for y in self.targets)
        return any(x[0].size > 1 and np.array_equal(x, y) for x, y in pairs)


class Observed(NamedTuple):
    """The arguments of `Task.measure`.

    Attributes:
        counted: Shaped like `targets`; False wherever the loss did not use the target.
    """

    outputs: Tensor
    targets: Tensor
    counted: Tensor


class Output(Protocol):
    """The predictions that the loss got for a batch, in the form that a task asks for."""

    def as_classes(self) -> Observed:
        """Logits with the classes on the last axis, and a class number for each position."""

    def as_tags(self) -> Observed:
        """A logit for each unit, and targets of the same shape."""

    def as_numbers(self) -> Observed:
        """The predictions as they are, and targets of the same shape."""

    def as_token_losses(self) -> Observed:
        """For each target token, its loss and its step in the text, along a last axis of two."""
