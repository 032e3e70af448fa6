"""What one epoch says about a class."""

import numpy as np

from keras_curriculum.tasks.evidence import Evidence, Recorded


def read_classes(record: Recorded, epoch: int) -> Evidence:
    given, rival = record.labels, record.values("rival", epoch)
    margin = record.values("margin", epoch)
    weights = record.sample_weights
    if weights.min() < weights.max():
        # Training multiplies the odds of two classes by the ratio of their weights. Undo that.
        labelled = given >= 0
        num_classes = 1 + max(int(given.max()), int(rival.max()))
        totals = np.bincount(given[labelled], weights[labelled], num_classes)
        sizes = np.bincount(given[labelled], minlength=num_classes)
        means = np.where(totals > 0, totals / np.maximum(sizes, 1), weights.mean())
        log_weight = np.log(means).astype("float32")
        margin = margin - (log_weight[given] - log_weight[rival])
    return Evidence(np.where(given >= 0, margin, np.float32("nan")), given, rival)
