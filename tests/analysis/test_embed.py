"""`embed` on every kind of model and source, against vectors worked out from the weights."""

import keras
import numpy as np
import pandas as pd
import pytest
from keras import layers
from numpy.testing import assert_allclose
from PIL import Image

import keras_curriculum as kc
from tests.helpers import classification, needs_tf_data, tf

pytestmark = pytest.mark.core
X, Y = classification(37)


def hidden(layer, x=X):
    kernel, bias = layer.get_weights()
    return np.maximum(x @ kernel + bias, 0)


def embed(*arguments, **options):
    return kc.embed(*arguments, **{"batch_size": 8, "verbose": 0, **options})


class Head(keras.Layer):
    def __init__(self, first):
        super().__init__()
        self.first, self.last = first, layers.Dense(3)

    def call(self, x):
        return self.last(self.first(x))


class Subclassed(keras.Model):
    """It makes its layers in another order than it calls them."""

    def __init__(self, first):
        super().__init__()
        self.last, self.unused, self.first = layers.Dense(3), layers.Dense(2), first

    def call(self, x, training=False):
        return self.last(2 * self.first(x) / 2)


def sequential(first):
    tail = [layers.Dropout(0.5), layers.Dense(3), layers.BatchNormalization(), layers.Softmax()]
    return keras.Sequential([first, *tail])


def functional(first):
    return keras.Model(inputs := keras.Input((5,)), layers.Dense(3)(first(inputs)))


def nested(first):
    return keras.Sequential([keras.Input((5,)), keras.Sequential([Head(first)]), layers.Softmax()])


@pytest.mark.parametrize("make", [sequential, functional, Subclassed, nested])
def test_the_input_of_the_last_weighted_layer_or_the_output_of_a_named_one(make):
    model = make(first := layers.Dense(6, "relu", name="first"))
    for layer in (None, "first", first):
        assert_allclose(embed(model, X, layer).vectors, hidden(first), atol=1e-5)
    assert_allclose(embed(model, X, model).vectors, model.predict(X, verbose=0), atol=1e-5)


def test_pixels_and_unmasked_positions_are_averaged():
    images = np.random.default_rng(0).normal(size=(9, 4, 3, 2)).astype("float32")
    model = keras.Sequential([layers.Rescaling(2), layers.Conv2D(3, 1)])
    assert_allclose(embed(model, images).vectors, 2 * images.mean(axis=(1, 2)), atol=1e-5)

    tokens = [np.arange(1, 2 + n % 4) for n in range(9)]
    table = layers.Embedding(5, 4, mask_zero=True)
    # Keras 3.8 cannot trace `TimeDistributed` with a mask of unknown length.
    by_step = layers.TimeDistributed if not keras.version().startswith("3.8.") else lambda a: a
    for last in (by_step(layers.Dense(3)), layers.LSTM(3)):
        found = embed(keras.Sequential([table, last]), (tokens,), padding=0).vectors
        assert_allclose(found, [table.get_weights()[0][t].mean(0) for t in tokens], atol=1e-5)


def test_several_inputs_are_given_as_to_predict():
    inputs = [keras.Input((5,)), keras.Input((5,))]
    model = keras.Model(inputs, layers.Dense(3)(layers.Subtract()(inputs)))
    for data in ([3 * X, X], ((3 * X, X), Y)):
        assert_allclose(embed(model, data).vectors, 2 * X, atol=1e-5)


class Batches(keras.utils.PyDataset):
    def __len__(self):
        return 4

    def __getitem__(self, n):
        return X[10 * n : 10 * n + 10], Y[10 * n : 10 * n + 10]


def records(folder):
    with tf.io.TFRecordWriter(str(folder / "a.tfrecord")) as writer:
        for row in X:
            writer.write(row.tobytes())
    return kc.sources.TFRecords([folder / "a.tfrecord"])


@pytest.mark.parametrize(
    "source",
    [
        lambda folder: ((X, Y), {}),
        lambda folder: (pd.DataFrame(X), {}),
        lambda folder: (Batches(), {}),
        lambda folder: (_Items(), {}),
        *(
            pytest.param(source, marks=needs_tf_data)
            for source in (
                lambda folder: (tf.data.Dataset.from_tensor_slices((X, Y)).batch(10), {}),
                lambda folder: (tf.data.Dataset.from_tensor_slices(X).batch(8), {}),
                lambda folder: (X / 2, {"batch_transform": lambda x: 2 * x}),
                lambda folder: (
                    records(folder),
                    {"transform": lambda r: tf.reshape(tf.io.decode_raw(r, tf.float32), [5])},
                ),
            )
        ),
    ],
)
def test_every_source(source, tmp_path):
    data, reading = source(tmp_path)
    found = embed(functional(first := layers.Dense(6, "relu")), data, **reading)
    assert_allclose(found.vectors, hidden(first), atol=1e-5)
    assert found.ids.tolist() == list(range(37))


@needs_tf_data
def test_a_data_set_is_read_once_unless_it_reshuffles():
    model, read = Subclassed(first := layers.Dense(6, "relu")), []
    model(X)

    def batches():
        for start in range(0, 37, 2):
            read.append(start)
            yield X[start : start + 2], Y[start : start + 2]

    specs = tf.TensorSpec((None, 5)), tf.TensorSpec((None,), "int64")
    dataset = tf.data.Dataset.from_generator(batches, output_signature=specs)
    assert_allclose(embed(model, dataset).vectors, hidden(first), atol=1e-5)
    assert read.count(36) == 1
    with pytest.raises(ValueError, match="shuffle"):
        embed(model, dataset.shuffle(99))


class _Items:
    def __len__(self):
        return len(X)

    def __getitem__(self, n):
        return X[n], Y[n]


@needs_tf_data
def test_the_files_of_a_folder_name_their_vectors(tmp_path, capsys):
    for shade in range(6):
        (folder := tmp_path / str(shade % 2)).mkdir(exist_ok=True)
        Image.new("RGB", (4, 4), (shade,) * 3).save(folder / f"{shade}.png")
    model = keras.Sequential([layers.GlobalAveragePooling2D(), layers.Dense(2)])
    found = kc.embed(model, kc.sources.ImageFolder(tmp_path, image_size=(4, 4)), batch_size=2)
    assert_allclose(found.vectors[:, 0], [int(name[-5]) for name in found.ids])
    assert "3/3" in capsys.readouterr().out


def test_keras_hub_tasks_preprocess_and_leave_out_padding():
    hub = pytest.importorskip("keras_hub")
    from tests.callbacks.test_keras_hub import image_classifier, text_classifier, tokenizer

    for model, x in (text_classifier(), image_classifier()):
        kernel, bias = model.output_dense.get_weights()
        expected = model.predict(x, verbose=0)
        assert_allclose(embed(model, x).vectors @ kernel + bias, expected, atol=1e-4)

    backbone = hub.models.GPT2Backbone(10, 1, 1, 4, 4, dropout=0, max_sequence_length=9)
    short, long = (
        hub.models.GPT2CausalLM(backbone, hub.models.CausalLMPreprocessor(tokenizer(), length))
        for length in (6, 9)
    )
    lines = ["good", "very bad film"]
    assert_allclose(embed(short, lines).vectors, embed(long, lines).vectors, atol=1e-4)


def test_clear_errors():
    with pytest.raises(ValueError, match=r"no usable layer.*'only'"):
        embed(keras.Sequential([layers.ReLU(name="only")]), X)
    model = functional(layers.Dense(6, name="first"))
    with pytest.raises(ValueError, match=r"'first'.*Received: layer='frist'"):
        embed(model, X, "frist")
    with pytest.raises(ValueError, match=r"NaN.*\['c'\]"):
        embed(model, X[:3] * [[1], [1], [np.nan]], ids=list("abc"))
    assert "noting" not in keras.Layer.__call__.__qualname__
