"""`Auto` against shuffling and other policies, at the same number of steps."""

import argparse
from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score

import keras_curriculum as kc
from benchmarks import cells
from benchmarks.workloads import Workload

# The epochs to compare at. Shuffling also runs at the shorter budgets of `SHORTER`.
BUDGETS = {
    ("small_fashion", "clean"): (12,),
    ("small_fashion", "uniform10"): (12,),
    ("small_fashion_dropout", "uniform05"): (20,),
    ("small_features", "random1"): (12,),
    ("music", "clean"): (24,),
    ("features", "clean"): (12,),
    ("features", "aggregate"): (12,),
    ("features", "random1"): (12,),
    ("features", "worst"): (12, 24),
    ("fashion", "clean"): (6, 24),
    ("fashion", "uniform40"): (6, 24),
    ("fashion", "pair30"): (6, 24),
    ("banking", "clean"): (6, 24),
    ("banking", "uniform20"): (12, 24),
    ("banking", "uniform40"): (12, 24),
    ("cifar", "clean"): (8,),
    ("cifar", "worst"): (8, 24),
    ("letters", "clean"): (6, 24),
    ("letters", "uniform20"): (6, 24),
    ("news", "clean"): (12,),  # No noise is added: its wrong labels are human.
    ("adult", "clean"): (12,),
    ("imbalanced", "clean"): (12,),
    ("imbalanced", "uniform20"): (12,),
}
SHORTER = {"features": (3, 5), "fashion": (12,), "banking": (3, 6), "news": (1, 3)}
POLICIES = {
    "auto": kc.policies.Auto,
    "leave_out_only": lambda: kc.policies.Auto(focus=False),
    "focus_only": lambda: kc.policies.Auto(leave_out=False),
    "infobatch": kc.policies.InfoBatch,
    "self_paced": kc.policies.SelfPaced,
}
ARMS = ("shuffle", "generalized", *POLICIES, "rho", "oracle")
RAREST_CLASS, IMBALANCE, RHO_KEEP, HOLDOUT_EPOCHS = 9, 50, 0.25, 3


def load(options: argparse.Namespace, name: str, noise: str, seed: int) -> Workload:
    """`imbalanced` is Fashion with classes that shrink evenly, to a fiftieth for the last."""
    if name != "imbalanced":
        return Workload.load(options, name, noise, seed)
    data = Workload.load(options, "fashion").data
    kept = np.random.default_rng(0).random(len(data.y)) < IMBALANCE ** (-data.y / RAREST_CLASS)
    return Workload("fashion", data.subset(kept).with_noise(noise, seed))


def train(workload: Workload, epochs: int, policy: str, seed: int) -> tuple[Any, Any]:
    """Returns the model, and the curriculum if there is one."""
    data = workload.data
    if policy == "shuffle":
        return workload.fit_plain(epochs), None
    if policy == "generalized":
        return workload.fit_generalized(epochs), None
    if policy in POLICIES:
        return workload.fit(epochs, POLICIES[policy](), seed)
    steps = workload.steps_per_epoch
    if policy == "oracle":
        return workload.subset(data.y == data.y_true).fit(epochs, "shuffle", seed, steps)
    irreducible = kc.holdout_losses(
        workload.build_model,
        (data.x, data.y),
        epochs=HOLDOUT_EPOCHS,
        batch_size=workload.batch_size,
        seed=seed + 1000,
        verbose=0,
    )
    return workload.fit(epochs, kc.policies.RhoLoss(irreducible, RHO_KEEP), seed, steps)


def measure(
    options: argparse.Namespace, name: str, noise: str, epochs: int, policy: str, seed: int
) -> cells.Cell:
    workload = load(options, name, noise, seed)
    with cells.stopwatch() as times:
        model, curriculum = train(workload, epochs, policy, seed)
    correct, plain_cost = workload.correct(model), epochs * len(workload.data.y)
    logs = curriculum.dynamics.epochs[-1].logs if curriculum else {}
    wrong, precision = workload.data.y != workload.data.y_true, np.nan
    if policy == "auto" and wrong.any():
        score = curriculum.dynamics.label_issues()["score"].sort_index()
        precision = average_precision_score(wrong, score)
    return {
        "average_precision": precision,
        "accuracy": 100 * correct.mean(),
        "rarest_recall": 100 * correct[workload.data.y_test == RAREST_CLASS].mean(),
        "forwarded": curriculum.examples_forwarded / plain_cost if curriculum else 1,
        "left_out": 100 * logs.get("left_out", np.nan),
        **times,
    }


def main() -> None:
    grid = []
    for (name, noise), epochs in BUDGETS.items():
        arms = ARMS if name in ("fashion", "banking") else (*ARMS[:3], "oracle")
        arms = [arm for arm in arms if (arm, noise) != ("oracle", "clean")]
        grid += cells.grid(name=[name], noise=[noise], epochs=epochs, policy=arms, seed=cells.SEEDS)
        shorter = [n for n in SHORTER.get(name, ()) if n not in epochs]
        grid += cells.grid(
            name=[name], noise=[noise], epochs=shorter, policy=["shuffle"], seed=cells.SEEDS
        )
    results = cells.run_cells("auto", grid, measure, cells.parser(__doc__).parse_args())
    case = ["name", "noise", "epochs"]
    for column, digits, rows in (
        ("accuracy", 1, results),
        ("forwarded", 2, results),
        ("average_precision", 3, results[results["policy"] == "auto"]),
        ("left_out", 1, results[results["policy"] == "auto"]),
        ("rarest_recall", 1, results[results["name"] == "imbalanced"]),
    ):
        print(column, end="\n\n")
        by_arm = rows.groupby([*case, "policy"], sort=False)[column].agg(cells.spread, digits)
        cells.show(by_arm.unstack())


if __name__ == "__main__":
    main()
