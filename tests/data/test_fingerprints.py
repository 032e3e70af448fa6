"""Fingerprints tell rows apart exactly, and the step's agree with the host's."""

import keras
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_allclose, assert_array_equal

import keras_curriculum as kc
from keras_curriculum.data import fingerprints
from keras_curriculum.data.fingerprints.floats import as_float32
from keras_curriculum.data.fingerprints.in_step import fingerprints_in_step
from keras_curriculum.data.fingerprints.on_device import DeviceArithmetic
from keras_curriculum.data.padding import as_objects
from tests.helpers import (
    classification,
    cross_entropy,
    fit,
    linear_model,
    needs_tf_data,
    record,
    tf,
)

X, Y = classification(32)


def of(x, y=None, short=False):
    return fingerprints.joined(fingerprints.halves_of(x, y, short=short))


@pytest.mark.parametrize(
    "values",
    [
        (-1.0, 1.0),
        (0.0, 0.5),
        (1.0, 1.5),
        (1.0, np.nextafter(np.float32(1), 2)),
        (0, -1),
        (0, 2**40),
    ],
)
def test_every_pattern_of_two_values_has_its_own_fingerprint(values):
    bits = (np.arange(2**16)[:, None] >> np.arange(16)) & 1
    assert len(np.unique(of(np.array(values)[bits]))) == 2**16


@given(
    arrays.arrays("float32", (2, 300), elements=st.floats(1, 2**31, width=32)), st.integers(0, 299)
)
def test_the_smallest_change_shows_beside_a_nan_or_a_large_value(x, column):
    x[:, (column + 1) % 300] = np.nan
    changed = x.copy()
    changed[0, column] = np.nextafter(x[0, column], np.inf)
    for short in (False, True):
        assert (of(x, short=short) != of(changed, short=short)).tolist() == [True, False]


def test_what_makes_no_difference_to_the_model_makes_none_to_the_fingerprint():
    assert_array_equal(of(X, Y), of(X.astype("float64"), Y[:, None].astype("uint8")))
    assert_array_equal(of(X), of(np.pad(X, [(0, 0), (0, 9)])))
    assert_array_equal(of(np.array(["é"], object)), of(np.array(["é".encode()], object)))
    assert (of(X, Y + 1) != of((X, Y + 1))).all()
    assert (of((X, 2 * X)) != of((2 * X, X))).all()


@pytest.mark.core
@pytest.mark.parametrize("dtype", ["float32", "float16", "int64", "int32", "uint8", "bool"])
@pytest.mark.parametrize("short", [False, True])
def test_a_device_computes_the_same(dtype, short):
    rng = np.random.default_rng(0)
    scale = {"int64": 2.0**50, "int32": 2.0**28}.get(dtype, 50)
    x = (scale * rng.normal(size=(6, 3, 4)) * rng.integers(2, size=(6, 3, 4))).astype("int64")
    x, y = x.astype(dtype), np.array([0, -0.0, np.nan, np.inf, 1e-40, -3], "float32")
    bits_of = lambda floats: keras.ops.convert_to_tensor(  # noqa: E731
        keras.ops.convert_to_numpy(floats).view("int32")
    )
    as_sent = x.astype("int32") if keras.backend.backend() == "jax" and dtype == "int64" else x
    tensors = map(keras.ops.convert_to_tensor, (as_sent, y))
    halves = DeviceArithmetic(bits_of).halves_of(*tensors, short=short)
    on_device = fingerprints.joined(keras.ops.convert_to_numpy(halves))
    assert_array_equal(on_device, fingerprints_in_step(x, y, short=short))


@pytest.mark.core
@pytest.mark.parametrize("value", [np.nan, 1.7e9])
@needs_tf_data
def test_one_odd_column_does_not_hide_a_reordered_batch(value):
    model = keras.Sequential(
        [keras.Input((6,)), keras.layers.Lambda(lambda x: x[:, :5]), linear_model()]
    )
    model.compile("sgd", linear_model().loss)
    curriculum = kc.Curriculum((np.pad(X, [(0, 0), (0, 1)], constant_values=value), Y), 8)
    with pytest.raises(kc.RecordingError, match="not the planned ones"):
        fit(model, curriculum, dataset=curriculum.dataset.map(lambda x, y: (x[::-1], y)))


@pytest.mark.parametrize("values", [(-1, 1), (0, 1), (1, 2)])
def test_reordered_inputs_show_though_their_values_differ_in_few_bits(values):
    x = np.array(values, "float32")[(X > 0).astype(int)]
    curriculum = kc.Curriculum((x, 0 * Y), 32, seed=0)
    with pytest.raises(kc.RecordingError, match="not the planned ones"):
        fit(linear_model(), curriculum, dataset=curriculum.dataset.map(lambda x, y: (x[::-1], y)))


@pytest.mark.core
def test_large_integers_raise_no_false_alarm():
    model = linear_model()
    model.set_weights([np.zeros((5, 3)), np.zeros(3)])
    x = 1_700_000_000_000 + np.arange(160).reshape(32, 5)
    assert_allclose(record(model, (x, Y), 8).loss, np.log(3), rtol=1e-6)


@pytest.mark.core
@pytest.mark.skipif(keras.backend.backend() == "torch", reason="plain fit takes no ragged batch")
def test_ragged_batches_raise_no_false_alarm():
    tokens = np.tile([[1, 2, 0], [2, 1, 2]], (16, 1))
    to_dense = keras.layers.Lambda(
        lambda t: t.to_tensor() if hasattr(t, "to_tensor") else t, output_shape=(None,)
    )
    stack = [to_dense, keras.layers.Embedding(3, 5), keras.layers.GlobalAveragePooling1D()]
    model = keras.Sequential([keras.Input((None,), dtype="int32"), *stack, keras.layers.Dense(3)])
    model.compile(keras.optimizers.SGD(0.0), linear_model().loss)
    ragged = lambda x, y: (tf.RaggedTensor.from_tensor(x, padding=0), y)  # noqa: E731
    dynamics = record(model, (tokens, Y), 32, batch_transform=ragged)
    expected = cross_entropy(model, model.get_weights()[0][tokens].mean(axis=1), Y)
    assert_allclose(dynamics.loss[0], expected, atol=1e-5)


@pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="the others know every shape")
def test_inputs_of_unknown_rank_raise_no_false_alarm():
    class Reshaping(keras.Model):
        def call(self, x):
            return self.inner(tf.reshape(x, (-1, 5)))

    model = Reshaping()
    model.inner = linear_model()
    model(X)
    model.compile(keras.optimizers.SGD(0.0), model.inner.loss, steps_per_execution=2)
    in_python = lambda x, y: (tf.numpy_function(np.copy, [x], tf.float32), y)  # noqa: E731
    dynamics = record(model, (X, Y), 8, transform=in_python)
    assert_allclose(dynamics.loss[0], cross_entropy(model.inner, X, Y), atol=1e-5)


def test_the_tiniest_floats_raise_no_false_alarm():
    x = X.astype("float64") * [1, 1, 1e-40, -1e-44, 1e-300]
    assert_array_equal(as_float32(x).view("int32"), x.astype("float32").view("int32"))
    model = linear_model()
    assert_allclose(record(model, (x, Y), 8).loss[0], cross_entropy(model, x, Y), atol=1e-5)


@given(
    st.lists(st.lists(st.integers(-(2**40), 2**40), max_size=5), min_size=1).filter(any),
    st.booleans(),
)
def test_stored_values_have_the_fingerprints_of_the_dense_rows(rows, short):
    for dtype in ("int64", "float32"):
        sequences = as_objects([np.array(row, dtype) for row in rows])
        dense = np.array([row + [0] * (5 - len(row)) for row in rows], dtype)
        expected = fingerprints.halves_of(dense, dense[:, 0], short=short)
        for stored in (sequences, scipy.sparse.csr_array(dense)):
            assert_array_equal(fingerprints.halves_of(stored, dense[:, 0], short=short), expected)
