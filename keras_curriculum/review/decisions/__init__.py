"""What a reviewer decided about examples: to keep, relabel or drop them.

A file passes through table.py (cells), entries.py (their meaning), placing.py (their examples)
and reading.py (one decision for each).
"""

from keras_curriculum.record.decisions import Decisions
from keras_curriculum.review.decisions import spot_check
from keras_curriculum.review.decisions.table import DecisionsLike

__all__ = ["Decisions", "DecisionsLike", "spot_check"]
