"""What every task offers."""

from keras_curriculum.aliases import Fields, Ops, Tensor


class Task:
    """Boils a model's outputs down to a few numbers per example.

    Every field that `measure` returns is recorded under its name: floats as `float32` and whole
    numbers as integers. So a new field is one more entry there.
    """

    name: str

    def measure(self, outputs: Tensor, targets: Tensor, counted: Tensor, ops: Ops) -> Fields:
        """The fields for some examples.

        It gets a whole epoch at once, as NumPy arrays, where that fits in memory. Otherwise it
        runs inside the step on each batch, with `keras.ops`.

        Args:
            outputs: Logits, with the classes or tags on the last axis; for regression, the
                predictions, shaped (examples, outputs).
            targets: Class numbers, shaped like `outputs` less its last axis; for tags and for
                regression, floats shaped like `outputs`.
            counted: Shaped like `targets`; False for padding and for what has no label. A row
                with nothing counted is recorded as missing, whatever is returned for it.
            ops: `numpy` or `keras.ops`.
        """
        raise NotImplementedError


class LossOnly(Task):
    """Segmentation, language models, autoencoders and all else: only the loss is recorded."""

    name = "loss_only"


def at_position(values: Tensor, position: Tensor, ops: Ops) -> Tensor:
    """Each row's value at its own position along the second axis."""
    return ops.take_along_axis(values, ops.expand_dims(position, 1), axis=1)[:, 0]
