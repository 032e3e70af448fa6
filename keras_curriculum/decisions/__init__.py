"""What a reviewer decided about examples: to keep, relabel or drop them."""

from keras_curriculum.decisions.reading import Decisions, decisions_about, read_decisions
from keras_curriculum.decisions.table import DecisionsLike

__all__ = ["Decisions", "DecisionsLike", "decisions_about", "read_decisions"]
