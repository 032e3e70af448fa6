"""Random but seeded combinations of data, losses, weights and masks, for the laws of parity."""

from dataclasses import dataclass

import keras
import numpy as np
import pandas as pd
from keras import layers, losses, ops

from tests.helpers import tf

SIZE, LENGTH, BATCH = 11, 5, 4
KINDS = (
    "sparse",
    "one_hot",
    "binary",
    "number",
    "numbers",
    "tags",
    "tokens",
    "pixels",
    "two_heads",
)
REDUCTIONS = ("sum_over_batch_size", "sum", "mean", "mean_with_sample_weight")


class DocstringError(losses.Loss):
    """The example in `keras.losses.Loss`. It broadcasts wrongly unless targets are a column."""

    def call(self, y_true, y_pred):
        return ops.mean(ops.square(y_pred - y_true), axis=-1)


class Batches(keras.utils.PyDataset):
    def __init__(self, parts):
        super().__init__()
        self.parts = parts

    def __len__(self):
        return -(-SIZE // BATCH)

    def __getitem__(self, n):
        return take(self.parts, slice(BATCH * n, BATCH * (n + 1)))


def take(nest, rows):
    return keras.tree.map_structure(lambda a: a.iloc[rows] if hasattr(a, "iloc") else a[rows], nest)


@dataclass
class Case:
    """Every choice follows from the seed, and the kinds take turns."""

    seed: int

    def __post_init__(self):
        rng = self.rng = np.random.default_rng(self.seed)
        self.kind = kind = KINDS[self.seed % len(KINDS)]
        self.container = self.pick("numpy", "pandas", "dataset", "py_dataset")
        self.reduction = self.pick(*REDUCTIONS)
        self.spelling = self.pick("object", "object", "name", "function")
        self.from_logits = self.spelling == "object" and self.pick(True, False)
        self.padding = self.pick("mask", "ignore", "weights", "zeros") if kind == "tokens" else None
        self.lengths = rng.integers(1, LENGTH + 1, SIZE)
        self.is_regularized, self.is_eager = self.pick(True, False), self.pick(True, True, False)
        self.loss_weight = self.pick(None, 3.0, "variable")
        self.x, self.y = self._inputs(), self._targets()
        has_classes = kind in ("sparse", "one_hot", "binary")
        weighting = self.pick("none", "rows", "classes" if has_classes else "none")
        self.class_weight = {0: 0.5, 1: 4.0, 2: 1.0} if weighting == "classes" else None
        self.weights = None
        if self.padding == "weights":
            self.weights = (self.is_token * rng.uniform(0.5, 2, (SIZE, 1))).astype("float32")
        elif weighting == "rows":
            shape = (SIZE, 1) if kind == "tokens" else (SIZE,)
            self.weights = (rng.integers(4, size=shape) / 2).astype("float32")  # Some are 0.

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    @property
    def is_token(self):
        return np.arange(LENGTH) < self.lengths[:, None]

    def _inputs(self):
        if self.kind == "tokens":
            tokens = self.rng.integers(1, 9, (SIZE, LENGTH)) * self.is_token
            return tokens.astype(self.pick("int32", "int64"))
        shape = (SIZE, 2, 2, 3) if self.kind == "pixels" else (SIZE, 3)
        return (2 * self.rng.normal(size=shape)).astype(self.pick("float32", "float64", "int32"))

    def _targets(self):
        rng, kind = self.rng, self.kind
        shape = self.pick((SIZE,), (SIZE, 1))
        if kind == "sparse":
            return rng.integers(3, size=shape).astype(self.pick("int64", "uint8", "float32"))
        if kind == "one_hot":
            return np.eye(3, dtype=self.pick("float32", "int32"))[rng.integers(3, size=SIZE)]
        if kind == "binary":
            return rng.integers(2, size=shape).astype(self.pick("int64", "float64"))
        if kind == "number":
            return rng.normal(size=(SIZE, 1))
        if kind == "numbers":
            return rng.normal(size=(SIZE, 3)).astype("float32")
        if kind in ("tags", "pixels"):
            return rng.integers(2, size=(SIZE, 3) if kind == "tags" else (SIZE, 2, 2, 1)) * 1.0
        if kind == "two_heads":
            return {"a": rng.integers(3, size=SIZE), "b": rng.normal(size=(SIZE, 1))}
        tags = rng.integers(3, size=(SIZE, LENGTH))
        if self.padding == "zeros":
            return np.eye(3, dtype="float32")[tags] * self.is_token[..., None]
        return np.where(self.is_token, tags, 99 if self.padding == "ignore" else 0)

    def _loss(self, reduction):
        kind, options = self.kind, {"reduction": reduction}
        if kind == "pixels":
            return losses.Dice(axis=(1, 2, 3), **options)
        if kind == "number":
            return DocstringError(**options)
        if kind == "numbers":
            spellings = losses.Huber(**options), "mae", losses.mean_squared_error
        elif kind in ("binary", "tags"):
            as_object = losses.BinaryCrossentropy(self.from_logits, **options)
            spellings = as_object, "binary_crossentropy", losses.binary_crossentropy
        elif kind == "one_hot" or self.padding == "zeros":
            as_object = losses.CategoricalCrossentropy(self.from_logits, **options)
            spellings = as_object, "categorical_crossentropy", losses.categorical_crossentropy
        else:
            ignored = 99 if self.padding == "ignore" else None
            as_object = losses.SparseCategoricalCrossentropy(self.from_logits, ignored, **options)
            name = "sparse_categorical_crossentropy"
            spellings = [as_object] * 3 if ignored else (as_object, name, losses.get(name))
        loss = spellings[("object", "name", "function").index(self.spelling)]
        return {"a": loss, "b": DocstringError(**options)} if kind == "two_heads" else loss

    def model(self, rate, *, as_reference=False):
        """The reference has no regularizer, and averages over an example's positions."""
        kind = self.kind
        keras.utils.set_random_seed(self.seed)
        if kind == "tokens":
            inputs = keras.Input((None,), dtype="int32")
            hidden = layers.Embedding(9, 3, "he_normal", mask_zero=self.padding == "mask")(inputs)
        else:
            inputs = hidden = keras.Input(self.x.shape[1:])
        squash = "sigmoid" if kind in ("binary", "tags", "pixels") else "softmax"
        is_linear = kind in ("number", "numbers") or (self.from_logits and kind != "pixels")
        outputs = layers.Dense(
            1 if kind in ("binary", "number", "pixels") else 3,
            None if is_linear else squash,
            kernel_regularizer="l2" if self.is_regularized and not as_reference else None,
        )(hidden)
        weight = self.loss_weight
        if weight == "variable":
            weight = keras.Variable(2.0, trainable=False)
        if kind == "two_heads":
            outputs = {"a": outputs, "b": layers.Dense(1)(hidden)}
            weight = None if weight is None else {"a": 0.5, "b": weight}
        model = keras.Model(inputs, outputs)
        loss = self._loss("sum_over_batch_size" if as_reference else self.reduction)
        if isinstance(weight, keras.Variable):  # Keras takes one only inside a list or dict.
            loss, weight = [loss], [weight]
        is_eager = as_reference or self.is_eager
        model.compile(keras.optimizers.SGD(rate), loss, loss_weights=weight, run_eagerly=is_eager)
        return model

    def parts(self):
        """`(x, y)` or `(x, y, sample_weight)`, as tables if that is the container."""

        def as_table(array):
            if self.container != "pandas" or array.ndim > 2:
                return array
            return pd.Series(array.ravel()) if array.size == SIZE else pd.DataFrame(array)

        parts = (self.x, self.y) if self.weights is None else (self.x, self.y, self.weights)
        return keras.tree.map_structure(as_table, parts)

    def contained(self, parts):
        if self.container == "dataset":
            return tf.data.Dataset.from_tensor_slices(parts).batch(BATCH)
        return Batches(parts) if self.container == "py_dataset" else parts

    def fit_plainly(self, model, rows, **options):
        data = self.contained(take(self.parts(), rows))
        if isinstance(data, tuple):
            options |= {
                "batch_size": BATCH,
                **dict(zip(("x", "y", "sample_weight"), data, strict=False)),
            }
        else:
            options["x"] = data
        model.fit(class_weight=self.class_weight, shuffle=False, verbose=0, **options)

    def evaluated_one_by_one(self):
        """What Keras gives for each example alone, without weights and cut to its real length."""
        reference = self.model(0.0, as_reference=True)
        losses = []
        for row in range(SIZE):
            x, y = take((self.x, self.y), slice(row, row + 1))
            if self.kind == "tokens":
                x, y = x[:, : self.lengths[row]], y[:, : self.lengths[row]]
            reference.reset_metrics()
            losses.append(reference.test_on_batch(x, y, return_dict=True)["loss"])
        return np.array(losses)
