"""Finding wrong labels: `label_issues()` from one run, against cleanlab with 4 folds."""

import argparse
from typing import Any

import numpy as np
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores
from scipy.special import softmax
from sklearn.metrics import average_precision_score, f1_score
from sklearn.model_selection import StratifiedKFold

from benchmarks import cells
from benchmarks.workloads import Workload


def by_cleanlab(workload: Workload, epochs: int, seed: int) -> tuple[Any, Any]:
    x, y = workload.data.x, workload.data.y
    probabilities = np.zeros((len(y), workload.data.num_classes))
    for train, held_out in StratifiedKFold(4, shuffle=True, random_state=seed).split(x, y):
        model = workload.subset(train).fit_plain(epochs)
        probabilities[held_out] = softmax(model.predict(x[held_out], 500, verbose=0), axis=1)
    flagged = find_label_issues(y, probabilities, n_jobs=1)
    return -get_label_quality_scores(y, probabilities), flagged


def by_dynamics(workload: Workload, epochs: int, seed: int) -> tuple[Any, Any]:
    _, curriculum = workload.fit(epochs, "shuffle", seed)
    issues = curriculum.dynamics.label_issues().sort_index()
    return issues["score"], issues["is_issue"]


def measure(
    options: argparse.Namespace, name: str, noise: str, epochs: int, tool: str, seed: int
) -> cells.Cell:
    workload = Workload.load(options, name, noise, seed)
    with cells.stopwatch() as times:
        find = by_cleanlab if tool == "cleanlab" else by_dynamics
        score, flagged = find(workload, epochs, seed)
    wrong = workload.data.y != workload.data.y_true
    return {
        "average_precision": average_precision_score(wrong, score) if wrong.any() else np.nan,
        "f1": f1_score(wrong, flagged) if wrong.any() else np.nan,
        "flagged": 100 * flagged.mean(),
        **times,
    }


def main() -> None:
    arms: dict[str, Any] = {"tool": ["dynamics", "cleanlab"], "seed": cells.SEEDS}
    grid = [
        *cells.grid(name=["features"], noise=["random1", "aggregate", "worst"], epochs=[5], **arms),
        *cells.grid(name=["cifar"], noise=["random1", "aggregate", "worst"], epochs=[8], **arms),
        *cells.grid(
            name=["banking"], noise=["clean", "uniform20", "uniform40"], epochs=[6, 24], **arms
        ),
    ]
    results = cells.run_cells("label_issues", grid, measure, cells.parser(__doc__).parse_args())
    columns = {"average_precision": 3, "f1": 3, "flagged": 1, "cpu_seconds": 0}
    cells.show_spread(results, ["name", "noise", "epochs", "tool"], columns)


if __name__ == "__main__":
    main()
