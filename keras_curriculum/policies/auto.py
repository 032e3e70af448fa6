"""`Auto`: leaves out labels that the record doubts, or else dwells on what is not yet learned."""

import numpy as np

from keras_curriculum.dynamics.record import Dynamics
from keras_curriculum.dynamics.trust import Trust
from keras_curriculum.policies.base import Context, Plan, Policy
from keras_curriculum.policies.drawing import draw, draw_at_rates


class Auto(Policy):
    warmup = 2
    base, cap, cushion, power = 0.25, 4.0, 0.1, 0.5
    fall = 0.5
    weighted = True

    def __init__(self, *, leave_out: bool = True, focus: bool = True) -> None:
        self.leave_out, self.focus = leave_out, focus

    def plan(self, context: Context) -> Plan:
        dynamics, everything = context.dynamics, np.arange(context.num_examples)
        logs = {"estimated_noise": 0.0, "left_out": 0.0}
        doubted = np.zeros(context.num_examples, bool)
        noisy = False
        if dynamics.is_classifier:
            trust = dynamics.running(Trust)
            doubted = self.doubted(trust, context)
            logs["estimated_noise"] = trust.noise
            noisy = trust.sure_disagreement[-1] > trust.disagreement[-1] / 3
            if self.leave_out and self.is_noisy(dynamics, trust):
                logs["left_out"] = float(doubted.mean())
                return self.kept_plan(context, doubted, logs)
        if not self.focus or noisy or not dynamics.num_epochs:
            return Plan(draw(everything, context.size, context.rng), logs=logs)
        rates = self.rates(context, doubted)
        rows = draw_at_rates(rates, context.size, context.rng)
        weights = rates[rows] ** -self.power
        return Plan(rows, weights / weights.mean(), logs=logs)

    def doubted(self, trust, context):
        return trust.verdicts(trust.suspicion())

    def kept_plan(self, context, doubted, logs):
        rows = draw(np.flatnonzero(~doubted), context.size, context.rng)
        return Plan(rows, rescore=np.flatnonzero(doubted), logs=logs)

    def rates(self, context, doubted):
        need = self.cushion - np.expm1(-np.nan_to_num(context.difficulty("last_loss"), nan=9))
        rates = np.minimum(self.cap, self.base + (1 - self.base) * need / need.mean())
        return np.where(doubted, np.minimum(rates, 1), rates)

    def is_noisy(self, dynamics: Dynamics, trust: Trust) -> bool:
        if dynamics.epochs[-1].logs.get("left_out"):
            return True
        if len(trust.disagreement) < self.warmup:
            return False
        (before, upper), lower = trust.disagreement[-2:], trust.sure_disagreement[-1]
        estimate = 2 * lower * upper / (lower + upper + 1e-9)
        return lower < 0.5 and estimate - self.fall * max(0, before - upper) > upper / 2
