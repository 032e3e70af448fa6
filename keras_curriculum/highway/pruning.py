"""`prune_highway`: a smaller model without the gates that stay shut."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import pandas as pd
from typing_extensions import Unpack

from keras_curriculum.aliases import Batch, Data, Tensor
from keras_curriculum.analysis.training import choose_metric, validation_input
from keras_curriculum.data.batches import split
from keras_curriculum.data.examples import Examples
from keras_curriculum.data.reading import Reading
from keras_curriculum.errors import check_count
from keras_curriculum.highway import rebuilding
from keras_curriculum.highway.gate_reader import GateReader
from keras_curriculum.metrics import higher_is_better
from keras_curriculum.step import backends
from keras_curriculum.step.inference import model_batches, rows_per_pass

_SEARCH_STEPS = 8


@dataclass
class PruningReport:
    """What `prune_highway` did. Print it.

    Attributes:
        layers: For each Highway layer, its `units`, how many were `kept`, and its `mean_gate`.
        threshold: Units with an effect up to this were removed.
        mean_change, max_change: The absolute change in the model's outputs on the data.
        metric: Its name, and its value before and after; None without `validation_data`.
    """

    layers: pd.DataFrame
    threshold: float
    weights_before: int
    weights_after: int
    mean_change: float
    max_change: float
    metric: tuple[str, float, float] | None

    def __str__(self) -> str:
        lines = [
            self.layers.round(3).to_string(),
            f"Removed {(self.layers['kept'] == 0).sum()} of {len(self.layers)} Highway layers. "
            f"Weights: {self.weights_before:,} -> {self.weights_after:,} "
            f"({1 - self.weights_after / self.weights_before:.1%} fewer).",
            f"Outputs changed by {self.mean_change:.3g} on average, {self.max_change:.3g} at most.",
        ]
        if self.metric:
            lines.append("Validation {}: {:.4f} -> {:.4f}".format(*self.metric))
        return "\n".join(lines)


def prune_highway(
    model: keras.Model,
    data: Data,
    *,
    threshold: float = 0.05,
    validation_data: Data = None,
    metric: str | None = None,
    mode: str = "auto",
    max_drop: float | None = None,
    max_weights: int | None = None,
    return_report: bool = False,
    batch_size: int = 256,
    verbose: int = 1,
    **reading: Unpack[Reading],
) -> Any:
    """Returns a new model without the Highway units and layers that do next to nothing.

    The original is left untouched. If it was compiled, so is the result, with a fresh optimizer.

    Args:
        model: A functional or sequential model with Highway layers.
        data: Inputs on which to watch the gates, or anything that `Curriculum` takes.
        threshold: Removes a unit if the root mean square of the change that it makes is at most
            this share of the layer's input. A shut gate makes no change.
        validation_data: As in `fit`. The report then has `metric` before and after.
        metric: A compiled metric; by default the first, or else the loss.
        mode: "max" or "min": which way `metric` improves. "auto" goes by its name.
        max_drop: How much worse `metric` may get, such as 0.005. The threshold is then searched
            for, to remove as much as that allows.
        max_weights: The size to prune to instead, whatever it costs. Train the result further.
        return_report: Whether to return `(model, report)`.
        batch_size: The examples in one forward pass.
        verbose: 1 prints the report.
        **reading: `ids`, `transform`, `batch_transform` and `padding`; see `Reading`.

    Example:
        ```python
        small = kc.prune_highway(model, x, validation_data=(x_val, y_val), max_drop=0.005)
        ```
    """
    if max_drop is not None and (validation_data is None or not max_drop >= 0):
        raise ValueError(
            "`max_drop` must not be negative, and needs `validation_data` to be measured on. "
            f"Received: max_drop={max_drop}"
        )
    if max_weights is not None and max_drop is not None:
        raise ValueError("Pass `max_weights` or `max_drop`, not both: each sets the threshold.")
    examples = Examples(data, batch_size, **reading)
    activities, names = _watch(model, examples)
    effects = [activity.effect for activity in activities]
    if max_weights is not None:
        threshold = _threshold_for_size(model, effects, check_count("max_weights", max_weights))
    copy = rebuilding.independent_copy(model)

    def pruned_at(threshold: float) -> keras.Model:
        pruned = rebuilding.rebuild(copy, [~(effect <= threshold) for effect in effects])
        if model.compiled:
            rebuilding.compile_like(pruned, model)
        return pruned

    measured = None
    if validation_data is not None:
        inputs = validation_input(validation_data, batch_size)

        def evaluate(candidate: keras.Model) -> dict[str, float]:
            return candidate.evaluate(**inputs, verbose=0, return_dict=True)

        before = evaluate(pruned_at(-1))
        name = choose_metric(metric, list(before))
        if max_drop is not None:
            sign = 1 if higher_is_better(name, mode) else -1
            thresholds = np.append(-1, np.sort(np.concatenate(effects)))
            low, high = 0, len(thresholds)  # `low` is known to be within the bound.
            for _ in range(_SEARCH_STEPS):
                middle = high - 1 if high - low <= 2 else (low + high) // 2
                drop = sign * (before[name] - evaluate(pruned_at(thresholds[middle]))[name])
                low, high = (middle, high) if drop <= max_drop else (low, middle)
                if high - low == 1:
                    break
            threshold = float(thresholds[low])
        measured = (name, before[name], evaluate(pruned_at(threshold))[name])

    pruned = pruned_at(threshold)
    if not (verbose or return_report):
        return pruned
    layers = pd.DataFrame(
        {
            "units": [len(effect) for effect in effects],
            "kept": [int(np.sum(~(effect <= threshold))) for effect in effects],
            "mean_gate": [np.mean(a.gate) / max(a.positions, 1) for a in activities],
        },
        index=pd.Index(names, name="layer"),
    )
    sizes, change = (model.count_params(), pruned.count_params()), _change(model, pruned, examples)
    report = PruningReport(layers, threshold, *sizes, *change, measured)
    if verbose:
        print(report)
    return (pruned, report) if return_report else pruned


def _batches(model: keras.Model, examples: Examples) -> Iterator[Batch]:
    rows = np.arange(examples.num_examples)
    return model_batches(model, examples, rows, rows_per_pass(model, examples))


def _watch(model: keras.Model, examples: Examples) -> tuple[list[rebuilding.Activity], list[str]]:
    """Each replaceable layer's activity and name, in the order of `rebuilding.highway_layers`."""
    reader = GateReader(
        model, examples, lambda calls, _: {n: rebuilding.sums_of(calls[n]) for n in calls}
    )
    rebuilding.require_rebuildable(model, reader.layers.values())
    activities = {name: rebuilding.Activity() for name in reader.layers}
    for batch in _batches(model, examples):
        for name, sums in reader(batch).items():
            activities[name].add(*map(keras.ops.convert_to_numpy, sums))
    by_layer = {id(layer): name for name, layer in reader.layers.items()}
    names = [by_layer[id(layer)] for layer in rebuilding.highway_layers(model)]
    return [activities[name] for name in names], names


def _threshold_for_size(model: keras.Model, effects: list[np.ndarray], max_weights: int) -> float:
    layers = zip(rebuilding.highway_layers(model), effects, strict=True)
    weights = np.concatenate([[layer.count_params() // len(e)] * len(e) for layer, e in layers])
    all_effects = np.concatenate(effects)
    order = np.argsort(all_effects)
    sizes = model.count_params() - np.cumsum(np.append(0, weights[order]))
    if sizes[-1] > max_weights:
        raise ValueError(
            f"`max_weights` must be at least {sizes[-1]}, the weights outside the Highway layers. "
            f"Received: max_weights={max_weights}"
        )
    return float(np.append(-1, all_effects[order])[np.argmax(sizes <= max_weights)])


def _change(model: keras.Model, pruned: keras.Model, examples: Examples) -> tuple[float, float]:
    def outputs_of(one: keras.Model) -> Callable[[Batch], list[Tensor]]:
        return backends.current().compile_inference(
            one, lambda batch: keras.tree.flatten(one(split(batch)[0], training=False))
        )

    before, after = outputs_of(model), outputs_of(pruned)
    total, count, largest = 0.0, 0, 0.0
    for batch in _batches(model, examples):
        for pair in zip(before(batch), after(batch), strict=True):
            old, new = (keras.ops.convert_to_numpy(output).astype("float32") for output in pair)
            gap = np.abs(old - new)
            total, count, largest = total + gap.sum(), count + gap.size, max(largest, gap.max())
    return float(total / count), float(largest)
