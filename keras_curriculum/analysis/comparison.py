"""The result of `compare`: its statistics, verdicts and plot."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

CONTROL = "shuffle"
_ROUNDING = 1e-6


def half_width(values: Any, level: float = 0.95) -> float:
    """Half of the t interval for the mean. With few seeds, the bootstrap would be too narrow."""
    if len(values) < 2:
        return math.nan
    return float(stats.t.ppf((1 + level) / 2, len(values) - 1) * stats.sem(values))


def gain_interval(own: pd.Series, control: pd.Series, level: float) -> float:
    """Half of the interval for the mean gain, paired by seed."""
    paired = half_width(own - control, level)
    # Accuracies move in steps, so gains can tie by chance. The seeds' own spread then speaks.
    if paired < _ROUNDING:
        return math.hypot(half_width(own, level), half_width(control, level))
    return paired


def verdict(gain: float, interval: float) -> str:
    if not abs(gain) > interval + _ROUNDING:
        return "no clear difference"
    return "better" if gain > 0 else "worse"


@dataclass
class Comparison:
    """Print it for the table.

    Attributes:
        curves: One row per policy, seed and epoch: `steps`, `examples` (forwarded) and `seconds`
            so far, the validation `value` of the metric, and the run's `worst_class_accuracy`.
    """

    curves: pd.DataFrame
    metric: str
    higher_is_better: bool

    @property
    def runs(self) -> pd.DataFrame:
        """One row per policy and seed. NaN: it never reached the control's best of that seed."""
        sign = 1 if self.higher_is_better else -1
        groups = self.curves.groupby(["policy", "seed"], sort=False)
        runs = groups.tail(1).set_index(["policy", "seed"]).rename(columns={"value": "final"})
        runs["best"] = groups["value"].max() if self.higher_is_better else groups["value"].min()
        goal = self.curves["seed"].map(runs.loc[CONTROL, "best"])
        reached = self.curves[sign * (self.curves["value"] - goal) >= 0]
        first = reached.groupby(["policy", "seed"])[["steps", "seconds"]].first()
        return runs.join(first.add_suffix("_to_control_best")).drop(columns="epoch")

    @property
    def table(self) -> pd.DataFrame:
        """Means over seeds, with 95% intervals, and a verdict on the final metric.

        `gain` is paired by seed, and positive is better. Its interval is widened for the number
        of policies (Bonferroni), so that trying many does not produce a winner by chance.
        """
        runs, sign = self.runs, 1 if self.higher_is_better else -1
        names = runs.index.unique("policy")
        level = 1 - 0.05 / max(1, len(names) - 1)
        control, rows = runs.loc[CONTROL, "final"], {}
        for name in names:
            own = runs.loc[name]
            gain = sign * (own["final"] - control).mean(skipna=False)
            interval = gain_interval(own["final"], control, level)
            diverged = not np.isfinite(own["final"]).all()
            rows[name] = {
                "final": own["final"].mean(skipna=False),
                "final_interval": half_width(own["final"]),
                "best": own["best"].mean(),
                "best_interval": half_width(own["best"]),
                "gain": gain,
                "gain_interval": interval,
                "reached": int(own["steps_to_control_best"].count()),
                **own.filter(like="_to_control_best").mean(skipna=False),
                **own[["steps", "examples", "seconds", "worst_class_accuracy"]].mean(),
                "verdict": "worse" if diverged else verdict(gain, interval),
            }
        rows[CONTROL]["verdict"] = "control"
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("policy")

    def __repr__(self) -> str:
        table, seeds = self.table, self.curves["seed"].nunique()

        def shown(name: str, digits: int) -> pd.Series:
            return table[name].map(lambda v: "-" if math.isnan(v) else f"{v:.{digits}f}")

        columns = {
            **{
                n: shown(n, 4) + " ± " + shown(f"{n}_interval", 4)
                for n in ("final", "best", "gain")
            },
            "steps to goal": shown("steps_to_control_best", 0),
            "s to goal": shown("seconds_to_control_best", 1),
            "s in all": shown("seconds", 1),
            "worst class": shown("worst_class_accuracy", 3),
            "verdict": table["verdict"],
        }
        return (
            f"Validation {self.metric}; means and 95% intervals over {seeds} seeds.\n"
            f"{pd.DataFrame(columns).to_string()}\n"
            "The goal is shuffling's best value; '-' if any seed did not reach it."
        )

    def plot(self, ax: Any = None, x: str = "steps") -> Any:
        """The mean curves against "steps", "examples" or "seconds", with the seeds' range."""
        from keras_curriculum import plots

        return plots.comparison(self.curves, self.metric, ax=ax, x=x)
