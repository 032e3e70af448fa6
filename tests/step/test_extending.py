"""A new step rule and a new recorded field each take one small addition."""

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import keras_curriculum as kc
from keras_curriculum import tasks
from tests.helpers import classification, cross_entropy, linear_model, logits, record

pytestmark = pytest.mark.core
X, Y = classification(24)


class HighestLosses(kc.policies.StepRule):
    keep = 0.25

    def priority(self, loss, values):
        return loss


class InOrderByHighestLoss(kc.policies.Policy):
    step_rule = HighestLosses()

    def plan(self, context):
        return kc.policies.Plan(np.arange(context.size))


def test_a_step_rule_of_one_s_own_trains_on_the_highest_losses_of_each_batch():
    model, by_hand, chosen = linear_model(rate=1.0), linear_model(rate=1.0), []
    for rows in np.arange(24).reshape(3, 8):
        best = rows[np.argsort(-cross_entropy(by_hand, X[rows], Y[rows]))[:2]]
        by_hand.train_on_batch(X[best], Y[best])
        chosen += best.tolist()
    dynamics = record(model, (X, Y), 2, policy=InOrderByHighestLoss())
    assert np.flatnonzero(dynamics.counts[0]).tolist() == sorted(chosen)
    assert_allclose(model.get_weights()[0], by_hand.get_weights()[0], atol=1e-5)


@pytest.mark.parametrize("kept_outputs", [0, 10**6], ids=["in the step", "after the epoch"])
def test_a_new_field_gets_from_the_step_to_the_file(kept_outputs, monkeypatch, tmp_path):
    def measure(self, outputs, targets, counted, ops):
        added = {"top_logit": ops.max(outputs, axis=1), "least_likely": ops.argmin(outputs, axis=1)}
        return released(self, outputs, targets, counted, ops) | added

    released = tasks.Classes.measure
    monkeypatch.setattr(tasks.Classes, "measure", measure)
    monkeypatch.setitem(tasks.Classes.fields, "top_logit", tasks.fields.NUMBER)
    monkeypatch.setitem(tasks.Classes.fields, "least_likely", tasks.fields.WHOLE_NUMBER)
    monkeypatch.setattr("keras_curriculum.step.measuring.measurer._MAX_KEPT_OUTPUTS", kept_outputs)
    model = linear_model()
    record(model, (X, Y), 8, save_dir=tmp_path / "run").save(tmp_path / "run.npz")
    for path in ("run", "run.npz"):
        loaded = kc.Dynamics.load(tmp_path / path)
        assert_allclose(loaded.values("top_logit", 0), logits(model, X).max(axis=1), atol=1e-5)
        assert_array_equal(loaded.values("least_likely", 0), logits(model, X).argmin(axis=1))
        assert loaded.values("least_likely", 0).dtype == "int16"


@pytest.mark.skipif(keras.backend.backend() != "torch", reason="needs the PyTorch backend")
def test_recording_and_highway_layers_keep_a_compiled_graph_whole(monkeypatch):
    import torch

    graphs, real_compile = [], torch.compile

    def counting(graph, inputs):
        graphs.append(graph)
        return graph.forward

    def count_graphs(middle, train):
        torch.compiler.reset()
        graphs.clear()
        stack = [keras.Input((5,)), middle, keras.layers.Dense(3, "softmax")]
        model = keras.Sequential(stack)
        model.compile("sgd", "sparse_categorical_crossentropy", jit_compile=True)
        train(model)
        return len(graphs)

    monkeypatch.setattr(torch, "compile", lambda f: real_compile(f, backend=counting))
    plain = count_graphs(keras.layers.Dense(5), lambda m: m.fit(X, Y, 8, epochs=2, verbose=0))
    assert count_graphs(kc.layers.Highway(), lambda m: record(m, (X, Y), 8, 2)) == plain
