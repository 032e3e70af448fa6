"""Tomar (2017): loss drops, the greedy policy built on them, and batch effects."""

from typing import Any

import keras
import numpy as np
import pandas as pd
from sklearn.metrics import pairwise_distances

import keras_curriculum as kc
from benchmarks import cells
from benchmarks.studies import common


def neighbours(effects: np.ndarray) -> dict[str, float]:
    """How often an effect vector's nearest neighbour shares its epoch, and how often its batch."""
    epochs, batches, _ = effects.shape
    distances = pairwise_distances(effects.reshape(epochs * batches, -1))
    np.fill_diagonal(distances, np.inf)
    nearest, own = (np.divmod(n, batches) for n in (distances.argmin(1), range(len(distances))))
    return {"epoch": np.mean(nearest[0] == own[0]), "batch": np.mean(nearest[1] == own[1])}


def measure(study: common.Study, seed: int) -> dict[str, float]:
    data, effects = study.fashion(), []
    recorder = kc.LossRecorder((data.x, data.y), 256)

    class Effects(keras.callbacks.Callback):
        def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
            effects.append(kc.batch_effects(self.model, (data.x, data.y), 128, num_batches=16))

    build_model, callbacks = common.dense_builder(data), [recorder, Effects()]
    _, dynamics = common.train(build_model, data, study.scale(8, 3), seed, callbacks)
    result = {}
    for name, record in (("training pass", dynamics), ("inference", recorder.dynamics)):
        drops = -np.diff(record.loss, axis=0)
        pairs = [np.corrcoef(drops[n], drops[n + 1])[0, 1] for n in range(len(drops) - 1)]
        result[f"r of consecutive drops, {name}"] = np.mean(pairs)
    raw = np.array(effects[:-1])  # The rate has reached zero by the end.
    centered = raw - raw.mean(axis=1, keepdims=True)
    standardized = centered / centered.std(axis=(1, 2), keepdims=True)
    for name, vectors in (("raw", raw), ("standardized", standardized)):
        result |= {f"{name} neighbour has same {k}": v for k, v in neighbours(vectors).items()}
    study.save_plot("batch-effects", kc.plots.batch_effects(effects[-2]))
    return result


if __name__ == "__main__":
    study = common.Study.from_command_line("tomar", __doc__)
    results = pd.DataFrame([measure(study, seed) for seed in study.seeds])
    cells.show(results.apply(cells.spread, digits=2).to_frame("value"))
    policies = {
        f"{label}, {'balanced' if balance else 'unbalanced'}": kc.policies.LossDrop(
            keep, balance_classes=balance
        )
        for label, keep in study.scale([("all that rose", None), ("top 5%", 0.05)], [("all", None)])
        for balance in (True, False)
    }
    data = study.fashion()
    comparison = study.compare("greedy", common.dense_builder(data), data, policies, 10)
    common.show_comparison("The greedy loss-drop policy", comparison)
