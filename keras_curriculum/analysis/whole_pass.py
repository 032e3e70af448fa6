"""One inference pass over all the examples, as `audit` and `embed` make it."""

from collections.abc import Callable

import keras
import numpy as np

from keras_curriculum.aliases import Batch, Data, Fields
from keras_curriculum.data.batches import leaves_of, split
from keras_curriculum.data.examples import Examples
from keras_curriculum.data.reading import Reading
from keras_curriculum.data.sources.detection import is_tf_dataset
from keras_curriculum.step import distribution
from keras_curriculum.step.inference import rows_per_pass, run_on_rows


def read_examples(model: keras.Model, data: Data, batch_size: int, reading: Reading) -> Examples:
    """Reads `data` as `predict` would, where the model's inputs settle what it means."""
    distribution.check_model(model)
    is_as_given = all(value is None for name, value in reading.items() if name != "ids")
    inputs = (getattr(model, "inputs", None) or ()) if is_as_given else ()
    if isinstance(data, list | tuple) and data:
        is_flat = all(hasattr(part, "shape") for part in data)
        if isinstance(data[0], str) or (is_flat and len(data) == len(inputs) > 1):
            data = (tuple(data) if is_flat else list(data),)
    elif is_tf_dataset(data) and inputs:
        from keras_curriculum.data.sources.stream import Stream

        specs = leaves_of(split(data.element_spec)[0])
        if sorted(spec.shape.rank or 0 for spec in specs) == sorted(len(a.shape) for a in inputs):
            is_batched = all(spec.shape.rank for spec in leaves_of(data.element_spec))
            data = Stream(data, batched=is_batched)
    return Examples(data, batch_size, **reading)


def run_on_all(
    function: Callable[[Batch], Fields], model: keras.Model, examples: Examples, verbose: int
) -> Fields:
    """Joins what `function` gives for each batch, with a progress bar if `verbose`."""
    rows, size = np.arange(examples.num_examples), rows_per_pass(model, examples)
    bar = keras.utils.Progbar(-(-len(rows) // size), verbose=2 if verbose == 2 else 1)

    def counted(batch: Batch) -> Fields:
        result = function(batch)
        bar.add(1)
        return result

    return run_on_rows(counted if verbose else function, model, examples, rows, size)
