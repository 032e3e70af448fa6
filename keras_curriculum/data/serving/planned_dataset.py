"""A selector's epochs as a `tf.data.Dataset`."""

import functools
import importlib.util
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import tensorflow as tf

from keras_curriculum.aliases import Batch, Nest, Transform
from keras_curriculum.data.batches import map_leaves
from keras_curriculum.data.tf_data import as_tensor, call_python, map_whole, without_autograph
from keras_curriculum.errors import RecordingError

Selector = Any  # The one of selector.py, which imports this file if TensorFlow is installed.


def planned_dataset(selector: Selector) -> tf.data.Dataset:
    dataset = _build(selector, None)
    # A subclass of whatever class tf.data has given it.
    dataset.__class__ = type("PlannedDataset", (_Planned, type(dataset)), {})
    return dataset


def _filled(batch: Nest, size: int) -> Nest:
    def fill(leaf: tf.Tensor) -> tf.Tensor:
        filled = tf.gather(leaf, tf.range(size) % tf.shape(leaf)[0])
        return tf.ensure_shape(filled, [size, *leaf.shape[1:]])

    return tf.nest.map_structure(fill, batch)


@without_autograph
def _build(selector: Selector, preprocess: Transform | None) -> tf.data.Dataset:
    open_pass = functools.partial(selector.open_pass, preprocess is not None)
    served = selector.examples.pipeline.dataset(
        open_pass, selector.batch_size, training=True, preprocess=preprocess
    )
    if selector.fill_last_batch:
        served = map_whole(served, lambda batch: _filled(batch, selector.batch_size))
    # This comes after the prefetch, so it runs only when the last batch is really taken.
    last = tf.data.Dataset.range(1).map(
        lambda _: tf.ensure_shape(call_python(selector.note_last_batch, [], tf.int64), [])
    )
    ticks = tf.data.Dataset.range(selector.steps - 1).concatenate(last)
    dataset = (
        tf.data.Dataset.zip(served, ticks)
        .map(lambda batch, _: batch)
        .apply(tf.data.experimental.assert_cardinality(selector.steps))
    )
    dataset.selector = selector  # The pipeline itself refers to it only weakly.
    dataset.served = served
    return dataset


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
    served: tf.data.Dataset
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
            try:
                return _build(self.selector, map_func)
            except (AttributeError, ImportError) as error:
                if importlib.util.find_spec("tensorflow_text"):
                    raise
                raise ImportError(
                    "A `Curriculum` runs the task's preprocessor inside tf.data, where KerasHub's "
                    "tokenizers need `tensorflow-text`. Install it, or record with `LossRecorder`."
                ) from error
        return super().map(map_func, *args, **kwargs)

    def __iter__(self) -> Iterator[Batch]:
        """A planned epoch takes the shortest way: straight from NumPy, if it needs no tf.data."""
        selector = self.selector
        if not (selector.serving and selector.serving.is_drawn_by_python):
            return super().__iter__()
        if selector.needs_pipeline:
            return iter(self.served)
        served = selector.numpy_batches()
        return (map_leaves(as_tensor, b) for b in served) if selector.serving.is_sparse else served
