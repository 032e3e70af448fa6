"""Trains six epochs in FOLDER, and kills itself at POINT: `killed_run.py FOLDER POINT`."""

import os
import signal
import sys
from pathlib import Path

import keras
import numpy as np

import keras_curriculum as kc
from tests.helpers import blobs, linear_model

folder, point = Path(sys.argv[1]), sys.argv[2]
x, y, _ = blobs(200, wrong=0.2)
curriculum = kc.Curriculum((x, y), 20, "auto", save_dir=folder / "record", seed=1)
model = linear_model(4, 4, rate=0.5)


def die_if(name, epoch):
    if point == f"{name}-{epoch}":
        os.kill(os.getpid(), signal.SIGKILL)


def die_mid_epoch(batch, logs):
    if batch == 4:
        die_if("step", curriculum.dynamics.num_epochs)


def write_then_die(file, array, **options):
    write_array(file, array, **options)
    if array.dtype == "float32":
        die_if("saving", curriculum.dynamics.num_epochs)


write_array, np.lib.format.write_array = np.lib.format.write_array, write_then_die
on = keras.callbacks.LambdaCallback
callbacks = [
    on(on_epoch_end=lambda epoch, _: die_if("before_backup", epoch)),
    keras.callbacks.BackupAndRestore(str(folder / "backup")),
    on(on_epoch_end=lambda epoch, _: die_if("after_backup", epoch)),
    on(on_train_batch_begin=die_mid_epoch),
    curriculum,
]
model.fit(curriculum.dataset, epochs=6, shuffle=False, verbose=0, callbacks=callbacks)
