"""Real KerasHub tasks, with their own preprocessors, on raw images and strings."""

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import log_softmax

import keras_curriculum as kc
from tests.helpers import fit, record

hub = pytest.importorskip("keras_hub")
pytestmark = pytest.mark.core
WORDS = ["good", "bad", "film", "very", "plot"]
LOSS = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
Y = np.arange(12) % 2


def texts():
    return [
        " ".join(WORDS[n % 5] for n in range(row, 2 * row % 7 + row + 1)) + " film" * (row // 7)
        for row in range(12)
    ]


def tokenizer():
    return hub.models.BertTokenizer(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS])


def text_classifier():
    preprocessor = hub.models.BertTextClassifierPreprocessor(tokenizer(), sequence_length=12)
    backbone = hub.models.BertBackbone(10, 1, 1, 4, 4, dropout=0, max_sequence_length=12)
    return hub.models.BertTextClassifier(backbone, 2, preprocessor, dropout=0), texts()


def image_classifier():
    converter = hub.layers.ResNetImageConverter(scale=1 / 255)
    image = keras.Input((4, 4, 3))
    backbone = keras.Model(image, keras.layers.Conv2D(4, 1)(image))
    preprocessor = hub.models.ResNetImageClassifierPreprocessor(converter)
    pixels = np.random.default_rng(0).integers(255, size=(12, 4, 4, 3)).astype("uint8")
    return hub.models.ImageClassifier(backbone, 2, preprocessor), pixels


@pytest.mark.parametrize("make", [text_classifier, image_classifier])
def test_a_task_works_under_both_callbacks_and_with_a_step_rule(make):
    model, x = make()
    model.set_weights([np.random.default_rng(0).normal(size=w.shape) for w in model.get_weights()])
    model.compile(
        keras.optimizers.SGD(0.0), LOSS, metrics=[], jit_compile=keras.backend.backend() == "jax"
    )
    expected = -log_softmax(model.predict(x, verbose=0), axis=1)[np.arange(12), Y]
    recorder = kc.LossRecorder((x, Y))
    model.fit(x, Y, batch_size=4, verbose=0, callbacks=[recorder])
    assert recorder.dynamics.counts.all()
    assert_allclose(recorder.dynamics.loss[0], expected, atol=1e-4)
    assert_allclose(kc.teacher_scores(model, (x, Y)), expected, atol=1e-4)
    for policy in (kc.policies.SelfPaced(pacing=lambda t: 0.5), kc.policies.RhoLoss(0 * Y, 0.5)):
        dynamics = record(model, (x, Y), 2, 2, policy, class_weight={1: 2.0})
        assert_allclose(dynamics.loss, [expected] * 2, atol=1e-4)


def test_a_language_model_s_padding_is_left_out_under_a_weighted_policy():
    preprocessor = hub.models.CausalLMPreprocessor(tokenizer(), sequence_length=9)
    backbone = hub.models.GPT2Backbone(10, 1, 1, 4, 4, dropout=0, max_sequence_length=9)
    model = hub.models.GPT2CausalLM(backbone, preprocessor)
    model.set_weights([np.random.default_rng(0).normal(size=w.shape) for w in model.get_weights()])
    model.compile(
        keras.optimizers.SGD(0.0),
        LOSS,
        weighted_metrics=[],
        jit_compile=keras.backend.backend() == "jax",
    )
    lines = ["good", "very bad film", "bad plot", "very very good film"]
    _, y, is_token = keras.tree.map_structure(keras.ops.convert_to_numpy, preprocessor(lines))
    log_p = np.take_along_axis(log_softmax(model.predict(lines, verbose=0), -1), y[..., None], -1)
    expected = -np.ma.array(log_p[..., 0], mask=is_token == 0).mean(axis=1)
    dynamics = fit(model, kc.Curriculum(lines, 2, kc.policies.InfoBatch()))
    assert_allclose(dynamics.loss[0], expected, atol=1e-4)
    assert dynamics.task.name == "generated_text"
