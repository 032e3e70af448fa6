"""Wu, Dyer and Neyshabur (2021): when do curricula work?"""

import keras
import pandas as pd
from keras import layers

import keras_curriculum as kc
from benchmarks import cells
from benchmarks.studies import common
from benchmarks.workloads import compiled

PACINGS = ("Linear", "Quadratic", "Root", "Exponential", "Logarithmic", "Step")
ORDERS = ("easy_first", "random", "hard_first")
REGIMES = {"full": ("clean", 12), "short": ("clean", 2), "noisy": ("uniform40", 12)}


def orders_and_pacings(study: common.Study) -> None:
    rows = []
    for regime, (noise, epochs) in list(REGIMES.items())[study.scale(0, 2) :]:
        data = study.fashion(5000).with_noise(noise, seed=100)
        build_model = common.dense_builder(data)
        options = {"repeats": 1, "epochs": study.scale(6, 1), "batch_size": common.BATCH_SIZE}
        difficulty = kc.c_scores(build_model, (data.x, data.y), verbose=0, **options)
        policies = {
            f"{pacing} {order}": kc.policies.Paced(
                difficulty, getattr(kc.pacing, pacing)(start=0.4, full_at=0.8), order
            )
            for pacing in study.scale(PACINGS, PACINGS[:1])
            for order in ORDERS
        }
        table = study.compare(regime, build_model, data, policies, epochs).table
        control = f"{regime}: {100 * table.loc['shuffle', 'final']:.1f}"
        for name in policies:
            row = table.loc[name]
            mark = "*" if row["verdict"] in ("better", "worse") else ""
            rows.append([control, *name.split(), f"{100 * row['gain']:+.1f}{mark}"])
    gains = pd.DataFrame(rows, columns=["shuffle", "pacing", "order", "gain"])
    print("Gain over shuffling in points; * marks a clear difference.", end="\n\n")
    cells.show(gains.pivot_table("gain", ["shuffle", "order"], "pacing", "first", sort=False))


def implicit_curriculum(study: common.Study) -> None:
    data = study.fashion(5000)
    side = round(data.x.shape[1] ** 0.5)

    def convolutional(total_steps: int) -> keras.Model:
        stack = [layers.Reshape((side, side, 1)), layers.Conv2D(16, 4, 2, activation="relu")]
        stack += [layers.MaxPooling2D(), layers.Flatten(), layers.Dense(10)]
        return compiled(stack, data.x.shape[1:], common.cosine(1e-2, total_steps))

    builders = {"dense": common.dense_builder(data), "conv": convolutional}
    runs = {
        f"{kind} {seed}": common.train(build, data, study.scale(12, 2), seed)[1]
        for kind, build in builders.items()
        for seed in study.seeds_to_compare
    }
    matrix = kc.agreement(runs)
    groups = {kind: [name for name in runs if name.startswith(kind)] for kind in builders}
    for first, second in (("dense", "dense"), ("conv", "conv"), ("dense", "conv")):
        value = common.mean_between(matrix, groups[first], groups[second])
        print(f"Agreement of learned epochs, {first} with {second}: {value:.2f}")
    study.save_plot("learned-epochs", kc.plots.learned_epochs(runs))


if __name__ == "__main__":
    study = common.Study.from_command_line("wu", __doc__)
    orders_and_pacings(study)
    implicit_curriculum(study)
