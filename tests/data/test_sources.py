"""Every kind of data, with every row accounted for."""

import gzip

import keras
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import keras_curriculum as kc
from keras_curriculum.data.sources import windows
from tests.helpers import (
    Fixed,
    classification,
    cross_entropy,
    fit,
    linear_model,
    numbered,
    record,
    witnessed_model,
)

tf = pytest.importorskip("tensorflow")

X, Y = classification()
slices = tf.data.Dataset.from_tensor_slices


@pytest.fixture
def little_memory(monkeypatch):
    """Makes these small data sets stream, in windows of about 20 rows."""
    monkeypatch.setattr("keras_curriculum.data.sources.stream.MEMORY_BYTES", 0)
    monkeypatch.setattr(windows, "WINDOW_BYTES", 560)


class Batched(keras.utils.PyDataset):
    def __init__(self, x=X, y=Y, shuffle=False):
        super().__init__()
        self.x, self.y, self.shuffle, self.order, self.reads = x, y, shuffle, np.arange(len(y)), []

    def __len__(self):
        return -(-len(self.y) // 10)

    def __getitem__(self, n):
        self.reads.append(n)
        rows = self.order[10 * n : 10 * n + 10]
        return self.x[rows], self.y[rows]

    def on_epoch_end(self):
        if self.shuffle:
            np.random.shuffle(self.order)


class Indexed:
    """As `tfds.data_source` is."""

    def __init__(self):
        self.reads = []

    def __len__(self):
        return len(Y)

    def __getitem__(self, n):
        self.reads.append(n)
        return {"x": X[n], "label": int(Y[n]), "name": f"n{n}"}


def write_records(folder):
    for number, rows in enumerate(np.array_split(np.arange(103), 3)):
        with tf.io.TFRecordWriter(str(folder / f"{number}.tfrecord")) as writer:
            for row in rows:
                writer.write(np.append(X[row], Y[row]).astype("float32").tobytes())
    return sorted(map(str, folder.glob("*.tfrecord")))


def parse(record):
    values = tf.reshape(tf.io.decode_raw(record, tf.float32), [6])
    return values[:5], tf.cast(values[5], tf.int32)


def memory_mapped(folder):
    np.save(folder / "x.npy", X)
    return np.load(folder / "x.npy", mmap_mode="r"), Y


SOURCES = {
    "memmap": lambda folder: (memory_mapped(folder), {}),
    "pandas": lambda _: ((pd.DataFrame(X.astype("float64")), pd.Series(Y)), {}),
    "sparse": lambda _: ((scipy.sparse.csr_matrix(X), Y.tolist()), {}),
    "unbatched": lambda _: (slices((X, Y)), {}),
    "batched_unknown_length": lambda _: (slices((X, Y)).filter(lambda *_: True).batch(7), {}),
    "record_stream": lambda f: (tf.data.TFRecordDataset(write_records(f)), {"transform": parse}),
    "record_files": lambda f: (kc.sources.TFRecords(write_records(f), parse), {}),
    "py_dataset": lambda _: (Batched(), {}),
    "indexed": lambda _: (Indexed(), {"transform": lambda e: (e["x"], e["label"])}),
}


@pytest.mark.parametrize("kind", SOURCES)
@pytest.mark.parametrize(
    "policy",
    [
        kc.policies.SelfPaced(pacing=lambda t: 0.3),
        kc.policies.RhoLoss(np.zeros(103), keep=0.5),
        kc.policies.InfoBatch(until=1),
    ],
    ids=lambda policy: type(policy).__name__,
)
def test_each_source_files_each_loss_under_its_id(kind, policy, tmp_path, little_memory):
    (data, options), model = SOURCES[kind](tmp_path), linear_model()
    ids = [f"id{n}" for n in range(103)]
    dynamics = record(model, data, 8, 2, policy, ids=ids, **options)
    expected, observed = cross_entropy(model, X, Y), ~np.isnan(dynamics.loss)
    assert_allclose(dynamics.loss[observed], np.stack([expected] * 2)[observed], atol=1e-5)
    assert observed[0].all() and observed[1].sum() > 50
    assert dynamics.scores()["mean_loss"].idxmax() == ids[expected.argmax()]


@pytest.mark.core
@pytest.mark.parametrize("make", [lambda data: slices(data), lambda data: Batched(*data)])
def test_windows_serve_exactly_the_planned_rows_with_their_weights(make, little_memory):
    class Weighted(Fixed):
        weighted = True

        def plan(self, context):
            rows = super().plan(context).rows
            return kc.policies.Plan(rows, rows % 7)

    x, y = numbered(300)
    plan = np.random.default_rng(0).choice(np.arange(0, 300, 3), 300)
    model, witness = witnessed_model()
    record(model, make((x, y + 0.5)), 10, policy=Weighted(plan))
    assert_array_equal(np.sort(witness.rows()), np.sort(plan))
    assert not np.array_equal(witness.rows(), np.sort(plan))
    expected = np.mean((plan - 0.5) ** 2 * (plan % 7))
    assert_allclose(model.history.history["loss"], [expected], rtol=1e-5)


def test_a_small_stream_follows_the_plan_s_order():
    model, witness = witnessed_model()
    plan = np.random.default_rng(0).permutation(50)
    record(model, slices(numbered(50)).batch(8), 8, policy=Fixed(plan))
    assert_array_equal(witness.rows(), plan)


def test_a_long_stream_sorted_by_class_is_still_mixed(little_memory):
    order = np.argsort(Y, kind="stable")
    model, curriculum = linear_model(), kc.Curriculum(slices((X[order], Y[order])), 16, seed=0)
    assert set(next(iter(curriculum.dataset))[1].numpy()) == {0, 1, 2}
    assert_allclose(fit(model, curriculum).loss[0], cross_entropy(model, X, Y)[order], atol=1e-5)


def test_unselected_rows_are_never_read():
    indexed, batched = Indexed(), Batched()
    for data, options in ((indexed, {"transform": lambda e: (e["x"], e["label"])}), (batched, {})):
        curriculum = kc.Curriculum(data, 8, Fixed([4, 41, 42]), **options)
        data.reads.clear()
        fit(linear_model(), curriculum)
    assert set(indexed.reads) == {4, 41, 42}
    assert sorted(batched.reads) == [0, 4]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (lambda: slices((X, Y)).shuffle(10, seed=1).batch(8), r"Remove its `\.shuffle"),
        (lambda: slices((X, Y)).repeat(), "never ends"),
        (lambda: slices((X, Y)).take(0), "empty"),
        (lambda: slices((X, X)).batch(8, drop_remainder=True), "batched=True"),
        (lambda: Batched(shuffle=True), "shuffling off"),
        (lambda: iter(X), "from_generator"),
        (lambda: {"train": slices(X)}, r"data\['train'\]"),
        (lambda: (pd.Series(["a", None]), [0, 1]), "row 1 holds"),
    ],
)
def test_what_cannot_be_served_is_refused_with_the_way_out(data, message):
    with pytest.raises(ValueError, match=message):
        kc.Curriculum(data(), 8)


def test_a_stream_that_changes_later_stops_the_run(little_memory):
    shift = tf.Variable(0.0)
    curriculum = kc.Curriculum(slices((X, Y)).map(lambda x, y: (x + shift, y)), 8)
    shift.assign(1.0)
    with pytest.raises(ValueError, match="other examples"):
        fit(linear_model(), curriculum)
    assert curriculum.dynamics.num_epochs == 0


def test_sequences_of_different_lengths_are_padded_on_request():
    sentences = tf.data.Dataset.range(1, 12).map(lambda n: (tf.range(1, n + 1), n % 3))
    stack = [keras.layers.Embedding(12, 5, mask_zero=True), keras.layers.GlobalAveragePooling1D()]
    model = keras.Sequential([*stack, keras.layers.Dense(3)])
    model.compile(keras.optimizers.SGD(0.0), linear_model().loss)
    with pytest.raises(ValueError, match="padding="):
        kc.Curriculum(sentences, 4)
    dynamics = record(model, sentences, 4, padding=0)
    means = [model.get_weights()[0][1 : n + 1].mean(axis=0) for n in range(1, 12)]
    assert_allclose(dynamics.loss[0], cross_entropy(model, means, np.arange(1, 12) % 3), atol=1e-5)


def test_ids_come_from_a_pandas_index_or_from_the_examples():
    frame = pd.DataFrame(X, index=np.arange(103)[::-1] * 2)
    assert kc.Curriculum((frame, Y), 8).dynamics.ids[0] == 204
    options = {"ids": lambda e: e["name"], "transform": lambda e: (e["x"], e["label"])}
    assert kc.Curriculum(Indexed(), 8, **options).dynamics.ids[7] == "n7"


def test_labels_behind_a_transform_are_balanced(tmp_path):
    policy = kc.policies.Paced(Y, lambda t: 0.3)
    dynamics = record(
        linear_model(), kc.sources.TFRecords(write_records(tmp_path), parse), 8, 1, policy
    )
    assert_allclose(np.bincount(Y[dynamics.counts[0] > 0]), 0.3 * np.bincount(Y), atol=1.1)


def test_compressed_and_truncated_records_are_refused_by_name(tmp_path):
    write_records(tmp_path)
    content = (tmp_path / "0.tfrecord").read_bytes()
    for damaged in (gzip.compress(content), content[:-3]):
        (tmp_path / "0.tfrecord").write_bytes(damaged)
        with pytest.raises(ValueError, match=r"0\.tfrecord is compressed, truncated"):
            kc.sources.TFRecords(tmp_path / "*.tfrecord")


def test_an_array_beyond_two_gigabytes(tmp_path):
    x = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", "float32", (600, 1_000_000))
    x[599, 0] = 3
    model, _ = witnessed_model()
    options = {"steps_per_epoch": 1, "batch_transform": lambda x, y: (x[:, :1], y)}
    dynamics = record(model, (x, np.zeros((600, 1))), 2, policy=Fixed([599, 0]), **options)
    assert_array_equal(dynamics.loss[0, [0, 599]], [0, 9])


def test_an_image_folder_names_the_planted_file(tmp_path):
    rng = np.random.default_rng(0)
    for name, level in (("dark", 40), ("light", 215)):
        (tmp_path / name).mkdir()
        for n in range(30):
            pixels = (255 - level if (name, n) == ("dark", 17) else level) + rng.integers(
                -30, 30, (4, 4, 3)
            )
            Image.fromarray(pixels.astype("uint8")).save(tmp_path / name / f"{n}.png")
    keras_folder = keras.utils.image_dataset_from_directory
    with pytest.raises(ValueError, match=r"sources\.ImageFolder"):
        kc.Curriculum(keras_folder(tmp_path, image_size=(4, 4)), 8)
    ours = kc.sources.ImageFolder(tmp_path, image_size=(4, 4))
    for data in (ours, keras_folder(tmp_path, image_size=(4, 4), shuffle=False)):
        stack = [keras.layers.Rescaling(1 / 128, -1), keras.layers.Flatten(), keras.layers.Dense(2)]
        model = keras.Sequential(stack)
        model.compile(keras.optimizers.SGD(0.05), linear_model().loss)
        dynamics = record(model, data, 8, epochs=5)
        assert dynamics.label_issues().index[0] == str(tmp_path / "dark" / "17.png")
        assert dynamics.run.class_names == ["dark", "light"]
    split = {"validation_split": 0.25, "subset": "training", "seed": 3}
    expected = keras_folder(tmp_path, **split).file_paths
    assert kc.sources.ImageFolder(tmp_path, **split).file_paths == sorted(expected)


def test_a_repeated_pandas_index_is_refused_unless_ids_are_given():
    x, y = classification(20)
    table = pd.DataFrame(x, index=np.arange(20) % 10)
    with pytest.raises(ValueError, match="reset_index"):
        kc.Curriculum((table, y), 8)
    assert kc.Curriculum((table, y), 8, ids=range(5, 25)).dynamics.ids[0] == 5


@pytest.mark.parametrize("encode", [np.array, lambda y: np.eye(3)[y]])
def test_labels_that_are_edited_in_place_are_refused_before_training(encode):
    x, y = classification(20)
    y = encode(y)
    model = linear_model(loss="mse")
    curriculum = kc.Curriculum((x, y), 8, transform=lambda x, y: (x, tf.zeros(3)))
    fit(model, curriculum)
    y[3] += 1
    with pytest.raises(kc.RecordingError, match="labels have changed"):
        fit(model, curriculum)
    assert curriculum.dynamics.num_epochs == 1


def test_mistaken_arguments_are_named():
    x, y = classification(20)
    with pytest.raises(ValueError, match="as one tuple"):
        kc.Curriculum(x, y, 8)
    with pytest.raises(ValueError, match="must be a list"):
        kc.Curriculum((x, y), 8, class_names={0: "a", 1: "b", 2: "c"})


def test_an_array_above_two_gigabytes_is_read_by_row():
    rows = np.arange(2100, dtype="float32")
    x = np.broadcast_to(rows[:, None], (2100, 2**18))  # Large in all but memory.
    assert x.nbytes > 2**31
    model, _ = witnessed_model()
    options = {"batch_transform": lambda x, y: (x[:, :1], y), "steps_per_epoch": 2}
    dynamics = record(model, (x, 0 * rows), batch_size=4, **options)
    drawn = dynamics.counts[0] > 0
    assert drawn.sum() == 8
    assert_allclose(dynamics.loss[0, drawn], rows[drawn] ** 2)
