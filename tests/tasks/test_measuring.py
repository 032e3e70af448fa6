"""What each task measures, against a calculation by hand, in NumPy and in the step's operations."""

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import keras_curriculum as kc
from keras_curriculum import tasks
from keras_curriculum.record.ids import Identity, make_index
from keras_curriculum.record.storage import Run
from keras_curriculum.step.device_ops import ops
from keras_curriculum.tasks.fields import Field

pytestmark = pytest.mark.core
LOG = np.log([[0.1, 0.6, 0.3], [0.7, 0.2, 0.1], [0.9, 0.05, 0.05]])
# For one example of each task: outputs, targets, counted, and some of its fields.
BY_HAND = {
    "classes": (
        LOG[0],
        2,
        True,
        {"labels": 2, "rival": 1, "margin": -np.log(2), "confidence": 0.3},
    ),
    "sequences": (
        LOG,
        [1, 1, 2],
        [True, True, False],
        {"position": 1, "length": 2, "given": 1, "rival": 0, "margin": np.log(2 / 7)},
    ),
    "multi_label": (
        [2.0, -1.0, 3.0, 9.0],
        [1.0, 1.0, 0.0, 0.0],
        [True, True, True, False],
        {"position": 2, "given": 0, "margin": -3, "other_position": 1, "num_tags": 2},
    ),
    "regression": ([1.0, 5.0], [2.0, -1.0], [True, False], {"target": 2, "prediction": 1}),
}


@pytest.mark.parametrize("name", BY_HAND)
@pytest.mark.parametrize("in_step", [False, True])
def test_a_task_measures_what_it_declares(name, in_step):
    *arguments, expected = BY_HAND[name]
    arguments = [np.array([part]) for part in arguments]
    arguments = [a.astype("float32") if a.dtype.kind == "f" else a for a in arguments]
    task = tasks.named(name)
    if in_step:
        fields = task.measure(*map(ops.convert_to_tensor, arguments), ops)
        fields = {key: keras.ops.convert_to_numpy(values) for key, values in fields.items()}
    else:
        fields = task.measure(*arguments, np)
    assert fields.keys() == task.fields.keys()
    assert all(task.fields[key].admits(values.shape[1:]) for key, values in fields.items())
    assert_allclose([fields[key][0] for key in expected], list(expected.values()), atol=1e-5)


class Highest(tasks.Task):
    name = "highest"
    fields = {
        "peak": Field(shape=(2,), running=lambda so_far, new, epoch: np.fmax(so_far, new)),
        "pair": Field("int32", shape=(None,)),
    }


def with_epochs(values):
    dynamics = kc.Dynamics(Run(Identity(make_index(None, 3))))
    for number, pair in enumerate(values):
        builder = dynamics.next_epoch(Highest())
        seen = np.array([pair, pair[::-1]])
        builder.add(np.array([2, 0]), {"loss": np.ones(2), "peak": seen, "pair": seen})
        dynamics.append(builder.build(np.ones(3, int), number))
    return dynamics


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=1, max_size=4))
def test_a_running_field_is_kept_once_and_a_shaped_one_for_each_epoch(tmp_path_factory, values):
    path = tmp_path_factory.mktemp("run") / "run.npz"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tasks, "ALL", [Highest(), *tasks.ALL])
        with_epochs(values).save(path)
        dynamics = kc.Dynamics.load(path)
        peak = np.max(values, axis=0)
        assert_array_equal(dynamics.values("peak", -1), [peak[::-1], [np.nan] * 2, peak])
        assert_array_equal(dynamics.history("pair")[:, 2], values)
        assert sum("peak" in epoch.arrays for epoch in dynamics.epochs) == 1
    with pytest.raises(kc.StorageError, match="no task named 'highest'"):
        kc.Dynamics.load(path)


def test_a_field_must_be_declared_with_its_shape():
    builder = kc.Dynamics(Run(Identity(make_index(None, 1)))).next_epoch(Highest())
    for name in ("peak", "unheard_of"):
        with pytest.raises(ValueError, match="Declare it"):
            builder.add(np.array([0]), {"loss": np.ones(1), name: np.ones((1, 3))})
