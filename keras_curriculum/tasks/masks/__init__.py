"""One class per pixel, as in segmentation."""

import math

import numpy as np

from keras_curriculum.aliases import Fields, Ops, Tensor
from keras_curriculum.tasks.base import Task
from keras_curriculum.tasks.evidence import Evidence
from keras_curriculum.tasks.fields import Field, latest
from keras_curriculum.tasks.masks.evidence import read_masks
from keras_curriculum.tasks.masks.review import MaskReview
from keras_curriculum.tasks.outputs import Observed, Output, OutputFacts

_NUM_REGIONS = 3
_GRID = 12  # A region's middle lies in the cell of such a grid that holds the most of it.


class Masks(Task):
    """A region is all the pixels with one `given` class for which the model prefers one `rival`.

    Its `excess` is the rival's lead in logits, summed over the region and divided by the pixels of
    the image. The regions with the most are kept, each with the `row` and `column` of its middle.
    `size` is the height, the width and the number of classes.
    """

    name = "masks"
    review = MaskReview()
    evidence = staticmethod(read_masks)
    least_scale = 0.25
    fields = {
        **dict.fromkeys(("given", "rival", "row", "column"), Field("int32", (_NUM_REGIONS,))),
        "excess": Field(shape=(_NUM_REGIONS,)),
        "size": Field("int32", (3,), running=latest),
    }

    def recognizes(self, output: OutputFacts) -> bool:
        is_image = len(output.shape) == 3 and output.shape[:2] == output.target_shape[:2]
        own = [y for y in output.targets if y.ndim > 2]
        is_copy = any(np.array_equal(x.ravel(), y.ravel()) for x in output.inputs for y in own)
        # A resized mask has shares at its edges. An autoencoder's target has little else.
        has_shares = output.shape[-1] == 1 and any((y % 1 > 0).sum() > (y == 1).sum() for y in own)
        return is_image and output.has_classes and not is_copy and not has_shares

    def may_leave_out(self, flagged: Evidence) -> bool:
        return False  # No benchmark has shown a gain.

    def read(self, output: Output) -> Observed:
        return output.as_classes()

    def measure(self, outputs: Tensor, targets: Tensor, counted: Tensor, ops: Ops) -> Fields:
        (size, height, width), num_classes = ops.shape(outputs)[:3], outputs.shape[-1]
        logits = ops.reshape(outputs, (size, height * width, num_classes))
        given = ops.clip(ops.reshape(targets, (size, height * width)), 0, num_classes - 1)
        is_given = given[..., None] == ops.arange(num_classes, dtype="int32")
        others = ops.where(is_given, -math.inf, logits)
        own = ops.take_along_axis(logits, given[..., None], axis=-1)[..., 0]
        lead = ops.maximum(ops.max(others, axis=-1) - own, 0.0)
        lead = ops.where(ops.reshape(counted, (size, height * width)), lead, 0.0)
        pairs = given * num_classes + ops.argmax(others, axis=-1)

        excess, worst = ops.top_k(_sums(lead, pairs, num_classes**2, ops), _NUM_REGIONS)
        worst = ops.cast(worst, "int32")
        height, width = ops.cast(height, "int32"), ops.cast(width, "int32")
        pixels = ops.arange(ops.shape(lead)[1], dtype="int32")
        cells = pixels // width * _GRID // height * _GRID + pixels % width * _GRID // width
        middles = []
        for number in range(_NUM_REGIONS):
            within = ops.where(pairs == worst[:, number, None], lead, 0.0)
            around = ops.take(_sums(within, cells[None], _GRID**2, ops), cells, axis=1)
            middles.append(ops.argmax(within * around, axis=1))
        middle, ones = ops.stack(middles, axis=1), ops.ones_like(worst[:, 0])
        return {
            "given": worst // num_classes,
            "rival": worst % num_classes,
            "row": middle // width,
            "column": middle % width,
            "excess": excess / ops.cast(height * width, "float32"),
            "size": ops.stack([ones * height, ones * width, ones * num_classes], axis=1),
        }


def _sums(values: Tensor, groups: Tensor, num_groups: int, ops: Ops) -> Tensor:
    """For each row, the sum of its values in each group."""
    size = ops.shape(values)[0]
    groups = groups + num_groups * ops.arange(size, dtype="int32")[:, None]
    sums = ops.segment_sum(
        ops.reshape(values, (-1,)), ops.reshape(groups, (-1,)), size * num_groups
    )
    return ops.reshape(sums, (size, num_groups))
