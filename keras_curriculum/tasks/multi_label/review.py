"""Reviewing tags: `position` is the tag, and the label 1 adds it or 0 removes it."""

from collections.abc import Iterable, Sequence

import numpy as np

from keras_curriculum.tasks.evidence import Recorded
from keras_curriculum.tasks.reviewing import Card, Namer, Reviewing, Shown


class TagReview(Reviewing):
    label, position, needs_position = "yes_no", "name", True
    flagged = "a tag"

    def claims(self, targets: np.ndarray, names: Sequence[str]) -> bool:
        if targets.ndim != 2 or targets.shape[1] < 2 or len(names) not in (0, targets.shape[1]):
            return False
        return bool(np.isin(targets, (0, 1)).all() and (targets.sum(axis=1) > 1).any())

    def mistake(self, given: float, suggested: float, position: int, name_of: Namer) -> str:
        return f"{'surplus' if given else 'missing'} {name_of(position)}"

    def cards(self, record: Recorded, examples: Iterable[Shown]) -> Iterable[Card]:
        for example in examples:
            if example.target is None:
                yield {}
            else:
                tags = np.flatnonzero(example.target > 0.5).tolist()
                yield {"tags": tags, "numNames": len(example.target)}
