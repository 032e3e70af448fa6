import keras
import numpy as np
import pytest
from keras import layers
from numpy.testing import assert_allclose, assert_array_equal

import keras_curriculum as kc
from keras_curriculum.layers import Highway, HighwayConv2D
from tests.helpers import blobs, linear_model

X, Y, _ = blobs(200)


def shut(layer, units):
    bias = np.zeros(layer.gate_offset.shape, "float32")
    bias[units] = -40
    layer.gate_offset.assign(bias)


@pytest.mark.core
@pytest.mark.parametrize(
    ("kind", "shape", "window"), [(Highway, (4,), 1), (HighwayConv2D, (3, 3, 4), 9)]
)
def test_shut_layers_and_units_go_and_the_function_stays(kind, shape, window, tmp_path):
    x = np.random.default_rng(0).normal(size=(30, *shape)).astype("float32")
    stack = [kind(name="closed"), kind(name="partly"), kind(name="open", gate_bias=0.0)]
    model = keras.Sequential([keras.Input(shape), *stack, layers.Flatten(), layers.Dense(4)])
    model.compile("adam", linear_model().loss)
    shut(stack[0], slice(None))
    shut(stack[1], [0, 2, 3])
    before = model.get_weights()

    pruned, report = kc.prune_highway(model, x, return_report=True, verbose=0)
    assert report.layers["kept"].to_dict() == {"closed": 0, "partly": 1, "open": 4}
    assert model.count_params() - pruned.count_params() == 7 * 2 * (4 * window + 1)
    assert report.max_change < 1e-5 and "Removed 1 of 3" in str(report)
    assert_allclose(pruned.predict(x, verbose=0), model.predict(x, verbose=0), atol=1e-5)

    pruned.fit(x, Y[:30], verbose=0)
    pruned.save(tmp_path / "pruned.keras")
    loaded = keras.saving.load_model(tmp_path / "pruned.keras")
    assert_allclose(loaded.predict(x, verbose=0), pruned.predict(x, verbose=0), atol=1e-6)
    for old, new in zip(before, model.get_weights(), strict=True):
        assert_array_equal(old, new)
    assert kc.prune_highway(pruned, x, verbose=0).get_layer("partly").open_units == (1,)


def test_nested_shared_and_stateful_layers_are_rebuilt():
    normalize, shared, last = layers.Normalization(), Highway(), Highway(name="out")
    normalize.adapt(X)
    inner = keras.Sequential([keras.Input((4,)), Highway()])
    inputs = keras.Input((4,))
    hidden = shared(inner(shared(normalize(inputs))))
    model = keras.Model(inputs, last(layers.Dense(4)(hidden + inputs)))
    shut(shared, [1])
    shut(inner.layers[0], slice(None))
    shut(last, slice(None))
    pruned = kc.prune_highway(model, X, verbose=0)
    assert model.count_params() - pruned.count_params() == 9 * 2 * 5
    assert pruned.output_names == ["out"]
    assert_allclose(pruned.predict(X, verbose=0), model.predict(X, verbose=0), atol=1e-5)


def test_max_drop_bounds_the_validation_metric():
    model = keras.Sequential([keras.Input((4,)), Highway(), Highway(), layers.Dense(4)])
    model.compile(keras.optimizers.Adam(0.05), linear_model().loss, metrics=["accuracy"])
    model.fit(X, Y, epochs=5, verbose=0)
    loss = model.evaluate(X, Y, verbose=0)[0]
    options = {"validation_data": (X, Y), "metric": "loss", "verbose": 0}
    tight, loose = (kc.prune_highway(model, X, max_drop=drop, **options) for drop in (0.02, 99))
    assert tight.evaluate(X, Y, verbose=0)[0] <= loss + 0.02 + 1e-6
    assert tight.count_params() > loose.count_params() == 20


def test_max_weights_keeps_the_most_active_units_that_fit():
    first, second = Highway(name="first"), Highway(name="second")
    model = keras.Sequential([keras.Input((4,)), first, second, layers.Dense(4)])
    shut(first, [0, 1, 2])
    shut(second, [3])
    # The last layer has 20 weights, and each unit 10.
    pruned = kc.prune_highway(model, X, max_weights=69, verbose=0)
    assert pruned.count_params() == 60
    assert [layer.open_units for layer in pruned.layers[:2]] == [(3,), (0, 1, 2)]
    assert kc.prune_highway(model, X, max_weights=100, verbose=0).count_params() == 100
    with pytest.raises(ValueError, match="at least 20"):
        kc.prune_highway(model, X, max_weights=19)


def test_a_subclassed_model_is_refused_with_the_reason():
    class Own(keras.Model):
        def __init__(self):
            super().__init__()
            self.gate = Highway(name="inside")

        def call(self, x):
            return self.gate(x)

    with pytest.raises(ValueError, match=r"inside.*subclassed"):
        kc.prune_highway(Own(), X)


def test_time_distributed_layers_and_custom_losses_and_metrics_survive():
    def own_loss(y_true, y_pred):
        return keras.ops.mean(keras.ops.abs(y_true - y_pred), axis=-1)

    def closeness(y_true, y_pred):
        return -own_loss(y_true, y_pred)

    closed, partly, x = Highway(), Highway(), X.reshape(100, 2, 4)
    model = keras.Sequential([keras.Input((2, 4)), *map(layers.TimeDistributed, (closed, partly))])
    model.compile("adam", own_loss, metrics=[closeness])
    shut(closed, slice(None))
    shut(partly, [0])
    options = {"validation_data": (x, x), "return_report": True, "verbose": 0}
    pruned, report = kc.prune_highway(model, x, mode="max", **options)
    assert pruned.count_params() == 30 and report.metric[0] == "closeness"
    assert_allclose(pruned.evaluate(x, x, verbose=0), model.evaluate(x, x, verbose=0), rtol=1e-5)
