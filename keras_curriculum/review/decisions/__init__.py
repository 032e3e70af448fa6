"""What a reviewer decided about examples: to keep, relabel or drop them."""

from keras_curriculum.review.decisions.reading import Decisions, decisions_about, read_decisions
from keras_curriculum.review.decisions.table import DecisionsLike

__all__ = ["Decisions", "DecisionsLike", "decisions_about", "read_decisions"]
