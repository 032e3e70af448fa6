"""The `tf.data.Dataset` that serves the current plan, and remembers what it sent."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np
import tensorflow as tf

from keras_curriculum.aliases import Batch, Nest, Rows, Transform
from keras_curriculum.data import batches
from keras_curriculum.data.arrival import fingerprints_on_arrival, known_fingerprints
from keras_curriculum.data.examples import Examples
from keras_curriculum.data.preparation import Pass
from keras_curriculum.data.tf_data import call_python, map_whole, without_autograph
from keras_curriculum.errors import RecordingError, warn


@dataclass
class Serving:
    """An epoch's rows in the order in which they are served.

    Attributes:
        progress: The share of training that is done at its start and at its end.
        may_be_numpy: Whether the train function takes NumPy batches as fast as those of tf.data.
        sent: For each pass over the epoch, the fingerprints that went out, block by block.
    """

    rows: Rows
    progress: tuple[float, float]
    may_be_numpy: bool
    sent: list[list[np.ndarray]] = field(default_factory=list)

    def was_seen(self, seen: np.ndarray) -> bool:
        """Other passes than `fit`'s may run, a peek for one, so any pass may match."""
        passes = [np.concatenate(list(blocks)) for blocks in list(self.sent) if blocks]
        return any(np.array_equal(seen, sent[: len(seen)]) for sent in passes)


class Selector:
    """Each pass over `dataset` asks for the plan when its first batch is drawn, and no sooner.

    Args:
        size: The rows in an epoch.
        fill_last_batch: For devices that must share every batch equally. The step takes the
            filling off again.
    """

    def __init__(
        self, examples: Examples, batch_size: int, size: int, *, seed: int, fill_last_batch: bool
    ) -> None:
        self._examples, self.batch_size, self.size = examples, batch_size, size
        self._seed, self._fill_last_batch = seed, fill_last_batch
        self.steps = math.ceil(size / batch_size)
        self.serving: Serving | None = None
        self._known = known_fingerprints(examples)
        self._unplanned_passes = itertools.count()
        self.dataset = self.build(None)
        # A subclass of whatever class tf.data has given it.
        self.dataset.__class__ = type("PlannedDataset", (_Planned, type(self.dataset)), {})

    def arrange(self, rows: Rows, rng: np.random.Generator) -> np.ndarray | slice:
        """The order nearest to the plan's in which the source can give these rows."""
        return self._examples.source.arrange(self._examples.in_source(rows), rng)

    def _open_pass(self, is_preprocessed: bool) -> Pass:
        if (serving := self.serving) is None:  # Outside `fit`, it is an ordinary shuffled data set.
            rng = np.random.default_rng([self._seed, next(self._unplanned_passes)])
            rows = np.resize(rng.permutation(self._examples.num_examples), self.size)
            return Pass(self._examples.in_source(rows[self.arrange(rows, rng)]))
        start, end = serving.progress
        one_pass = Pass(self._examples.in_source(serving.rows), (start, (end - start) / self.steps))
        sent: list[np.ndarray] = []
        if self._known is None or is_preprocessed:
            one_pass.on_sent = lambda x, y: sent.append(fingerprints_on_arrival(x, y))
        else:
            sent.append(self._known[serving.rows])
        serving.sent.append(sent)
        return one_pass

    def _note_last_batch(self) -> np.int64:
        if self.serving is None and self.steps > 1:
            warn(
                "`curriculum.dataset` was read to its end without its callback: it served a plain "
                "shuffle, and nothing was recorded. Pass `callbacks=[curriculum]` to `fit`."
            )
        return np.int64(0)

    def _filled(self, batch: Nest) -> Nest:
        def fill(leaf: tf.Tensor) -> tf.Tensor:
            filled = tf.gather(leaf, tf.range(self.batch_size) % tf.shape(leaf)[0])
            return tf.ensure_shape(filled, [self.batch_size, *leaf.shape[1:]])

        return tf.nest.map_structure(fill, batch)

    @without_autograph
    def build(self, preprocess: Transform | None) -> tf.data.Dataset:
        open_pass = functools.partial(self._open_pass, preprocess is not None)
        served = self._examples.pipeline.dataset(
            open_pass, self.batch_size, training=True, preprocess=preprocess
        )
        if self._fill_last_batch:
            served = map_whole(served, self._filled)
        # This comes after the prefetch, so it runs only when the last batch is really taken.
        last = tf.data.Dataset.range(1).map(
            lambda _: tf.ensure_shape(call_python(self._note_last_batch, [], tf.int64), [])
        )
        ticks = tf.data.Dataset.range(self.steps - 1).concatenate(last)
        dataset = (
            tf.data.Dataset.zip(served, ticks)
            .map(lambda batch, _: batch)
            .apply(tf.data.experimental.assert_cardinality(self.steps))
        )
        dataset.selector = self  # The pipeline itself refers to us only weakly.
        return dataset

    def numpy_batches(self) -> Iterator[Batch] | None:
        """An epoch's batches straight from NumPy, where tf.data would only pass them on."""
        needs_pipeline = self._examples.preparation.needs_tensorflow or self._fill_last_batch
        if needs_pipeline or self.serving is None or not self.serving.may_be_numpy:
            return None
        return self._batches_of_next_pass()

    def _batches_of_next_pass(self) -> Iterator[Batch]:
        blocks = self._examples.preparation.blocks(self._open_pass(False), self.batch_size)
        yield from batches.cut(batches.read_ahead(blocks), self.batch_size)


def _refused(method: str, advice: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise RecordingError(
            f"`.{method}()` on `curriculum.dataset` would make an epoch differ from its plan. "
            + advice
        )

    return refuse


class _Planned(tf.data.Dataset):
    """How `curriculum.dataset` differs from any other data set."""

    selector: Selector
    cache = _refused("cache", "Call it on the data that you give to `Curriculum`.")
    filter = _refused("filter", "Call it on the data that you give to `Curriculum`.")
    repeat = _refused(
        "repeat", "Remove it, and `steps_per_epoch` too: `fit` starts each epoch afresh."
    )
    shuffle = _refused("shuffle", "Remove it: the policy shuffles.")

    def map(self, map_func: Any, *args: Any, **kwargs: Any) -> tf.data.Dataset:
        """A KerasHub task maps its preprocessor over what `fit` gets.

        That becomes a part of our pipeline, so that the check of the plan sees its results.
        """
        if getattr(map_func, "__name__", "") == "preprocess_samples":
            return self.selector.build(map_func)
        return super().map(map_func, *args, **kwargs)

    def __iter__(self) -> Iterator[Batch]:
        return self.selector.numpy_batches() or super().__iter__()
