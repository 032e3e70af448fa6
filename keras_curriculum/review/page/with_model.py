"""Opens what `report` is given besides its record: a model, vectors, and a training set."""

from typing import Any

import numpy as np

from keras_curriculum.aliases import Data
from keras_curriculum.embeddings.table import Embeddings
from keras_curriculum.record.record import Record
from keras_curriculum.review import inputs
from keras_curriculum.review.page.likeness import Likeness, in_order_of
from keras_curriculum.review.review import Review


def examples_of(record: Record, data: Data, model: Any, reading: Any) -> Any:
    """The recorded examples as `model` takes them, for a record that no longer has its own."""
    from keras_curriculum.inference.whole_pass import read_examples  # It imports Keras.

    if data is None or callable(data):
        raise ValueError(
            "A loaded record does not hold its examples. For `model`, pass them as `data`, as the "
            "callback got them."
        )
    whole = read_examples(model, data, 32, reading)
    return whole.part(inputs.places(record, whole.num_examples, np.arange(record.num_examples)))


def likeness_of(
    review: Review, embeddings: Any, training_data: Data, reading: Any
) -> Likeness | None:
    """`embeddings` are the record's vectors, or a pair with those of the training set."""
    own, training = embeddings if isinstance(embeddings, tuple) else (embeddings, None)
    view, examples = review.model_view, None
    if training_data is not None:
        from keras_curriculum.data.examples import Examples

        if training is None and (view is None or own is not None):
            raise ValueError("`training_data` needs `model`, or `embeddings=(own, training)`.")
        examples = Examples(training_data, 32, **{**reading, "ids": None})
        training = view.vectors(examples) if training is None else training
    if own is None and view is None:
        return None
    if training is not None and not isinstance(training, Embeddings):
        training = Embeddings(training)
    if examples is not None and len(training) != examples.num_examples:
        raise ValueError(
            f"There are {len(training)} training vectors for {examples.num_examples} examples."
        )
    if own is not None:
        return Likeness(in_order_of(review, own), training, examples)
    try:
        vectors = view.vectors().vectors
    except ValueError as error:  # The model's outputs are still worth showing.
        review.notes.append(f"There are no neighbours. {error}")
        return None
    return Likeness(Embeddings(vectors, review.record.ids), training, examples)
