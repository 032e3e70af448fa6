"""What happens to examples between their source and the model, and the part done in NumPy."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import keras
import numpy as np

from keras_curriculum.aliases import Batch, Nest, Rows, Tensor, Transform
from keras_curriculum.data import batches
from keras_curriculum.data.padding import padded
from keras_curriculum.data.sources.base import Source

NEEDS_PADDING = "Examples of different lengths need `padding=`, such as `padding=0`."


class Corrections(Protocol):
    """New labels for some `rows` of a source, in the flattened target number `target`."""

    @property
    def rows(self) -> Rows: ...
    @property
    def target(self) -> int: ...
    @property
    def digest(self) -> str: ...
    def apply(self, rows: Rows, y: Nest) -> Nest: ...
    def apply_to_leaf(self, rows: Rows, targets: np.ndarray) -> np.ndarray: ...


@dataclass
class Pass:
    """One pass over some rows of the source.

    Attributes:
        progress: In an epoch of `fit`: the share of training that is done at its first batch, and
            what a batch adds.
        on_sent: Is called with the x and y of all that goes out, as NumPy arrays. An epoch does
            without it if the step can check the rows against the source's survey.
    """

    rows: Rows
    progress: tuple[float, float] | None = None
    on_sent: Callable[[Nest, Nest], None] | None = None


@dataclass(frozen=True)
class Preparation:
    """In order: decoding, `transform`, padding, `batch_transform`, corrections and shaping."""

    source: Source
    transform: Transform | None = None
    batch_transform: Transform | None = None
    padding: Any = None
    corrections: Corrections | None = None

    @property
    def works_by_example(self) -> bool:
        return self.source.decode is not None or self.transform is not None

    @property
    def needs_tensorflow(self) -> bool:
        return self.works_by_example or self.batch_transform is not None

    @property
    def lengths_vary(self) -> bool:
        return any(column.varies for column in keras.tree.flatten(self.source.columns))

    @property
    def keeps_fingerprints(self) -> bool:
        pads_visibly = self.lengths_vary and any(keras.tree.flatten(self.padding))
        return not (self.needs_tensorflow or pads_visibly or self.corrections)

    def source_blocks(self, one_pass: Pass, batch_size: int) -> Iterator[Nest]:
        if one_pass.progress is None:
            return self.source.blocks(one_pass.rows, batch_size)
        return self.source.training_blocks(one_pass.rows, batch_size, one_pass.on_sent is None)

    def padded_blocks(self, one_pass: Pass, batch_size: int) -> Iterator[Nest]:
        """The source's blocks; or, if lengths vary, batches that are padded to their longest."""
        blocks = self.source_blocks(one_pass, batch_size)
        return map(self._pad, batches.cut(blocks, batch_size)) if self.lengths_vary else blocks

    def padding_like(self, example: Nest) -> Nest:
        if keras.tree.is_nested(self.padding):
            return keras.tree.pack_sequence_as(example, keras.tree.flatten(self.padding))
        return keras.tree.map_structure(lambda _: self.padding, example)

    def _pad(self, batch: Batch) -> Batch:
        def pad(column: Any, leaf: np.ndarray, value: Any) -> np.ndarray:
            if column.varies and value is None and len({row.shape for row in leaf}) > 1:
                raise ValueError(f"Could not make a batch. {NEEDS_PADDING}")
            return padded(leaf, value or 0) if column.varies else leaf

        return keras.tree.map_structure(pad, self.source.columns, batch, self.padding_like(batch))

    def blocks(self, one_pass: Pass, batch_size: int, *, is_final: bool = True) -> Iterator[Batch]:
        """The finished rows, for data that needs no TensorFlow.

        Args:
            is_final: Whether they go out unchanged, so that they can be reported as sent.
        """
        rows, start = one_pass.rows, 0
        for block in self.padded_blocks(one_pass, batch_size):
            end = start + batches.count_rows(block)
            if self.corrections is not None:
                block = (block[0], self.corrections.apply(rows[start:end], block[1]), *block[2:])
            if is_final and one_pass.on_sent:
                one_pass.on_sent(*batches.split(block)[:2])
            start = end
            yield self.shaped(block)

    def shaped(self, batch: Batch) -> Batch:
        """Adds the axes of size 1 that `fit` would add, or that it needs."""
        if not isinstance(batch, tuple):
            return _as_columns(batch, self.source.from_series)
        was_series = self.source.from_series
        was_series = (*was_series, None, None) if isinstance(was_series, tuple) else [None] * 3
        parts = [_as_columns(*pair) for pair in zip(batch[:2], was_series, strict=False)]
        if len(batch) == 3:
            return (*parts, _broadcastable(batch[2], parts[1]))
        return (*parts, *batch[2:])


def _as_columns(part: Nest, was_series: Nest) -> Nest:
    """`fit` gives the numbers of a pandas Series the shape (rows, 1)."""
    leaves, flags = keras.tree.flatten(part), keras.tree.flatten(was_series)
    if len(leaves) != len(flags) or not any(flags):
        return part

    def as_column(leaf: Tensor, flag: bool) -> Tensor:
        is_text = getattr(leaf.dtype, "name", "") in ("object", "string")
        return leaf[:, None] if flag and len(leaf.shape) == 1 and not is_text else leaf

    return keras.tree.pack_sequence_as(part, list(map(as_column, leaves, flags)))


def _broadcastable(weights: Nest, y: Nest) -> Nest:
    """Lets one weight per example pass when `fit` builds a loss over positions.

    Keras lines weights up with a loss's last axes. The step gives them the loss's exact rank.
    """

    def for_target(weight: Tensor, target: Tensor) -> Tensor:
        return (
            weight[(..., *[None] * (len(target.shape) - 1))] if len(weight.shape) == 1 else weight
        )

    targets, flat = batches.leaves_of(y), batches.leaves_of(weights)
    if keras.tree.is_nested(weights) and len(flat) == len(targets):
        return keras.tree.pack_sequence_as(weights, list(map(for_target, flat, targets)))
    if keras.tree.is_nested(weights) or not targets:
        return weights
    return for_target(weights, max(targets, key=lambda target: len(target.shape)))
