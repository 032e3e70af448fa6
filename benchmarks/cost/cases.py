"""The cases. Each gives its arms by name; those that begin with "plain" are the baselines."""

import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd
from keras import layers

import keras_curriculum as kc
from benchmarks import datasets
from benchmarks.cost.arms import Arm, plain, planned, whole
from benchmarks.workloads import compiled

BATCH = 128
Arms = dict[str, Arm]


def dense(
    shape: tuple[int, ...], outputs: int = 10, widths: tuple[int, ...] = (128,), loss: Any = None
) -> keras.Model:
    flatten = [layers.Flatten()] if len(shape) > 1 else []
    model = compiled(
        [*flatten, *(layers.Dense(w, "relu") for w in widths), layers.Dense(outputs)], shape, 1e-3
    )
    if loss is not None:
        model.compile("adam", loss)
    return model


def pipeline_makers(x: Any, y: Any, batch_size: int) -> dict[str, Callable[[], Any]]:
    """The second baseline. JAX and PyTorch have none, as they are faster on arrays."""
    if keras.backend.backend() != "tensorflow":
        return {}
    from benchmarks.pipelines import good_pipeline

    arrays = np.asarray(x, "float32" if isinstance(x, pd.DataFrame) else None), np.asarray(y)
    return {"plain tf.data": lambda: good_pipeline(*arrays, batch_size)}


def on_arrays(x: Any, y: Any, build: Callable[[], keras.Model], batch_size: int = BATCH) -> Arms:
    """Both baselines, and both callbacks."""
    pipelines = pipeline_makers(x, y, batch_size).items()
    return {
        "plain": plain(build(), x, y, batch_size=batch_size),
        **{name: plain(build(), make(), shuffle=False) for name, make in pipelines},
        "Curriculum": planned(build(), lambda: kc.Curriculum((x, y), batch_size)),
        "LossRecorder": plain(
            build(), x, y, batch_size=batch_size, extra=lambda: [kc.LossRecorder((x, y))]
        ),
    }


class Slices(keras.utils.PyDataset):
    def __init__(self, x: np.ndarray, y: np.ndarray, delay: float = 0, **options: Any) -> None:
        super().__init__(**options)
        self.x, self.y, self.delay = x, y, delay

    def __len__(self) -> int:
        return -(-len(self.y) // BATCH)

    def __getitem__(self, n: int) -> tuple[np.ndarray, np.ndarray]:
        time.sleep(self.delay)
        return self.x[BATCH * n : BATCH * (n + 1)], self.y[BATCH * n : BATCH * (n + 1)]


@dataclass
class Cases:
    """Each public method is a case."""

    data_folder: Path
    scratch: Path

    @cached_property
    def _fashion(self) -> tuple[np.ndarray, np.ndarray]:
        data = datasets.fashion(self.data_folder)
        return data.x, data.y

    def _small(self) -> keras.Model:
        return dense((784,))

    def arrays(self) -> Arms:
        return on_arrays(*self._fashion, self._small)

    def fashion_workload(self) -> Arms:
        return on_arrays(*self._fashion, lambda: dense((784,), widths=(512, 256)))

    def dataframe(self) -> Arms:
        x, y = self._fashion
        return on_arrays(pd.DataFrame(x.astype("float64")), pd.Series(y), self._small)

    def narrow_table(self) -> Arms:
        rng = np.random.default_rng(0)
        x = rng.normal(size=(200_000, 12)).astype("float32")
        return on_arrays(x, (x[:, 0] > 0).astype("int32"), lambda: dense((12,), 2), 512)

    def small_whole_run(self) -> Arms:
        x, y = (part[:1500] for part in self._fashion)
        options = {"epochs": 10, "verbose": 0}

        def with_curriculum() -> None:
            curriculum = kc.Curriculum((x, y), 32)
            self._small().fit(curriculum.dataset, shuffle=False, callbacks=[curriculum], **options)

        return {
            "plain": whole(lambda: self._small().fit(x, y, **options)),
            **{
                name: whole(lambda m=make: self._small().fit(m(), shuffle=False, **options))
                for name, make in pipeline_makers(x, y, 32).items()
            },
            "Curriculum": whole(with_curriculum),
            "LossRecorder": whole(
                lambda: self._small().fit(x, y, callbacks=[kc.LossRecorder((x, y))], **options)
            ),
        }

    def classes_5000(self) -> Arms:
        x = self._fashion[0][:15_000]
        return on_arrays(x, np.arange(len(x), dtype="int32") % 5000, lambda: dense((784,), 5000))

    def regression(self) -> Arms:
        x = self._fashion[0]
        return on_arrays(x, x.mean(axis=1, keepdims=True), lambda: dense((784,), 1, loss="mse"))

    def multi_label(self) -> Arms:
        x, loss = self._fashion[0], keras.losses.BinaryCrossentropy(from_logits=True)
        return on_arrays(
            x, (x[:, 400:428] > 0.5).astype("float32"), lambda: dense((784,), 28, loss=loss)
        )

    def tagging(self) -> Arms:
        rng = np.random.default_rng(0)
        tokens = rng.integers(1, 2000, (20_000, 30)) * (
            np.arange(30) < rng.integers(5, 31, (20_000, 1))
        )

        def build() -> keras.Model:
            stack = [layers.Embedding(2000, 64, mask_zero=True), layers.Dense(128, "relu")]
            return compiled([*stack, layers.Dense(40)], (30,), 1e-3)

        return on_arrays(tokens.astype("int32"), (tokens % 40).astype("int32"), build)

    def vocabulary_50000(self) -> Arms:
        """A language model that is little more than its output layer."""
        tokens = np.random.default_rng(0).integers(1, 50_000, (96, 33), "int32")

        def build() -> keras.Model:
            return compiled([layers.Embedding(50_000, 64), layers.Dense(50_000)], (32,), 1e-3)

        return on_arrays(tokens[:, :-1], tokens[:, 1:], build, 8)

    def validation_split(self) -> Arms:
        x, y = self._fashion
        options = {"batch_size": BATCH, "validation_split": 0.1}
        return {
            "plain": plain(self._small(), x, y, **options),
            "LossRecorder": plain(
                self._small(), x, y, extra=lambda: [kc.LossRecorder((x, y))], **options
            ),
            "inference=True": plain(
                self._small(),
                x,
                y,
                extra=lambda: [kc.LossRecorder((x, y), BATCH, inference=True)],
                **options,
            ),
        }

    def py_dataset(self, **options: Any) -> Arms:
        def data() -> Slices:
            return Slices(*self._fashion, **options)

        return {
            "plain": plain(self._small(), data()),
            "Curriculum": planned(self._small(), lambda: kc.Curriculum(data(), BATCH)),
            "LossRecorder": plain(self._small(), data(), extra=lambda: [kc.LossRecorder(data())]),
        }

    def slow_py_dataset(self) -> Arms:
        return self.py_dataset(delay=0.02, workers=8)

    def policies(self) -> Arms:
        """On labels of which 40% are wrong, against a `Curriculum` that only shuffles."""
        noisy = datasets.fashion(self.data_folder).with_noise("uniform40", 0)
        score, P = np.random.default_rng(0).random(len(noisy.y)), kc.policies
        chosen = [
            P.Auto(),
            P.Balanced(),
            P.Paced(score),
            P.Stages(score),
            P.InfoBatch(),
            P.SelfPaced(),
        ]
        chosen += [P.HardMining(), P.LossDrop(), P.ApproximateRhoLoss(score), P.RhoLoss(score, 0.5)]
        named = {"plain Curriculum": P.Shuffle(), **{type(p).__name__: p for p in chosen}}
        return {
            name: planned(
                self._small(), lambda p=policy: kc.Curriculum((noisy.x, noisy.y), BATCH, p)
            )
            for name, policy in named.items()
        }

    def _highway(self) -> keras.Model:
        stack = [layers.Dense(128, "relu"), *(kc.layers.Highway() for _ in range(10))]
        return compiled([*stack, layers.Dense(10)], (784,), 1e-3)

    def scores(self) -> Arms:
        """Against `predict`, each with its compilation."""
        (x, y), model = self._fashion, self._highway()

        def predict() -> None:
            model.make_predict_function(force=True)
            model.predict(x, 256, verbose=0)

        return {
            "plain predict": whole(predict),
            "gate_scores": whole(lambda: kc.gate_scores(model, x)),
            "teacher_scores": whole(lambda: kc.teacher_scores(model, (x, y), batch_size=256)),
            "prune_highway": whole(lambda: kc.prune_highway(model, x, verbose=0)),
            "grand_scores, 1 row in 50": whole(lambda: kc.grand_scores(model, (x[::50], y[::50]))),
            "duplicates": whole(lambda: kc.duplicates((x, y))),
        }

    def training_functions(self) -> Arms:
        """Against two plain runs on as many rows as theirs."""
        x, y = (part[:20_000] for part in self._fashion)
        options: Any = {"epochs": 4, "batch_size": BATCH, "verbose": 0}
        half, held_out = (x[:10_000], y[:10_000]), (x[10_000:], y[10_000:])
        return {
            "plain": whole(
                lambda: [
                    self._small().fit(*half, validation_data=held_out, **options) for _ in "ab"
                ]
            ),
            "holdout_losses": whole(lambda: kc.holdout_losses(self._small, (x, y), **options)),
            "c_scores": whole(
                lambda: kc.c_scores(self._small, (x, y), folds=2, repeats=1, **options)
            ),
            "compare": whole(
                lambda: kc.compare(self._small, half, ["auto"], held_out, seeds=1, **options)
            ),
        }

    def commands(self) -> Arms:
        """On a record of ten epochs, against starting Python with pandas."""
        recorder = kc.LossRecorder(self._fashion, save_dir=self.scratch / "run")
        self._small().fit(
            *self._fashion, batch_size=1024, epochs=10, verbose=0, callbacks=[recorder]
        )

        def python(*arguments: str) -> Arm:
            command = [sys.executable, "-c", *arguments]
            return whole(
                lambda: subprocess.run(command, cwd=self.scratch, check=True, capture_output=True)
            )

        main = "import sys; from keras_curriculum.cli import main; sys.exit(main())"
        return {
            "plain": python("import pandas"),
            "issues --csv": python(main, "issues", "run", "--csv", "issues.csv"),
            "report": python(main, "report", "run"),
        }
