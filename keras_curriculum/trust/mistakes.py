"""How many labels of one class per example are wrong, and in which ways."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from keras_curriculum.tasks.evidence import Evidence
from keras_curriculum.trust import confusions
from keras_curriculum.trust.confusions import Predictions

# No run can tell mistakes on unclear examples from the model's own errors. These four are an
# allowance for them, set on human mistakes in CIFAR-10N.
_OWN_ERRORS_WHEN_SURE = 0.135
_GROWTH_WHEN_UNSURE = 4
_MOST_HIDDEN = 1.5
_MOST_OWN_ERRORS = 0.2

_LEAST_CONFUSIONS = 0.002  # So that the usual confusions lead the ranking where nothing is proven.
_MADE_UP_CONTRADICTIONS = 5


@dataclass
class Mistakes:
    """The tables have a row for each true class and a column for each label.

    Attributes:
        share: Of all labels, the wrong ones.
        slips, learned: The two parts of it that are proven; see slips.py and confusions.py.
        contradicted: The share that the model disagrees with.
        confusions: P(label | true class), less the slips.
        one_way: The log of how much more often the model contradicts so than the other way round.
            Its own errors go both ways, and a habit of the labellers goes one.
    """

    share: float
    slips: float
    learned: float
    contradicted: float
    errors_over_guessing: float
    confusions: sparse.csr_array
    one_way: sparse.csr_array

    def confused(self, case: Evidence) -> np.ndarray:
        return _look_up(self.confusions, case)

    def lopsidedness(self, case: Evidence) -> np.ndarray:
        return _look_up(self.one_way, case)

    def labels_by_class(self, num_classes: int) -> tuple[np.ndarray, np.ndarray]:
        """For each true class: itself and its two commonest wrong labels, and the share of each.

        What is missing to 1 falls on all classes alike.
        """
        size = max(num_classes, self.confusions.shape[0])
        classes, shares = np.tile(np.arange(size)[:, None], 3), np.zeros((size, 3), "float32")
        table = self.confusions.tocoo()
        order = np.lexsort((-table.data, table.row))
        true = table.row[order]
        place = 1 + np.arange(len(true)) - np.searchsorted(true, true)
        cells, order = (true[place < 3], place[place < 3]), order[place < 3]
        classes[cells], shares[cells] = table.col[order], table.data[order]
        confused = np.bincount(table.row, table.data, size)
        evenly = (self.slips + confused - shares.sum(axis=1)) * size / max(size - 1, 1)
        shares[:, 0] = np.maximum(1 - shares.sum(axis=1) - evenly, shares.max(axis=1))
        return classes, shares / np.maximum(shares.sum(axis=1, keepdims=True), 1)


def _look_up(table: sparse.csr_array, case: Evidence) -> np.ndarray:
    """At the rival and the label. It is 0 for a class that the table does not know."""
    assert case.given is not None and case.suggested is not None
    last = table.shape[0] - 1
    values = table[case.suggested.clip(0, last), case.given.clip(0, last)].astype("float32")
    return values * (np.maximum(case.suggested, case.given) <= last)


def count_mistakes(seen: Evidence, slip_rates: np.ndarray, slips: float) -> Mistakes:
    """From a sample of observed examples, and the slips that the likelihood found."""
    said, size, num_classes = Predictions.of(seen), len(seen.suspicion), len(slip_rates)
    learned = confusions.learned_confusions(seen, said, slip_rates)
    # No more labels can be shown wrong than the model has contradicted.
    proven = max(slips, min(slips + learned.sum() / size, said.is_contradicted.mean()))
    learned = learned * ((proven - slips) * size / max(learned.sum(), 1e-9))
    hidden = _hidden_share(said, proven)

    usual = said.contradictions(num_classes, only_sure=True)
    usual = usual * ((hidden + _LEAST_CONFUSIONS) * size / max(usual.sum(), 1))
    sizes = np.maximum(np.bincount(said.predicted, minlength=num_classes), 1)
    against = (said.contradictions(num_classes) / _MADE_UP_CONTRADICTIONS).log1p()
    return Mistakes(
        share=proven + hidden,
        slips=slips,
        learned=learned.sum() / size,
        contradicted=float(said.is_contradicted.mean()),
        errors_over_guessing=said.errors_over_guessing,
        confusions=sparse.csr_array((learned + usual).multiply(1 / sizes[:, None])),
        one_way=sparse.csr_array(against - against.T),
    )


def _hidden_share(said: Predictions, proven: float) -> float:
    """People err more on unclear examples, and the likelihood counts only the rate on plain ones.

    So the surer half holds more contradictions than the proven mistakes and the model's own
    errors explain, and the other half holds more again. A weak model gives the same picture.
    """
    overall = said.is_contradicted.mean()
    sure = said.is_contradicted[said.sureness >= np.median(said.sureness)]
    when_sure = sure.mean() - sure.std() / np.sqrt(len(sure))
    wrong_when_sure = (when_sure - _OWN_ERRORS_WHEN_SURE * overall) / (1 - _OWN_ERRORS_WHEN_SURE)
    hidden = np.clip(_GROWTH_WHEN_UNSURE * (wrong_when_sure - proven), 0, _MOST_HIDDEN * proven)
    hidden = min(hidden, max(overall - proven, 0))
    return float(hidden) if overall - proven - hidden < _MOST_OWN_ERRORS else 0.0
