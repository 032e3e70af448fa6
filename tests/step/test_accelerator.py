"""The host must be free to run ahead of a GPU, so nothing of ours reads each step's results."""

import contextlib

import keras
import numpy as np
import pytest

import keras_curriculum as kc
from tests.helpers import classification, linear_model

STEPS = 200
X, Y = classification(8 * STEPS)


pytestmark = [
    pytest.mark.core,
    pytest.mark.skipif(keras.backend.backend() == "tensorflow", reason="its step is one graph"),
]


@contextlib.contextmanager
def counting_reads(monkeypatch):
    """Gives a list that grows by one each time that the host fetches from the device."""
    reads = []

    def count(owner, name):
        original = getattr(owner, name)

        def counted(*args, **kwargs):
            before = len(reads)
            result = original(*args, **kwargs)
            reads[before:] = [name]  # Fetching many values in one call is one wait.
            return result

        monkeypatch.setattr(owner, name, counted)

    if keras.backend.backend() == "jax":
        import jax

        count(jax, "device_get")
        for name in ("__array__", "__bool__", "__int__", "__float__", "block_until_ready"):
            count(type(keras.ops.zeros(1)), name)
    else:
        import torch

        for name in ("cpu", "item", "tolist", "nonzero", "__bool__", "__int__", "__index__"):
            count(torch.Tensor, name)
    yield reads
    monkeypatch.undo()


@pytest.mark.parametrize("arm", ["recorder", "shuffle", "auto", "rho"])
def test_no_step_waits_for_the_host(arm, monkeypatch):
    options = {"epochs": 2, "shuffle": False, "verbose": 0}
    with counting_reads(monkeypatch) as plain_reads:
        linear_model().fit(X, Y, batch_size=8, **options)
    with counting_reads(monkeypatch) as reads:
        if arm == "recorder":
            linear_model().fit(X, Y, batch_size=8, callbacks=[kc.LossRecorder((X, Y))], **options)
        else:
            policy = kc.policies.RhoLoss(np.zeros(len(Y)), 0.5) if arm == "rho" else arm
            curriculum = kc.Curriculum((X, Y), 8, policy, steps_per_epoch=STEPS)
            linear_model().fit(curriculum.dataset, callbacks=[curriculum], **options)
    assert 0 < len(reads) < len(plain_reads) + STEPS / 2
