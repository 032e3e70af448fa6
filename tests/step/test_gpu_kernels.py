"""The step must be able to run on a GPU. These tests need none.

With XLA, it must compile, and use no variable that TensorFlow keeps on the host. Without XLA, each
operation is looked up in the kernel registry of TensorFlow's CUDA build (`make test-cuda`).
"""

import collections

import keras
import numpy as np
import pytest
from keras import layers, losses, ops

import keras_curriculum as kc
from tests.helpers import record, tensorflow_only, tf

pytestmark = tensorflow_only
needs_cuda_build = pytest.mark.skipif(
    keras.backend.backend() != "tensorflow" or not tf.test.is_built_with_cuda(),
    reason="needs the CUDA build",
)
RNG = np.random.default_rng(0)
SIZE = 12
ROWS, STEPS = RNG.normal(size=(SIZE, 3)), RNG.normal(size=(SIZE, 5, 3))
CLASSES, TAGS = np.arange(SIZE) % 4, RNG.integers(4, size=(SIZE, 5))
SPARSE = "sparse_categorical_crossentropy"


def without_missing(target, output):
    return ops.mean(ops.where(target > -1, ops.square(target - output), 0.0), axis=-1)


# For each task: inputs, targets, units, activation and loss.
CASES = {
    "classes": (ROWS, CLASSES, 4, "softmax", SPARSE),
    "classes, one-hot": (ROWS, np.eye(4)[CLASSES], 4, "softmax", "categorical_crossentropy"),
    "classes, binary": (ROWS, CLASSES % 2, 1, "sigmoid", "binary_crossentropy"),
    "sequences": (STEPS, TAGS, 4, "softmax", losses.SparseCategoricalCrossentropy(ignore_class=3)),
    "multi_label": (ROWS, TAGS % 2, 5, "sigmoid", "binary_crossentropy"),
    "regression": (ROWS, ROWS[:, :2] * 2, 2, None, "mse"),
    "regression, own loss": (ROWS, abs(ROWS[:, :2]), 2, None, without_missing),
    "masks": (STEPS.reshape(SIZE, 5, 1, 3), TAGS[..., None], 4, "softmax", SPARSE),
    "generated_text": (STEPS, TAGS, 600, "softmax", SPARSE),
    "loss_only": (ROWS, ROWS, 3, None, "mse"),
}


class Smoothed(kc.policies.Policy):
    weighted = True

    def plan(self, context):
        rows = np.arange(context.size)
        return kc.policies.Plan(rows, rows % 3, targets=np.full((context.size, 2), 0.5))


ARMS = {
    "recorder": None,
    "shuffle": "shuffle",
    "weights and targets": Smoothed(),
    "step rule": kc.policies.RhoLoss(np.zeros(SIZE), 0.5),
}


class GraphNoter(layers.Layer):
    def call(self, x, training=False):
        if training:
            type(self).graph = tf.compat.v1.get_default_graph()
        return x


def traced_step(case, arm, jit_compile):
    """The graph of one training step."""
    x, y, units, activation, loss = CASES[case]
    x, y = x.astype("float32"), y.astype("float32")
    stack = [keras.Input(x.shape[1:]), GraphNoter(), layers.Dense(units, activation)]
    model = keras.Sequential(stack)
    model.compile("sgd", loss, jit_compile=jit_compile)
    if arm in ("plain", "recorder"):
        callbacks = [kc.LossRecorder((x, y))] if arm == "recorder" else []
        model.fit(x, y, batch_size=6, verbose=0, callbacks=callbacks)
        dynamics = callbacks[0].dynamics if callbacks else None
    else:
        class_weight = {0: 2.0} if case.startswith("classes") else None
        dynamics = record(model, (x, y), 6, policy=ARMS[arm], class_weight=class_weight)
    if dynamics:
        assert dynamics.task.name == case.split(",")[0]
        assert np.isfinite(dynamics.loss).all() and (arm != "recorder" or dynamics.counts.all())
    return GraphNoter.graph


def gpu_kernel(operation):
    from tensorflow.python.framework import kernels

    def admits(constraint):
        wanted = operation.node_def.attr[constraint.name]
        return set(wanted.list.type or [wanted.type]) <= set(constraint.allowed_values.list.type)

    found = kernels.get_registered_kernels_for_op(operation.type).kernel
    usable = [k for k in found if not k.label and all(map(admits, k.constraint))]
    return next((k for kind in ("GPU", "DEFAULT") for k in usable if k.device_type == kind), None)


def on_host(operation, kernel, arguments):
    """For each input or output, whether it lies in the host's memory."""
    attributes = operation.node_def.attr
    return [
        kernel is None or argument.name in kernel.host_memory_arg
        for argument in arguments
        for _ in range(
            attributes[argument.number_attr].i
            if argument.number_attr
            else len(attributes[argument.type_list_attr].list.type) or 1
        )
    ]


def copies_to_the_host(graph):
    """Counts the operations that take a batch's or a variable's values off the device."""
    copies, varying, lies_on_host = collections.Counter(), set(), {}
    for operation in graph.get_operations():
        kernel, definition = gpu_kernel(operation), operation.op_def
        places = on_host(operation, kernel, definition.output_arg)
        if operation.type == "Placeholder":
            places = [operation.outputs[0].dtype in (tf.int32, tf.resource)]
        lies_on_host |= dict(zip((t.name for t in operation.outputs), places, strict=False))
        inputs = [tensor.name for tensor in operation.inputs]
        is_of_values = not operation.type.startswith(("Shape", "Size", "Rank"))
        if operation.type == "Placeholder" or (is_of_values and varying & set(inputs)):
            varying |= {tensor.name for tensor in operation.outputs}
        needs = zip(inputs, on_host(operation, kernel, definition.input_arg), strict=False)
        if any(wanted and name in varying and not lies_on_host[name] for name, wanted in needs):
            copies[operation.type] += 1
    return copies


@pytest.fixture(autouse=True)
def as_on_a_gpu(monkeypatch):
    monkeypatch.setattr("keras_curriculum.step.backends.on_tensorflow.has_gpu", lambda: True)


@pytest.fixture(params=["measured in the step", "measured after the epoch"])
def anywhere(request, monkeypatch):
    if request.param == "measured in the step":
        monkeypatch.setattr("keras_curriculum.step.measuring.measurer._MAX_KEPT_OUTPUTS", 0)


def test_every_task_has_a_case():
    assert {case.split(",")[0] for case in CASES} == {task.name for task in kc.tasks.ALL} - {
        "unlabelled"
    }


@pytest.mark.cuda
@needs_cuda_build
@pytest.mark.parametrize("arm", ARMS)
@pytest.mark.parametrize("case", CASES)
def test_without_xla_no_more_leaves_the_device_than_in_plain_fit(case, arm, anywhere):
    plain = copies_to_the_host(traced_step(case, "plain", False))
    passes = 3 if arm == "step rule" else 2  # Of Keras's own loss, which may copy.
    allowed = collections.Counter({name: passes * count for name, count in plain.items()})
    assert not copies_to_the_host(traced_step(case, arm, False)) - allowed


@pytest.mark.cuda
@needs_cuda_build
@pytest.mark.parametrize("arm", ARMS)
@pytest.mark.parametrize("case", CASES)
def test_with_xla_it_compiles_and_its_variables_lie_on_the_device(case, arm, monkeypatch):
    monkeypatch.setattr("keras_curriculum.step.measuring.measurer._MAX_KEPT_OUTPUTS", 0)
    for variable in traced_step(case, arm, True).variables:
        with tf.Graph().as_default():
            handle = tf.raw_ops.VarHandleOp(dtype=variable.dtype, shape=variable.shape)
        assert gpu_kernel(handle.op), variable


@pytest.mark.cuda
@needs_cuda_build
def test_the_check_notices_int32_arithmetic():
    def halved(dtype):
        function = tf.function(lambda x: tf.cast(x, dtype) * 2)
        return function.get_concrete_function(tf.TensorSpec([None])).graph

    assert copies_to_the_host(halved(tf.int32))["Mul"] == 1
    assert not copies_to_the_host(halved(tf.int64))


@pytest.mark.core
@pytest.mark.parametrize("jit_compile", [False, True])
def test_the_step_has_no_int32_variable_and_no_xla_of_its_own(jit_compile, monkeypatch):
    monkeypatch.setitem(CASES, "classes", (ROWS, CLASSES, 300, "softmax", SPARSE))
    monkeypatch.setattr("keras_curriculum.step.measuring.measurer._MAX_KEPT_OUTPUTS", 0)
    graph = traced_step("classes", "recorder", jit_compile)
    assert len(graph.variables) > 2 and tf.int32 not in {v.dtype for v in graph.variables}
    assert not any("_XlaMustCompile" in op.node_def.attr for op in graph.get_operations())
