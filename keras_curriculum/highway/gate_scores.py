"""The gate score: how much of a Highway network an example needs (Tomar 2017)."""

import keras
import numpy as np
import pandas as pd
from keras import ops
from typing_extensions import Unpack

from keras_curriculum.aliases import Data, Fields
from keras_curriculum.data.examples import Examples
from keras_curriculum.data.reading import Reading
from keras_curriculum.highway.gate_reader import GateReader
from keras_curriculum.highway.gates import GateCall
from keras_curriculum.step.inference import rows_per_pass, run_on_rows


def gate_scores(
    model: keras.Model,
    data: Data,
    *,
    by_layer: bool = False,
    batch_size: int = 256,
    **reading: Unpack[Reading],
) -> pd.Series | pd.DataFrame:
    """Each example's summed gate activity over its unmasked positions; higher is harder.

    Args:
        model: One with Highway layers.
        data: Inputs, or anything that `Curriculum` takes.
        by_layer: Whether to give a DataFrame with a column per layer, instead of a Series.
        batch_size: The examples in one forward pass.
        **reading: `ids`, `transform`, `batch_transform` and `padding`; see `Reading`.

    Example:
        ```python
        kc.plots.gate_activity(kc.gate_scores(model, x, by_layer=True), groups=y)
        ```
    """
    examples = Examples(data, batch_size, **reading)
    reader = GateReader(model, examples, _sums)
    rows, size = np.arange(examples.num_examples), rows_per_pass(model, examples)
    sums = run_on_rows(reader, model, examples, rows, size)["sums"]
    table = pd.DataFrame(sums, examples.ids, list(reader.layers))
    return examples.identity.tag(table if by_layer else table.sum(axis=1).rename("gate_score"))


def _sums(by_layer: dict[str, list[GateCall]], num_examples: int | None) -> Fields:
    for call in (call for calls in by_layer.values() for call in calls):
        if call.gate.shape[0] != num_examples:
            raise ValueError(
                f"'{call.layer.name}' got {call.gate.shape[0]} rows for {num_examples} examples, "
                "so its gates cannot be traced to them. Keep the batch axis; a Highway layer takes "
                "inputs of any rank."
            )
    totals = [
        sum(ops.sum(c.gate * c.keep, axis=(1, 2)) for c in calls) for calls in by_layer.values()
    ]
    return {"sums": ops.stack(totals, axis=1)}
