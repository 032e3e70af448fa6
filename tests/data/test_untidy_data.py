"""Data as it really comes: of mixed lengths, with gaps, or damaged."""

import threading
import types

import keras
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import keras_curriculum as kc
from keras_curriculum.data import batches
from keras_curriculum.data.examples import Examples
from keras_curriculum.data.sources import windows
from tests import stored_data
from tests.helpers import classification, cross_entropy, linear_model, record

tf = pytest.importorskip("tensorflow")

X, Y = classification(24)
SENTENCES = [list(range(1, 2 + n // 4)) for n in range(24)]


class Buckets(keras.utils.PyDataset):
    """Each batch has its own length, and one has its own size."""

    starts = (0, 4, 8, 10, 12, 16, 20, 24)

    def __len__(self):
        return len(self.starts) - 1

    def __getitem__(self, n):
        rows = slice(*self.starts[n : n + 2])
        return np.array(SENTENCES[rows]), Y[rows]


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ((SENTENCES, Y), {}),
        (([np.array(s) for s in SENTENCES], Y), {"batch_transform": lambda x, y: (x, y)}),
        ((pd.Series(SENTENCES), Y), {"transform": lambda x, y: (x[::-1], y)}),
        (Buckets(), {}),
        (stored_data.Indexed(SENTENCES, Y), {}),
    ],
)
def test_sequences_of_mixed_length_are_padded_from_every_source(data, options):
    stack = [keras.layers.Embedding(9, 5, mask_zero=True), keras.layers.GlobalAveragePooling1D()]
    model = keras.Sequential([*stack, keras.layers.Dense(3)])
    model.compile(keras.optimizers.SGD(0.0), linear_model().loss)
    dynamics = record(model, data, 5, padding=0, **options)
    means = [model.get_weights()[0][sentence].mean(axis=0) for sentence in SENTENCES]
    assert_allclose(dynamics.loss[0], cross_entropy(model, means, Y), atol=1e-5)
    with pytest.raises(ValueError, match="padding="):
        kc.Curriculum(data, 5, **options)


def test_each_part_of_an_example_may_have_its_own_padding():
    x, y = next(Examples(([[1], [2, 3]], [[4], [5, 6]]), 2, padding=(0, -1)).read_all())
    assert (x.tolist(), y.tolist()) == ([[1, 0], [2, 3]], [[4, -1], [5, 6]])


@given(st.lists(st.integers(1, 9), min_size=1, max_size=8), st.integers(1, 12))
def test_blocks_are_cut_into_batches_without_loss(sizes, batch_size):
    rows = np.arange(sum(sizes))
    cut = list(batches.cut(np.split(rows, np.cumsum(sizes)[:-1]), batch_size))
    assert [batch.tolist() for batch in cut] == [
        rows[n : n + batch_size].tolist() for n in range(0, len(rows), batch_size)
    ]


@given(st.lists(st.integers(0, 39), min_size=1, max_size=120), st.integers(1, 50))
def test_a_stream_gives_exactly_the_arranged_rows(plan, window):
    stream = STREAM
    stream._window = window
    rows = np.array(plan)[stream.arrange(np.array(plan), None)]
    assert sorted(rows) == sorted(plan)
    assert np.concatenate(list(stream.blocks(rows, 1))).tolist() == rows.tolist()


with pytest.MonkeyPatch.context() as patch:
    patch.setattr("keras_curriculum.data.sources.stream._MAX_CHUNK_ROWS", 7)
    STREAM = kc.sources.Stream(tf.data.Dataset.range(40).batch(3), batched=True)


@pytest.mark.parametrize("use_multiprocessing", [False, True])
def test_a_py_dataset_is_read_by_its_workers(use_multiprocessing):
    class Telling(keras.utils.PyDataset):
        def __len__(self):
            return 6

        def __getitem__(self, n):
            if not use_multiprocessing and together:
                together.wait(10)  # It passes only if two are read at the same time.
            return X[4 * n : 4 * n + 4], Y[4 * n : 4 * n + 4]

    together = None
    examples = Examples(Telling(workers=2, use_multiprocessing=use_multiprocessing), 24)
    together = threading.Barrier(2)
    assert_array_equal(next(examples.read_all())[0], X)


def test_bytes_keep_their_trailing_zeros():
    items = stored_data.Indexed([b"a\0\0", b"b\0"], [0, 1])
    assert next(Examples(items, 2).read_all())[0].tolist() == [b"a\0\0", b"b\0"]


def test_a_seeded_random_transform_repeats():
    def first_batch():
        keras.utils.set_random_seed(0)
        noise = lambda x, y: (x + tf.reduce_mean(tf.random.normal([20_000])), y)  # noqa: E731
        curriculum = kc.Curriculum((np.zeros((400, 1)), np.zeros(400)), 400, transform=noise)
        return next(iter(curriculum.dataset))[0].numpy()

    assert_array_equal(first_batch(), first_batch())
    assert len(np.unique(first_batch())) > 390


@pytest.mark.parametrize("option", ["transform", "batch_transform"])
def test_a_transform_may_branch_on_a_tensor_as_in_dataset_map(option):
    def without_sign(x, y):
        if tf.reduce_sum(x) < 0:
            x = -x
        return x, y

    x = np.array([[-1.0], [-2.0], [-3.0]], "float32")
    curriculum = kc.Curriculum((x, np.zeros(3)), 3, **{option: without_sign})
    assert_array_equal(np.sort(next(iter(curriculum.dataset))[0], axis=0), [[1], [2], [3]])


def test_text_labels_and_missing_values_are_named_with_the_cure():
    table = pd.DataFrame(X, columns=list("abcde"), index=np.arange(24) + 100)
    with pytest.raises(ValueError, match=r"'cat' in row 0.*factorize"):
        kc.LossRecorder((X, pd.Series(["cat", "dog"] * 12)))
    nullable = table.astype("Float32")
    nullable.iloc[5, 2] = pd.NA
    with pytest.raises(ValueError, match=r"row 5 holds <NA> in column 'c'.*fillna"):
        kc.LossRecorder((nullable, Y))
    with pytest.raises(kc.RecordingError, match=r"label of example 103 is missing"):
        record(linear_model(), (table, np.where(np.arange(24) == 3, np.nan, Y)))
    table.iloc[7, 3] = np.nan
    with pytest.raises(kc.RecordingError, match=r"Example 107 has a missing value.*column 'd'"):
        linear_model().fit(table, Y, verbose=0, callbacks=[kc.LossRecorder((table, Y))])


@pytest.fixture
def photos(tmp_path):
    rng = np.random.default_rng(0)
    for n in range(40):
        (tmp_path / "ab"[n % 2]).mkdir(exist_ok=True)
        pixels = rng.integers(255, size=(5 + n % 7, 13 - n % 9, 3), dtype="uint8")
        Image.fromarray(pixels).save(tmp_path / "ab"[n % 2] / f"{n:02d}.png")
    return tmp_path


@pytest.mark.parametrize(
    "options",
    [
        {"crop_to_aspect_ratio": True, "interpolation": "Bicubic"},
        {"pad_to_aspect_ratio": True, "data_format": "channels_first"},
        {"color_mode": "grayscale", "label_mode": "binary", "interpolation": "nearest"},
        {"class_names": ["b", "a"], "label_mode": "categorical", "verbose": False},
        {"labels": [n % 3 for n in range(40)], "validation_split": 0.2, "subset": "validation"},
        {"label_mode": None, "batch_size": 40},
    ],
)
def test_an_image_folder_gives_what_keras_s_function_gives(photos, options):
    options = {"image_size": (6, 4), "shuffle": False, **options}
    theirs = keras.utils.image_dataset_from_directory(photos, **{"batch_size": 40, **options})
    examples = Examples(kc.sources.ImageFolder(photos, **options), 40)
    order = examples.ids.get_indexer(theirs.file_paths)
    ours = tf.nest.flatten(batches.take(next(examples.read_all()), order))
    for own, expected in zip(ours, tf.nest.flatten(next(iter(theirs))), strict=True):
        assert_array_equal(own, expected)


def test_both_subsets_of_a_folder_and_a_damaged_image(photos):
    parts = kc.sources.ImageFolder(photos, validation_split=0.25, subset="both", seed=1)
    assert [len(part.file_paths) for part in parts] == [30, 10]
    (photos / "a/02.png").write_bytes((photos / "a/02.png").read_bytes()[:60])
    model = keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(2)])
    model.compile("sgd", linear_model().loss)
    with pytest.raises(Exception, match=r"02\.png is damaged.*Remove or replace"):
        record(model, kc.sources.ImageFolder(photos, image_size=4), 8)


def test_one_flipped_bit_in_a_record_names_the_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stored_data.records(X, Y)
    content = bytearray((tmp_path / "data.tfrecord").read_bytes())
    content[500] ^= 1
    (tmp_path / "data.tfrecord").write_bytes(content)
    with pytest.raises(ValueError, match=r"data\.tfrecord is .*damaged"):
        kc.sources.TFRecords("data.tfrecord")


def test_a_sorted_stream_is_copied_only_if_it_fits_and_shows_progress(monkeypatch, capsys):
    monkeypatch.setattr("keras_curriculum.data.sources.stream.MEMORY_BYTES", 0)
    monkeypatch.setattr(windows, "WINDOW_BYTES", 560)
    texts = np.array([f"text {n}" * n for n in range(24)], object)
    stream = tf.data.Dataset.from_tensor_slices(((X, texts), np.sort(Y)))
    with monkeypatch.context() as patch, pytest.raises(kc.StorageError, match="Set TMPDIR"):
        patch.setattr("shutil.disk_usage", lambda _: types.SimpleNamespace(free=100))
        kc.Curriculum(stream, 24)
    (x, served), _ = next(kc.Curriculum(stream, 24).dataset.as_numpy_iterator())
    assert "24/24" in capsys.readouterr().out
    assert dict(zip(x[:, 0], served, strict=True)) == {
        a: t.encode() for a, t in zip(X[:, 0], texts, strict=True)
    }


def test_a_whole_number_in_the_first_item_does_not_round_the_others():
    items = stored_data.Indexed(X[:3], [1, 1.5, 2.25])
    assert next(Examples(items, 3).read_all())[1].tolist() == [1, 1.5, 2.25]


def test_the_classes_of_a_one_hot_folder_are_known_without_decoding(photos):
    examples = Examples(kc.sources.ImageFolder(photos, label_mode="categorical", image_size=4), 8)
    (photos / "a/02.png").unlink()
    assert examples.labels().tolist() == [0] * 20 + [1] * 20
