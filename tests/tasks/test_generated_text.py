"""Generated text: which models have it, the worst span, and repeated responses."""

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from keras import layers, losses, ops
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax

import keras_curriculum as kc
from keras_curriculum import tasks
from keras_curriculum.tasks.generated_text.review import repeated_responses
from tests.helpers import record

pytestmark = pytest.mark.core
RNG, VOCABULARY, STEPS = np.random.default_rng(0), 30, 10
TEXTS = (RNG.integers(29, size=(60, 1)) + np.arange(STEPS + 1)) % 29 + 1
IS_RESPONSE = np.broadcast_to(np.arange(STEPS) >= 3, (60, STEPS))
NEXT_WORD = 6 * np.eye(VOCABULARY)[np.arange(VOCABULARY) % 29 + 1]


def counting_model(loss):
    """It expects each word to be the one before it plus 1."""
    stack = [keras.Input((STEPS,), dtype="int32"), layers.Embedding(VOCABULARY + 1, VOCABULARY)]
    model = keras.Sequential(stack)
    model.set_weights([np.pad(NEXT_WORD, [(0, 1), (0, 0)])])
    model.compile(keras.optimizers.SGD(0.0), loss)
    return model


def sparse(ignore_class=None):
    return losses.SparseCategoricalCrossentropy(True, ignore_class)


def own_mean(y, logits):
    counted = ops.cast(y > 0, "float32")
    return ops.sum(losses.sparse_categorical_crossentropy(y, logits, True) * counted) / ops.sum(
        counted
    )


@pytest.mark.parametrize(
    ("loss", "prompt_label"),
    [(sparse(-100), -100), (sparse(0), 0), (sparse(), "weights"), (own_mean, 0)],
    ids=["-100", "padding's number", "weights", "own loss"],
)
def test_the_worst_span_is_in_the_response_however_the_prompt_is_masked(loss, prompt_label):
    texts = TEXTS.copy()
    texts[:, 1] = RNG.integers(1, VOCABULARY, 60)  # No prompt can be predicted.
    texts[8, 6:8] = (texts[8, 6:8] + [9, 17]) % 29 + 1
    x, y = texts[:, :-1], texts[:, 1:]
    by_step = -np.take_along_axis(log_softmax(NEXT_WORD[x], axis=-1), y[..., None], -1)[..., 0]
    if prompt_label == "weights":
        data = x, y, IS_RESPONSE.astype("float32")
    else:
        data = x, np.where(IS_RESPONSE, y, prompt_label)
    dynamics = record(counting_model(loss), data, 30, 2)
    assert dynamics.task.name == "generated_text"
    assert_allclose(dynamics.values("span_loss", 0)[[0, 8]], by_step[[0, 8], 5:8].mean(1), 1e-4)
    issues = dynamics.label_issues()
    assert issues.index[issues["is_issue"]].tolist() == [8] and issues["position"].iloc[0] == 6


def test_one_response_to_many_prompts_is_reported_but_copies_of_a_pair_are_not(tmp_path):
    texts = RNG.integers(1, VOCABULARY, (60, STEPS + 1))
    is_response = IS_RESPONSE & (np.arange(STEPS) < 8)
    for row in range(10, 17):  # After prompts of two lengths.
        texts[row, 4 + row % 2 : 9 + row % 2] = [5, 6, 7, 8, 9]
        is_response[row] = np.roll(is_response[0], row % 2)
    texts[30:40] = texts[30]
    data = texts[:, :-1], np.where(is_response, texts[:, 1:], -1)
    dynamics = record(counting_model(sparse(-1)), data, 30)
    assert repeated_responses(dynamics).index.tolist() == list(range(10, 17))
    assert "repeated in 7 examples" in dynamics.report(tmp_path / "page.html").read_text("utf-8")


@given(st.lists(st.lists(st.integers(0, 300_000), min_size=4, max_size=4), min_size=2, max_size=6))
def test_only_equal_responses_share_a_checksum(rows):
    tokens = np.array(rows, "int32")
    outputs, counted = np.zeros((*tokens.shape, 2)), np.ones(tokens.shape, bool)
    sums = tasks.named("generated_text").measure(outputs, tokens, counted, np)["response"]
    assert_array_equal(sums[:, None] == sums, (tokens[:, None] == tokens).all(axis=-1))


def task_of(x, y, embedded=VOCABULARY, classes=VOCABULARY):
    inputs = [keras.Input(part.shape[1:], dtype="int32") for part in x]
    words = [layers.Embedding(embedded, 4)(part) for part in inputs]
    context = layers.GlobalAveragePooling1D(keepdims=True)(words[0])
    model = keras.Model(inputs, layers.Dense(classes)(words[-1] + context))
    model.compile("sgd", sparse(-1))
    return kc.audit(model, (x if x[1:] else x[0], y), verbose=0).task.name


def test_language_models_of_each_kind_are_told_from_a_tagger():
    is_masked = np.arange(STEPS + 1) % 4 == 1
    source = RNG.integers(40, size=(60, 7))
    assert (
        task_of((np.where(is_masked, 0, TEXTS),), np.where(is_masked, TEXTS, -1))
        == "generated_text"
    )
    assert task_of((source, TEXTS[:, :-1]), TEXTS[:, 1:], embedded=40) == "generated_text"
    assert task_of((TEXTS,), TEXTS % 12, classes=12) == "sequences"
