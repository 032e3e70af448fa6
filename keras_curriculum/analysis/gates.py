"""The gate score: how much of a Highway network an example needs (Tomar 2017)."""

from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import pandas as pd

from keras_curriculum.callbacks.scoring import as_backend, ensure_built
from keras_curriculum.data.examples import Examples, split
from keras_curriculum.layers.gates import layer_names, read_gates
from keras_curriculum.recording import distribution


def model_inputs(model: keras.Model, examples: Examples) -> Iterator[Any]:
    """The inputs of all examples, in batches, as the backend's tensors."""
    distribution.check_model(model)
    ensure_built(model, examples)
    for batch in examples.read(np.arange(examples.num_examples), examples.batch_size):
        yield as_backend(split(batch)[0])


def gate_scores(
    model: keras.Model, data: Any, *, by_layer: bool = False, batch_size: int = 256, **reading: Any
) -> Any:
    """Each example's summed gate activity over its unmasked positions; higher is harder.

    Args:
        data: Inputs, or anything that `Curriculum` takes.
        by_layer: Whether to give a DataFrame with a column per layer, instead of a Series.
        **reading: `ids`, `transform`, `batch_transform` and `padding`, as in `Curriculum`.
    """
    examples = Examples(data, batch_size, **reading)
    tables = []
    for x in model_inputs(model, examples):
        readings, size = read_gates(model, x), keras.tree.flatten(x)[0].shape[0]
        names = layer_names(model, readings)
        sums = {name: np.zeros(size, "float32") for name in names.values()}
        for one in readings:
            if len(one.gate) != size:
                raise ValueError(
                    f"'{one.layer.name}' got {len(one.gate)} rows for {size} examples, so its "
                    "gates cannot be traced to them. Keep the batch axis; a Highway layer takes "
                    "inputs of any rank."
                )
            sums[names[id(one.layer)]] += (one.gate.sum(axis=2) * one.keep).sum(axis=1)
        tables.append(pd.DataFrame(sums))
    table = pd.concat(tables).fillna(0).set_axis(examples.identity.ids)
    return examples.identity.tag(table if by_layer else table.sum(axis=1).rename("gate_score"))
