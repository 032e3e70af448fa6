"""Spoilt masks on CamVid: `label_issues()` against the mean loss and cleanlab."""

import argparse
import functools
from dataclasses import dataclass
from pathlib import Path

import keras
import numpy as np
import pandas as pd
from keras import layers
from PIL import Image
from scipy.special import softmax
from sklearn.metrics import average_precision_score

import keras_curriculum as kc
from benchmarks import cells
from keras_curriculum.tasks.masks.review import REGION_SHARE

NUM_CLASSES, VOID, ROAD, CAR = 11, 11, 3, 8
EPOCHS, BATCH_SIZE, RATE = 20, 8, 5e-3
WAYS = ("renamed", "no cars", "moved")


@dataclass(frozen=True)
class Streets:
    x: np.ndarray
    y: np.ndarray
    y_true: np.ndarray
    way: np.ndarray  # How each mask was spoilt; empty if it was not.


@functools.cache
def camvid(folder: Path, part: str) -> tuple[np.ndarray, np.ndarray]:
    x, y = (
        np.stack([Image.open(file) for file in sorted((folder / "camvid" / part / kind).iterdir())])
        for kind in ("images", "masks")
    )
    return (x / 127.5 - 1).astype("float32"), y.astype("int32")


def streets(folder: Path, seed: int, share: float = 0.2) -> Streets:
    """That share of the masks is spoilt, in equal parts by each of `WAYS`."""
    (x, y_true), rng = camvid(folder, "train"), np.random.default_rng(seed)
    y, way = y_true.copy(), np.full(len(x), "", object)
    waiting = list(rng.permutation(len(x)))
    for name in np.resize(WAYS, round(share * len(x))):
        row = next(r for r in waiting if name != "no cars" or (y[r] == CAR).any())
        waiting.remove(row)
        way[row], mask = name, y[row]
        if name == "renamed":
            shares = np.bincount(mask.ravel(), minlength=NUM_CLASSES)[:NUM_CLASSES] / mask.size
            old = rng.choice(np.flatnonzero(shares > 0.01))
            mask[mask == old] = (old + rng.integers(1, NUM_CLASSES)) % NUM_CLASSES
        elif name == "no cars":
            mask[mask == CAR] = ROAD
        else:
            mask[:] = np.roll(mask, rng.choice([-8, 8]), axis=1)
    return Streets(x, y, y_true, way)


def u_net(size: int, epochs: int = EPOCHS) -> keras.Model:
    def block(x, channels):
        x = layers.Conv2D(channels, 3, padding="same", use_bias=False)(x)
        return layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x))

    inputs = keras.Input((72, 96, 3))
    fine = block(inputs, 16)
    middle = block(layers.MaxPooling2D()(fine), 32)
    x = block(block(layers.MaxPooling2D()(middle), 48), 48)
    x = block(layers.Concatenate()([layers.UpSampling2D()(x), middle]), 32)
    x = block(layers.Concatenate()([layers.UpSampling2D()(x), fine]), 16)
    model = keras.Model(inputs, layers.Conv2D(NUM_CLASSES, 1)(x))
    rate = keras.optimizers.schedules.CosineDecay(RATE, epochs * -(-size // BATCH_SIZE))
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=VOID)
    model.compile(keras.optimizers.Adam(rate), loss)
    return model


def mean_iou(model: keras.Model, folder: Path) -> float:
    x, y = camvid(folder, "test")
    metric = keras.metrics.MeanIoU(NUM_CLASSES, ignore_class=VOID)
    return 100 * float(metric(y, model.predict(x, BATCH_SIZE, verbose=0).argmax(axis=-1)))


def judged(options: argparse.Namespace, spoilt: int, arm: str, seed: int, **_: float) -> cells.Cell:
    if arm == "cleanlab":
        return {}
    dynamics = kc.Dynamics.load(cells.record_path(options, "streets", spoilt, arm, seed))
    data, issues = streets(options.data, seed, spoilt / 100), dynamics.label_issues().sort_index()
    is_spoilt, result = data.way != "", {"flagged": issues["is_issue"].sum()}
    if arm == "oracle":  # It has only the masks that were not spoilt.
        return result
    reach, touches = round(REGION_SHARE * min(data.y.shape[1:]) / 2), []
    found = issues[is_spoilt & (issues["score"].rank(ascending=False) <= is_spoilt.sum())]
    for example, row, column in zip(found.index, found["row"], found["column"], strict=True):
        region = example, *(slice(max(at - reach, 0), at + reach + 1) for at in (row, column))
        touches.append((data.y[region] != data.y_true[region]).any())
    return result | {
        "AP": average_precision_score(is_spoilt, issues["score"]),
        "AP of the mean loss": average_precision_score(is_spoilt, dynamics.loss.mean(0)),
        "precision": is_spoilt[issues["is_issue"]].mean(),
        "touches": np.mean(touches),
    }


def cleanlab(data: Streets, folds: int = 5) -> cells.Cell:
    """With its usual 5 folds. It has no void class, so void pixels count as predicted."""
    from cleanlab.segmentation.rank import get_label_quality_scores

    with cells.stopwatch() as times:
        chances = np.empty((*data.y.shape, NUM_CLASSES), "float32")
        fold_of = np.random.permutation(len(data.x)) % folds
        for is_held_out in fold_of == np.arange(folds)[:, None]:
            model = u_net(int((~is_held_out).sum()))
            model.fit(data.x[~is_held_out], data.y[~is_held_out], BATCH_SIZE, EPOCHS, verbose=0)
            chances[is_held_out] = softmax(model.predict(data.x[is_held_out], verbose=0), axis=-1)
        labels = np.where(data.y == VOID, chances.argmax(axis=-1), data.y)
        quality = get_label_quality_scores(labels, np.moveaxis(chances, -1, 1), verbose=False)[0]
    return {**times, "AP": average_precision_score(data.way != "", -quality)}


def measure(options: argparse.Namespace, spoilt: int, arm: str, seed: int) -> cells.Cell:
    data = streets(options.data, seed, spoilt / 100)
    if arm == "cleanlab":
        return cleanlab(data)
    rows = np.flatnonzero(data.way == "") if arm == "oracle" else slice(None)
    with cells.stopwatch() as times:
        steps = -(-len(data.x) // BATCH_SIZE)
        curriculum = kc.Curriculum((data.x[rows], data.y[rows]), BATCH_SIZE, steps_per_epoch=steps)
        model = u_net(len(data.x))
        model.fit(
            curriculum.dataset, epochs=EPOCHS, shuffle=False, verbose=0, callbacks=[curriculum]
        )
        flagged = curriculum.dynamics.label_issues()["is_issue"].sum()
    curriculum.dynamics.save(cells.record_path(options, "streets", spoilt, arm, seed))
    return {**times, "flagged": flagged, "mean IoU": mean_iou(model, options.data)}


if __name__ == "__main__":
    options = cells.parser(__doc__).parse_args()
    grid = cells.grid(spoilt=[20], arm=["shuffle", "cleanlab", "oracle"], seed=cells.SEEDS)
    grid += cells.grid(spoilt=[5], arm=["shuffle"], seed=cells.SEEDS)
    done = cells.run_cells("streets", grid, measure, options).to_dict("records")
    results = pd.DataFrame([cell | judged(options, **cell) for cell in done])
    shown = [name for name in results if name not in ("spoilt", "arm", "seed", "seconds")]
    cells.show_spread(results, ["spoilt", "arm"], dict.fromkeys(shown, 3))
