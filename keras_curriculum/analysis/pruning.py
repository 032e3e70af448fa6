"""`prune_highway`: a smaller model without the gates that stay shut."""

from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
import pandas as pd

from keras_curriculum.analysis.gates import model_inputs
from keras_curriculum.analysis.training import higher_is_better, validation_input
from keras_curriculum.data.examples import Examples
from keras_curriculum.errors import check_count
from keras_curriculum.layers import pruning
from keras_curriculum.layers.gates import layer_names, read_gates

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
    data: Any,
    *,
    threshold: float = 0.05,
    validation_data: Any = None,
    metric: str | None = None,
    max_drop: float | None = None,
    max_weights: int | None = None,
    return_report: bool = False,
    batch_size: int = 256,
    verbose: int = 1,
    **reading: Any,
) -> Any:
    """Returns a new model without the Highway units and layers that do next to nothing.

    The original is left untouched. If it was compiled, so is the result, with a fresh optimizer.

    Args:
        data: Inputs on which to watch the gates, or anything that `Curriculum` takes.
        threshold: Removes a unit if the root mean square of the change that it makes is at most
            this share of the layer's input. A shut gate makes no change.
        validation_data: As in `fit`. The report then has `metric` before and after.
        metric: A compiled metric; by default the first, or else the loss.
        max_drop: How much worse `metric` may get, such as 0.005. The threshold is then searched
            for, to remove as much as that allows.
        max_weights: The size to prune to instead, whatever it costs. Train the result further.
        return_report: Whether to return `(model, report)`.
        verbose: 1 prints the report.
        **reading: `transform`, `batch_transform` and `padding`, as in `Curriculum`.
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
    copy = pruning.independent_copy(model)

    def pruned_at(threshold: float) -> keras.Model:
        pruned = pruning.rebuild(copy, [~(effect <= threshold) for effect in effects])
        if model.compiled:
            pruned.compile_from_config(model.get_compile_config())
        return pruned

    measured = None
    if validation_data is not None:
        inputs = validation_input(validation_data, batch_size)

        def evaluate(candidate: keras.Model) -> dict[str, float]:
            return candidate.evaluate(**inputs, verbose=0, return_dict=True)

        before = evaluate(pruned_at(-1))
        name = metric or next((key for key in before if not key.endswith("loss")), "loss")
        if name not in before:
            raise ValueError(f"`metric` must be one of {list(before)}. Received: metric={name!r}")
        if max_drop is not None:
            sign = 1 if higher_is_better(name) else -1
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


def _watch(model: keras.Model, examples: Examples) -> tuple[list[pruning.Activity], list[str]]:
    activities: dict[int, pruning.Activity] = {}
    for x in model_inputs(model, examples):
        readings = read_gates(model, x)
        pruning.require_rebuildable(model, (reading.layer for reading in readings))
        for reading in readings:
            activities.setdefault(id(reading.layer), pruning.Activity()).add(reading)
    keys, names = list(map(id, pruning.highway_layers(model))), layer_names(model, readings)
    return [activities[key] for key in keys], [names[key] for key in keys]


def _threshold_for_size(model: keras.Model, effects: list[np.ndarray], max_weights: int) -> float:
    layers = zip(pruning.highway_layers(model), effects, strict=True)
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
    total, count, largest = 0.0, 0, 0.0
    for x in model_inputs(model, examples):
        outputs = (keras.tree.flatten(one(x, training=False)) for one in (model, pruned))
        for old, new in zip(*outputs, strict=True):
            gap = keras.ops.convert_to_numpy(keras.ops.abs(keras.ops.cast(old - new, "float32")))
            total, count, largest = total + gap.sum(), count + gap.size, max(largest, gap.max())
    return float(total / count), float(largest)
