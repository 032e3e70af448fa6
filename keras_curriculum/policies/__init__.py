"""Policies: the record goes in, and a plan for the next epoch comes out. NumPy only."""

from keras_curriculum.policies.auto import Auto
from keras_curriculum.policies.balanced import Balanced
from keras_curriculum.policies.base import Context, Plan, Policy, Shuffle, StepRule, Targets
from keras_curriculum.policies.by_loss import HardMining, InfoBatch, LossDrop
from keras_curriculum.policies.drawing import draw, rank
from keras_curriculum.policies.paced import Paced, SelfPaced
from keras_curriculum.policies.rho import ApproximateRhoLoss, RhoLoss
from keras_curriculum.policies.stages import Stages

__all__ = [
    "ApproximateRhoLoss",
    "Auto",
    "Balanced",
    "Context",
    "HardMining",
    "InfoBatch",
    "LossDrop",
    "Paced",
    "Plan",
    "Policy",
    "RhoLoss",
    "SelfPaced",
    "Shuffle",
    "Stages",
    "StepRule",
    "Targets",
    "draw",
    "get",
    "rank",
]

_BY_NAME = {"shuffle": Shuffle, "auto": Auto}


def get(policy: Policy | str) -> Policy:
    """Returns the policy itself, or the default policy of that name.

    Args:
        policy: A `Policy`, "shuffle" or "auto".

    Example:
        >>> isinstance(get("auto"), Auto)
        True
    """
    if isinstance(policy, Policy):
        return policy
    if isinstance(policy, str) and policy in _BY_NAME:
        return _BY_NAME[policy]()
    raise ValueError(
        f"`policy` must be one of {list(_BY_NAME)} or an instance of `policies.Policy`, such as "
        f"`policies.InfoBatch()`. Received: policy={policy!r}"
    )
