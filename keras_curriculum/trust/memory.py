"""Sums up the evidence of all epochs, so that memorizing does not erase it."""

import math

import numpy as np

from keras_curriculum.chunks import in_chunks
from keras_curriculum.tasks.evidence import Evidence

# Epochs whose evidence is a fifth weaker get under half the say.
_SAY_POWER = 5
_NO_SAY = 1e-100


class Memory:
    """A weighted mean over the epochs.

    Wrong labels stand out more while the model learns the task, and less once it memorizes. So
    the epochs in which they stand out most decide, however long the run is.

    Attributes:
        case: The mean suspicion, with the suggestion and the place of its most telling epoch.
    """

    def __init__(self, first: Evidence) -> None:
        size = len(first.suspicion)
        self.case = first.take(np.arange(size))
        # A later epoch may meet a class whose number needs more bytes.
        for name in ("given", "suggested"):
            if (labels := getattr(self.case, name)) is not None and labels.dtype.kind == "i":
                setattr(self.case, name, labels.astype("int32"))
        self.case.places = {name: at.astype("int32") for name, at in self.case.places.items()}
        self._say = np.zeros(size)
        self._best_vote = np.full(size, -np.inf, "float32")

    def add(self, seen: Evidence, say: float) -> None:
        in_chunks(lambda rows: self._add(seen.take(rows), say, rows), len(self._say))

    def _add(self, seen: Evidence, say: float, rows: slice) -> None:
        case, total, best_vote = self.case.take(rows), self._say[rows], self._best_vote[rows]
        is_seen = np.isfinite(seen.suspicion)
        np.add(total, say, out=total, where=is_seen)
        share = np.divide(say, total, out=np.zeros(len(is_seen), "float32"), where=is_seen)
        for mean, new in (case.suspicion, seen.suspicion), (case.other_classes, seen.other_classes):
            if mean is not None and new is not None:
                np.copyto(mean, new, where=share == 1)
                np.add(mean, share * (new - mean), out=mean, where=is_seen)

        vote = math.log(say) + seen.suspicion / 2
        wins = np.flatnonzero(is_seen & (vote > best_vote))
        best_vote[wins] = vote[wins]
        kept = [(case.given, seen.given), (case.suggested, seen.suggested)]
        for best, new in [*kept, *((case.places[name], seen.places[name]) for name in case.places)]:
            if best is not None and new is not None:
                best[wins] = new[wins]


def say_of(strength: float, epoch: int) -> float:
    """Among equals the later epoch knows more. The first begins untrained, so it comes last."""
    return max(strength**_SAY_POWER * (epoch + 1) * (epoch > 0), _NO_SAY)
