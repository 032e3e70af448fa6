"""The layers' arithmetic and Keras contract, and reading their gates."""

import keras
import numpy as np
import pandas as pd
import pytest
from keras import layers
from numpy.testing import assert_allclose
from scipy.signal import correlate
from scipy.special import expit
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import keras_curriculum as kc
from keras_curriculum.layers import Highway, HighwayConv1D, HighwayConv2D
from tests.helpers import blobs, linear_model, record, run_python, tf

CASES = [
    (Highway, (6, 4)),
    (Highway, (6, 3, 2, 4)),
    (HighwayConv1D, (6, 5, 4)),
    (HighwayConv2D, (6, 5, 5, 4)),
]
as_array = keras.ops.convert_to_numpy


def affine(x, kernel, bias):
    if kernel.ndim == 2:
        return x @ kernel + bias
    padded = np.pad(x, [(0, 0), *[(1, 1)] * (x.ndim - 2), (0, 0)])
    units = [correlate(padded, kernel[None, ..., u], "valid") for u in range(len(bias))]
    return np.concatenate(units, axis=-1) + bias


def by_hand(layer, x):
    """Returns the output and the gate."""
    kernel, bias, gate_kernel, gate_bias = layer.get_weights()
    gate = expit(affine(x, gate_kernel, gate_bias))
    return gate * np.maximum(affine(x, kernel, bias), 0) + (1 - gate) * x, gate


def read_events(folder):
    events = EventAccumulator(str(folder), {"tensors": 0}).Reload()
    return {
        tag: {event.step: tf.make_ndarray(event.tensor_proto) for event in events.Tensors(tag)}
        for tag in events.Tags()["tensors"]
    }


@pytest.mark.core
@pytest.mark.parametrize(("kind", "shape"), CASES)
def test_formula_and_round_trip(kind, shape, tmp_path):
    x = np.random.default_rng(0).normal(size=shape).astype("float32")
    layer = kind(gate_penalty=0.5, kernel_initializer=keras.initializers.HeNormal(seed=3))
    model = keras.Sequential([keras.Input(shape[1:]), layer])
    expected, gate = by_hand(layer, x)
    assert_allclose(as_array(model(x)), expected, atol=1e-5)
    assert_allclose(as_array(model.losses[0]), 0.5 * gate.mean(), rtol=1e-5)
    kernel, _, gate_kernel, gate_bias = layer.get_weights()
    assert (gate_bias == -2).all() and not np.allclose(kernel, gate_kernel)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded.layers[0].get_config() == layer.get_config()
    assert_allclose(as_array(loaded(x)), expected, atol=1e-5)


@pytest.mark.core
@pytest.mark.parametrize(("kind", "shape"), CASES[::2])
def test_mixed_precision(kind, shape):
    x = np.random.default_rng(0).normal(size=shape).astype("float32")
    layer = kind(dtype="mixed_float16", gate_penalty=1)
    output = layer(x)
    assert keras.backend.standardize_dtype(output.dtype) == "float16"
    assert layer.kernel.dtype == "float32"
    assert_allclose(as_array(output), by_hand(layer, x)[0], atol=0.02)


@pytest.mark.core
@pytest.mark.parametrize("kind", [Highway, HighwayConv1D])
def test_padding_changes_neither_output_nor_penalty_nor_gate_score(kind):
    stack = [layers.Embedding(9, 4, mask_zero=True), kind(gate_penalty=1.0), kind()]
    model = keras.Sequential([*stack, layers.GlobalAveragePooling1D()])
    results = []
    for tokens in (np.array([[3, 4, 5]]), np.array([[3, 4, 5, 0, 0, 0]])):
        output = as_array(model(tokens))[0]
        penalty = as_array(model.losses[0])
        results.append([*output, penalty, kc.gate_scores(model, tokens)[0]])
    assert_allclose(*results, rtol=1e-5, atol=1e-7)


def test_layers_load_whichever_package_is_imported_first(tmp_path):
    keras.Sequential([keras.Input((4,)), Highway()]).save(tmp_path / "m.keras")
    load = f"keras.saving.load_model('{tmp_path}/m.keras')"
    code = f"import keras_curriculum, keras; print({load}.layers)"
    assert "<Highway" in run_python("-c", code)


def test_the_penalty_trains_but_stays_out_of_the_record():
    x, y, _ = blobs(50)
    model = keras.Sequential([keras.Input((4,)), Highway(gate_penalty=3.0), layers.Dense(4)])
    model.compile(keras.optimizers.SGD(0.0), linear_model().loss)
    recorded = record(model, (x, y), 10).loss.mean()
    penalty = 3 * by_hand(model.layers[0], x)[1].mean()
    assert_allclose(model.history.history["loss"], [recorded + penalty], rtol=1e-5)


class Subclassed(keras.Model):
    """One layer is used twice, and two share a name in different places."""

    def __init__(self):
        super().__init__()
        self.shared = Highway(name="gate")
        self.inner = keras.Sequential([Highway(name="gate", gate_bias=1.0)], name="inner")

    def call(self, x):
        return self.inner(self.shared(self.shared(x)))

    def gates_by_hand(self, x):
        once, first = by_hand(self.shared, x)
        twice, second = by_hand(self.shared, once)
        return {
            "gate": np.hstack([first, second]),
            "inner/gate": by_hand(self.inner.layers[0], twice)[1],
        }


@pytest.mark.core
def test_gate_scores_and_summaries_of_a_subclassed_model(tmp_path):
    x, y, _ = blobs(40)
    model = Subclassed()
    model.compile("sgd", linear_model().loss)
    model.fit(x, y, epochs=2, verbose=0, callbacks=[kc.GateSummary(x, tmp_path)])
    gates, events = model.gates_by_hand(x), read_events(tmp_path / "gates")
    assert set(events) == {f"{kind}/{name}" for kind in ("gates", "gate_mean") for name in gates}
    for name, values in gates.items():
        assert_allclose(events[f"gate_mean/{name}"][1], values.mean(), rtol=1e-5)
        buckets = events[f"gates/{name}"][1]
        assert buckets[:, 2].sum() == values.size
        assert_allclose([buckets[0, 0], buckets[-1, 1]], [values.min(), values.max()], rtol=1e-4)
    expected = pd.DataFrame({name: values.sum(axis=1) for name, values in gates.items()})
    assert_allclose(kc.gate_scores(model, x, by_layer=True, batch_size=16), expected, rtol=1e-5)
    assert_allclose(kc.gate_scores(model, (x, y)), expected.sum(axis=1), rtol=1e-5)


def test_a_model_without_gates_is_refused_before_training(tmp_path):
    x, y, _ = blobs(40)
    model = linear_model(4, 4)
    with pytest.raises(ValueError, match="no Highway layer"):
        model.fit(x, y, verbose=0, callbacks=[kc.GateSummary(x, tmp_path)])
    assert int(model.optimizer.iterations.numpy()) == 0


def test_curriculum_writes_to_tensorboard(tmp_path):
    x, y, _ = blobs(40)
    policy = kc.policies.Paced(y, lambda t: 0.5, balance_classes=False)
    names = ["a", "b", "c", "d"]
    record(linear_model(4, 4), (x, y), 10, 2, policy, log_dir=tmp_path, class_names=names)
    events = read_events(tmp_path / "curriculum")
    assert events["curriculum/data_share"] == {0: 0.5, 1: 0.5}
    assert events["class_share/a"][1] == events["class_share/b"][1] == 0.5
    assert events["examples/loss"][0][:, 2].sum() == 20
    assert b"given_label" in events["top_suspects"][1].item()
    assert b"PNG" in events["data_map"][1][2]


def test_a_number_of_filters_is_not_taken_for_a_kernel_size():
    with pytest.raises(ValueError, match="no `filters`"):
        kc.layers.HighwayConv2D(32)
    assert kc.layers.HighwayConv2D((32, 32)).kernel_size == (32, 32)


def test_a_seed_generator_gives_the_two_kernels_other_values():
    layer = Highway(kernel_initializer=keras.initializers.HeNormal(keras.random.SeedGenerator(1)))
    layer.build((None, 5))
    assert not np.allclose(layer.kernel.numpy(), layer.gate_kernel.numpy())


@pytest.mark.core
def test_inside_time_distributed_the_penalty_is_that_of_the_mean_gate_and_gates_are_read():
    x = np.random.default_rng(0).normal(size=(8, 4, 5)).astype("float32")
    layer = Highway(gate_penalty=0.1, kernel_regularizer=keras.regularizers.L2(0.5))
    model = keras.Sequential(
        [keras.Input((None, 5)), keras.layers.TimeDistributed(Highway()), keras.layers.Dense(5)]
    )
    assert len(kc.gate_scores(model, x)) == 8
    model = keras.Sequential([keras.Input((4, 5)), keras.layers.TimeDistributed(layer)])
    model.compile(keras.optimizers.SGD(0.0), "mse")
    kernel, _, gate_kernel, gate_bias = layer.get_weights()
    gates = 1 / (1 + np.exp(-(x @ gate_kernel + gate_bias)))
    expected = 0.1 * gates.mean() + 0.5 * (np.sum(kernel**2) + np.sum(gate_kernel**2))
    history = model.fit(x, model.predict(x, verbose=0), epochs=2, verbose=0).history
    np.testing.assert_allclose(history["loss"], [expected] * 2, rtol=1e-5)
    np.testing.assert_allclose(kc.gate_scores(model, x), gates.sum(axis=(1, 2)), rtol=1e-5)
