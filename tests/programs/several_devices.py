"""Records on SETUP and saves in FOLDER: `several_devices.py FOLDER SETUP [PORT PROCESS]`."""

import sys
from pathlib import Path

folder, setup = Path(sys.argv[1]), sys.argv[2]
if setup == "processes":
    import jax

    jax.config.update("jax_cpu_collectives_implementation", "gloo")
    address = f"127.0.0.1:{sys.argv[3]}"
    jax.distributed.initialize(address, 2, int(sys.argv[4]), coordinator_bind_address=address)

import keras  # noqa: E402
import numpy as np  # noqa: E402
import tensorflow as tf  # noqa: E402

import keras_curriculum as kc  # noqa: E402
from tests import helpers  # noqa: E402


def train_all(build_model):
    x, y = helpers.classification()
    policies = {
        "self_paced": kc.policies.SelfPaced(pacing=lambda t: 0.5),
        "rho": kc.policies.RhoLoss(np.linspace(0, 1, 103), keep=0.5),
    }
    for name, policy in policies.items():
        helpers.record(build_model(), (x, y), 16, 3, policy, seed=1, save_dir=folder / name)


def build_model():
    # Keras weights TensorFlow's replicas equally, whatever their share of an uneven batch; a sum
    # does not depend on the split.
    on_tensorflow = keras.backend.backend() == "tensorflow"
    reduction = "sum" if on_tensorflow else "sum_over_batch_size"
    fused = 1 if on_tensorflow else 2  # Plain `fit` cannot fuse steps under MirroredStrategy.
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True, reduction=reduction)
    return helpers.linear_model(rate=0.02, loss=loss, steps_per_execution=fused)


if setup == "mirrored":
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
        train_all(build_model)
else:
    if setup != "single":
        keras.distribution.set_distribution(keras.distribution.DataParallel())
        assert keras.distribution.distribution().device_mesh.devices.size == 2
    train_all(build_model)
