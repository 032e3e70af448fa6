"""What a report asks of a model: its outputs for some examples, and vectors for all."""

from collections.abc import Iterator
from typing import Any

import keras

from keras_curriculum.aliases import Nest, Rows
from keras_curriculum.data import batches
from keras_curriculum.data.examples import Examples
from keras_curriculum.embeddings.table import Embeddings
from keras_curriculum.inference.embed import embed
from keras_curriculum.step import backends
from keras_curriculum.step.inference import model_batches, rows_per_pass
from keras_curriculum.step.scorer import Scorer
from keras_curriculum.tasks import Task
from keras_curriculum.tasks.outputs import Observed


class ModelView:
    """A model on the examples of a record. `settings` are the record's `loss` and `output`."""

    def __init__(self, model: keras.Model, examples: Examples, settings: tuple[Any, ...]) -> None:
        self._model, self._examples, self._settings = model, examples, settings

    def outputs(self, rows: Rows, task: Task) -> Iterator[tuple[Nest, Observed]]:
        """For each of the rising `rows` in turn, its input and what its loss sees."""
        model, examples = self._model, self._examples
        scorer = Scorer(model, examples, *self._settings)
        if scorer.measurer.task is not task:
            raise ValueError(
                f"The record is of the task {task.name!r}, but `model` on this data has "
                f"{scorer.measurer.task.name!r}. Pass the compiled model, and `data=(x, y)`."
            )
        read = backends.current().compile_inference(
            model, lambda batch: scorer.measurer.read(scorer.weigher.with_own_weights(batch))
        )
        for batch in model_batches(model, examples, rows, rows_per_pass(model, examples)):
            x = batches.map_leaves(batches.dense, batches.split(batch)[0])
            seen = batches.map_leaves(batches.on_host, read(batch))
            for n in range(batches.count_rows(seen)):
                yield batches.take(x, n), Observed(**batches.take(seen, n))

    def vectors(self, examples: Examples | None = None) -> Embeddings:
        return embed(self._model, examples or self._examples, verbose=0)

    def vocabulary(self) -> list[str]:
        """The tokens of a KerasHub task, by number."""
        tokenizer: Any = getattr(getattr(self._model, "preprocessor", None), "tokenizer", None)
        count = tokenizer.vocabulary_size() if hasattr(tokenizer, "id_to_token") else 0
        return [tokenizer.id_to_token(number) for number in range(count)]
