"""Matplotlib plots. Each draws on `ax`, or on a new figure, and returns the axes.

No pyplot state is used: save with `ax.figure.savefig(path)`, or show `ax.figure` in a notebook.
Plots of single examples draw a fixed random sample of at most 10,000.
"""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from keras_curriculum.errors import check_choice
from keras_curriculum.record.agreement import Runs, side_by_side
from keras_curriculum.record.class_names import class_namer
from keras_curriculum.record.record import Record

__all__ = [
    "agreement",
    "batch_effects",
    "class_shares",
    "comparison",
    "data_map",
    "gate_activity",
    "learned_epochs",
    "loss_drop_cycle",
    "loss_trajectories",
]

_MAX_POINTS = 10_000
_MAX_TICKS = 30


def _axes(ax: Axes | None, title: str, x: str = "", y: str = "") -> Any:
    ax = ax or Figure(figsize=(6.4, 4.6), layout="constrained").add_subplot()
    ax.set(title=title, xlabel=x, ylabel=y)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _plain(text: Any) -> str:
    """Matplotlib would read what stands between dollar signs as a formula."""
    text = str(text)
    return (text if len(text) <= 28 else text[:27] + "…").replace("$", r"\$")


def _name_ticks(axis: Any, names: Sequence[Any], **style: Any) -> None:
    if len(names) <= _MAX_TICKS:
        axis.set_ticks(range(len(names)), [_plain(name) for name in names], **style)


def sample_rows(size: int, count: int = _MAX_POINTS) -> np.ndarray:
    return np.sort(np.random.default_rng(0).choice(size, min(size, count), replace=False))


def _losses_of(dynamics: Record, rows: np.ndarray) -> np.ndarray:
    dynamics.require_epochs()
    return np.stack([dynamics.values("loss", epoch)[rows] for epoch in range(dynamics.num_epochs)])


def _sampled_losses(dynamics: Record) -> np.ndarray:
    losses = _losses_of(dynamics, sample_rows(dynamics.num_examples))
    return np.where(np.isfinite(losses), losses, np.nan)


def to_png(ax: Any) -> bytes:
    buffer = io.BytesIO()
    ax.figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()


def data_map(dynamics: Record, ax: Axes | None = None) -> Axes:
    """Confidence against variability (Swayamdipta et al. 2020).

    Args:
        dynamics: A record, such as `recorder.dynamics`.
        ax: The axes to draw on; by default those of a new figure.

    Example:
        ```python
        kc.plots.data_map(dynamics).figure.savefig("map.png")
        ```
    """
    sample = dynamics.take(sample_rows(dynamics.num_examples))
    scores = sample.scores(["variability", "confidence", "correctness"])
    ax = _axes(
        ax, "Data map", "variability of the given label's probability", "confidence (its mean)"
    )
    size = np.clip(20_000 / len(scores), 3, 24)
    colors = {"c": scores["correctness"], "cmap": "viridis", "vmin": 0, "vmax": 1}
    points = ax.scatter(scores["variability"], scores["confidence"], s=size, linewidths=0, **colors)
    ax.figure.colorbar(points, ax=ax, label="share of epochs predicted right")
    box = {"facecolor": "white", "edgecolor": "0.8", "alpha": 0.85, "boxstyle": "round"}
    for text, x, y in (("easy", 0.03, 0.8), ("ambiguous", 0.8, 0.5), ("hard or wrong", 0.03, 0.2)):
        ax.text(x, y, text, transform=ax.transAxes, bbox=box)
    ax.set(ylim=(-0.03, 1.03))
    return ax


def loss_trajectories(
    dynamics: Record, ids: Sequence[Any] | None = None, ax: Axes | None = None
) -> Axes:
    """The loss by epoch: quantiles over the examples, and a line for each of `ids`.

    Args:
        dynamics: A record, such as `recorder.dynamics`.
        ids: The examples to draw a line for.
        ax: The axes to draw on; by default those of a new figure.

    Example:
        ```python
        kc.plots.loss_trajectories(dynamics, dynamics.label_issues().index[:3])
        ```
    """
    ax = _axes(ax, "Loss by epoch", "epoch", "loss")
    losses = pd.DataFrame(_sampled_losses(dynamics))
    for low, alpha in ((0.01, 0.12), (0.1, 0.2), (0.25, 0.3)):
        band = (losses.quantile(q, axis=1) for q in (low, 1 - low))
        label = f"middle {1 - 2 * low:.0%}"
        ax.fill_between(losses.index, *band, color="C0", alpha=alpha, linewidth=0, label=label)
    ax.plot(losses.median(axis=1), color="C0", marker=".", label="median")
    if ids is not None and len(ids):
        rows = dynamics.ids.get_indexer(pd.Index(ids))
        if (rows < 0).any():
            raise ValueError(f"`ids` has {np.sum(rows < 0)} entries that are not in the record.")
        for n, (name, line) in enumerate(zip(ids, _losses_of(dynamics, rows).T, strict=True)):
            ax.plot(
                line, color=f"C{1 + n % 9}", linewidth=1, marker=".", label=f"id {_plain(name)}"
            )
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(fontsize="small", frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def loss_drop_cycle(dynamics: Record, ax: Axes | None = None) -> Axes:
    """Each loss drop against the next (Tomar 2017). Needs three epochs.

    Args:
        dynamics: A record, such as `recorder.dynamics`.
        ax: The axes to draw on; by default those of a new figure.

    Example:
        ```python
        kc.plots.loss_drop_cycle(dynamics)
        ```
    """
    if dynamics.num_epochs < 3:
        raise ValueError(f"Two drops need 3 epochs, and the record has {dynamics.num_epochs}.")
    drops = -np.diff(_sampled_losses(dynamics), axis=0)
    pairs = pd.DataFrame({"this": drops[:-1].ravel(), "next": drops[1:].ravel()}).dropna()
    title = f"Consecutive loss drops (r = {pairs.corr().iloc[0, 1]:.2f})"
    ax = _axes(ax, title, "drop in one epoch", "drop in the next")
    pairs = pairs.iloc[sample_rows(len(pairs))]
    ax.scatter(pairs["this"], pairs["next"], s=4, alpha=0.3, linewidths=0)
    ax.axhline(0, color="0.6", linewidth=0.8)
    ax.axvline(0, color="0.6", linewidth=0.8)
    return ax


def learned_epochs(runs: Runs, ax: Axes | None = None) -> Axes:
    """Examples by runs, colored by learned epoch (Wu et al. 2021).

    Args:
        runs: Records of the same data, as a list or a dict by name.
        ax: The axes to draw on; by default those of a new figure.

    Example:
        ```python
        kc.plots.learned_epochs({"dense": first.dynamics, "conv": second.dynamics})
        ```
    """
    table = side_by_side([runs] if isinstance(runs, Record) else runs, "learned_epoch")
    table = table.iloc[sample_rows(len(table))]
    table = table.iloc[np.argsort(table.mean(axis=1).to_numpy())]
    ax = _axes(ax, "When each example was learned", "", "examples, by mean learned epoch")
    image = ax.imshow(table, aspect="auto", interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, label="learned epoch")
    _name_ticks(ax.xaxis, table.columns, rotation=30, ha="right")
    ax.set_yticks([])
    return ax


def agreement(matrix: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """The matrix that `keras_curriculum.agreement` returns.

    Args:
        matrix: Rank correlations, with the same names on both axes.
        ax: The axes to draw on; by default those of a new figure.

    Example:
        ```python
        kc.plots.agreement(kc.agreement([first.dynamics, second.dynamics]))
        ```
    """
    ax = _axes(ax, "Agreement (Spearman)")
    ax.figure.colorbar(ax.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto"), ax=ax)
    _name_ticks(ax.xaxis, matrix.columns, rotation=45, ha="right", fontsize="small")
    _name_ticks(ax.yaxis, matrix.index, fontsize="small")
    for (row, column), value in np.ndenumerate(matrix if len(matrix) <= 16 else np.zeros((0, 0))):
        color = "white" if abs(value) > 0.6 else "black"
        text = "" if np.isnan(value) else f"{value:.{1 if len(matrix) > 8 else 2}f}"
        ax.text(column, row, text, ha="center", va="center", color=color, fontsize="x-small")
    return ax


def class_shares(
    dynamics: Record, class_names: Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """What each epoch trained on, by class. Beyond 12 classes, the smaller ones are merged.

    Args:
        dynamics: A record, such as `recorder.dynamics`.
        class_names: A name for each class; by default the record's.
        ax: The axes to draw on; by default those of a new figure.

    Example:
        ```python
        kc.plots.class_shares(curriculum.dynamics, ["cat", "dog"])
        ```
    """
    dynamics.values("rival", -1)  # Explains itself if the task has no classes.
    name_of, labels = class_namer(dynamics, class_names), dynamics.labels.astype("int32") + 1
    epochs = range(dynamics.num_epochs)
    counts = np.array([np.bincount(labels, dynamics.values("counts", e))[1:] for e in epochs])
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    shown = np.sort(np.argsort(-shares.sum(axis=0))[:12])
    ax = _axes(ax, "What each epoch trained on", "epoch", "share of the rows trained on")
    colors, bottom = colormaps["Set3"], np.zeros(len(epochs))
    for n, label in enumerate(shown):
        ax.bar(epochs, shares[:, label], bottom=bottom, color=colors(n))
        bottom = bottom + shares[:, label]
    names = [_plain(name_of(label)) for label in shown]
    if (others := shares.shape[1] - len(shown)) > 0:
        ax.bar(epochs, shares.sum(axis=1) - bottom, bottom=bottom, color="0.6")
        names.append(f"{others} others")
    place = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    ax.legend(ax.containers[::-1], names[::-1], fontsize="small", frameon=False, **place)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax


def gate_activity(by_layer: pd.DataFrame, groups: Any = None, ax: Axes | None = None) -> Axes:
    """The mean of `gate_scores(..., by_layer=True)` by layer, with a line for each group.

    Args:
        by_layer: Gate scores, examples by layers.
        groups: A value per example, such as its class or noise level; a Series is joined by id.
        ax: The axes to draw on; by default those of a new figure.

    Example:
        ```python
        kc.plots.gate_activity(kc.gate_scores(model, x, by_layer=True), groups=y)
        ```
    """
    if not isinstance(by_layer, pd.DataFrame):
        raise ValueError("Pass the DataFrame from `gate_scores(model, data, by_layer=True)`.")
    groups = np.full(len(by_layer), "all") if groups is None else groups
    means = by_layer.groupby(groups if isinstance(groups, pd.Series) else np.ravel(groups)).mean()
    ax = _axes(ax, "Gate activity", "layer", "summed gate values per example")
    for name, line in means.iterrows():
        ax.plot(line.to_numpy(), marker="o", markersize=4, label=_plain(name))
    _name_ticks(ax.xaxis, by_layer.columns, rotation=45, ha="right", fontsize="small")
    if 1 < len(means) <= _MAX_TICKS:
        ax.legend(fontsize="small", frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def batch_effects(effects: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """The matrix that `keras_curriculum.batch_effects` returns.

    Args:
        effects: Changes in loss, batches by batches.
        ax: The axes to draw on; by default those of a new figure.

    Example:
        ```python
        kc.plots.batch_effects(kc.batch_effects(model, (x, y)))
        ```
    """
    ax = _axes(ax, "Batch effects", "measured on batch", "trained on batch")
    limit = float(np.abs(effects.to_numpy()).max()) or 1.0
    image = ax.imshow(effects, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto")
    ax.figure.colorbar(image, ax=ax, label="change in mean loss")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True))
    return ax


def comparison(curves: pd.DataFrame, metric: str, ax: Axes | None = None, x: str = "steps") -> Axes:
    """What `Comparison.plot` draws.

    Args:
        curves: A comparison's `.curves`.
        metric: The name to put on the vertical axis.
        ax: The axes to draw on; by default those of a new figure.
        x: "steps", "examples" or "seconds".

    Example:
        ```python
        kc.plots.comparison(result.curves, "accuracy", x="seconds")
        ```
    """
    check_choice("x", x, ("steps", "examples", "seconds"))
    ax = _axes(ax, "Mean and range over seeds", x, f"validation {_plain(metric)}")
    for name, own in curves.groupby("policy", sort=False):
        by_epoch = own.groupby("epoch")
        xs, values = by_epoch[x].mean(), by_epoch["value"]
        (line,) = ax.plot(xs, values.mean(), marker=".", label=_plain(name))
        ax.fill_between(xs, values.min(), values.max(), color=line.get_color(), alpha=0.15, lw=0)
    ax.legend(frameon=False)
    return ax
