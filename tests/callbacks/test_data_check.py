"""A recorder whose rows are prepared otherwise than `fit`'s is refused. Augmentation is not."""

import keras
import numpy as np
import pytest
from keras import layers
from sklearn.datasets import load_digits

import keras_curriculum as kc

pytestmark = pytest.mark.core
DIGITS = load_digits()
X, Y = (
    (DIGITS.data[:1024] / 16).astype("float32"),
    np.eye(10, dtype="float32")[DIGITS.target[:1024]],
)
RNG = np.random.default_rng(0)


class Pipeline(keras.utils.PyDataset):
    def __init__(self, change, size=1024):
        super().__init__()
        self.change, self.size, self.served = change, size, 0

    def __len__(self):
        return self.size // 64

    def __getitem__(self, n):
        self.served += 1
        rows = slice(64 * n, 64 * n + 64)
        return tuple(part.astype("float32") for part in self.change(X[rows], Y[rows]))


def trained(pipeline, recorder, epochs=4, *extra, **options):
    model = keras.Sequential([layers.Dense(64, "relu"), *extra, layers.Dense(10, "softmax")])
    model.compile(keras.optimizers.Adam(0.02), "categorical_crossentropy", **options)
    model.fit(pipeline, epochs=epochs, verbose=0, callbacks=[recorder])
    return recorder.dynamics


def mix_up(x, y):
    share, other = RNG.beta(1, 1, (len(x), 1)), RNG.permutation(len(x))
    return share * x + (1 - share) * x[other], share * y + (1 - share) * y[other]


@pytest.mark.parametrize("options", [{}, {"inference": True}])
@pytest.mark.parametrize("steps_per_execution", [1, 3])
def test_a_forgotten_scale_is_refused_before_anything_is_recorded(options, steps_per_execution):
    pipeline, recorder = Pipeline(lambda x, y: (x, y)), kc.LossRecorder((255 * X, Y), **options)
    with pytest.raises(kc.RecordingError, match=r"about 255 in size.*`transform`"):
        trained(pipeline, recorder, steps_per_execution=steps_per_execution)
    assert recorder.dynamics.num_epochs == 0


@pytest.mark.parametrize(
    "change",
    [
        lambda x, y: (2 * x - 1, y),
        lambda x, y: ((x - X.mean(0)) / (X.std(0) + 0.2) + RNG.normal(0, 0.1, x.shape), y),
        lambda x, y: (x, np.roll(y, 1, axis=1)),
        lambda x, y: (x.reshape(-1, 8, 8).transpose(0, 2, 1).reshape(-1, 64), y),
    ],
    ids=["centred", "standardized and noisy", "other class order", "transposed"],
)
def test_a_change_that_the_model_depends_on_is_refused(change):
    with pytest.raises(kc.RecordingError, match="`transform`"):
        trained(Pipeline(change), kc.LossRecorder((X, Y)))


@pytest.mark.parametrize("is_held_out", [False, True], ids=["trained rows", "held-out rows"])
@pytest.mark.parametrize(
    "change",
    [
        mix_up,
        lambda x, y: (x + RNG.normal(0, 0.5, x.shape), y),
        lambda x, y: (x * (RNG.random(x.shape) < 0.6) * RNG.uniform(0.5, 1.5), y),
        lambda x, y: (x, 0.8 * y + 0.02),
    ],
    ids=["MixUp", "noise", "erasing and brightness", "smoothing"],
)
def test_augmentation_goes_on_recording(change, is_held_out):
    rows = slice(256, None) if is_held_out else slice(256)
    recorder, norm = kc.LossRecorder((X[rows], Y[rows])), layers.BatchNormalization()
    dynamics = trained(Pipeline(change, 256), recorder, 8, norm)
    assert dynamics.from_inference.mean() > 0.9 and dynamics.values("correct", -1).mean() > 0.3


def test_rows_that_are_meant_to_differ_can_be_recorded():
    recorder = kc.LossRecorder((255 * X, Y), check_data=False)
    assert trained(Pipeline(lambda x, y: (x, y)), recorder, 1).from_inference.all()
