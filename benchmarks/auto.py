"""`Auto` against shuffling and other policies, at the same number of steps."""

import argparse
from typing import Any

import numpy as np

import keras_curriculum as kc
from benchmarks import cells
from benchmarks.workloads import Workload

BUDGETS = {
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
    ("imbalanced", "clean"): (12,),
    ("imbalanced", "uniform20"): (12,),
}
POLICIES = {
    "auto": kc.policies.Auto,
    "leave_out_only": lambda: kc.policies.Auto(focus=False),
    "focus_only": lambda: kc.policies.Auto(leave_out=False),
    "infobatch": kc.policies.InfoBatch,
    "self_paced": kc.policies.SelfPaced,
}
ARMS = ("shuffle", *POLICIES, "rho", "oracle")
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
    return {
        "accuracy": 100 * correct.mean(),
        "rarest_recall": 100 * correct[workload.data.y_test == RAREST_CLASS].mean(),
        "forwarded": curriculum.examples_forwarded / plain_cost if curriculum else 1,
        "left_out": 100 * logs.get("left_out", np.nan),
        **times,
    }


def main() -> None:
    grid = cells.grid(
        name=["fashion"], noise=["clean"], epochs=[12], policy=ARMS[:1], seed=cells.SEEDS
    )
    for (name, noise), epochs in BUDGETS.items():
        arms = ARMS if name in ("fashion", "banking") else ("shuffle", "auto", "oracle")
        arms = [arm for arm in arms if (arm, noise) != ("oracle", "clean")]
        grid += cells.grid(name=[name], noise=[noise], epochs=epochs, policy=arms, seed=cells.SEEDS)
    results = cells.run_cells("auto", grid, measure, cells.parser(__doc__).parse_args())
    case = ["name", "noise", "epochs"]
    for column, digits, rows in (
        ("accuracy", 1, results),
        ("forwarded", 2, results),
        ("left_out", 1, results[results["policy"] == "auto"]),
        ("rarest_recall", 1, results[results["name"] == "imbalanced"]),
    ):
        print(column, end="\n\n")
        by_arm = rows.groupby([*case, "policy"], sort=False)[column].agg(cells.spread, digits)
        cells.show(by_arm.unstack())


if __name__ == "__main__":
    main()
