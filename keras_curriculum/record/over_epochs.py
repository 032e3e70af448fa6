"""Summaries of one value over epochs, computed one epoch at a time.

Each takes an array per epoch, with NaN where an example was not observed, and gives NaN for an
example that never was. Memory does not grow with the number of epochs.
"""

import math

import numpy as np


class Fold:
    def __init__(self, size: int) -> None:
        self.value = np.full(size, np.nan, "float32")

    def add(self, epoch: int, values: np.ndarray) -> None:
        raise NotImplementedError

    def result(self) -> np.ndarray:
        return self.value.copy()


class Last(Fold):
    def add(self, epoch: int, values: np.ndarray) -> None:
        is_missing = np.isnan(values)
        self.value = np.where(is_missing, self.value, values) if is_missing.any() else values


class Early(Fold):
    """The second epoch's value, since the first begins untrained; else the earliest there is."""

    def add(self, epoch: int, values: np.ndarray) -> None:
        replace = ~np.isnan(values) if epoch == 1 else np.isnan(self.value)
        self.value = np.where(replace, values, self.value)


class Drop(Fold):
    """The previous epoch's value minus the last one's."""

    previous: np.ndarray | float = np.nan

    def add(self, epoch: int, values: np.ndarray) -> None:
        with np.errstate(invalid="ignore"):
            self.value = self.previous - values
        self.previous = values


class Mean(Fold):
    def __init__(self, size: int) -> None:
        self.total = np.zeros(size)
        self.count = np.zeros(size, "int32")

    def add(self, epoch: int, values: np.ndarray) -> None:
        observed = ~np.isnan(values)
        self.total += values if observed.all() else np.where(observed, values, 0)
        self.count += observed

    def mean(self) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return self.total / self.count

    def result(self) -> np.ndarray:
        return self.mean().astype("float32")


class Deviation(Fold):
    def __init__(self, size: int) -> None:
        self.values, self.squares = Mean(size), Mean(size)

    def add(self, epoch: int, values: np.ndarray) -> None:
        self.values.add(epoch, values)
        self.squares.add(epoch, np.square(values, dtype="float64"))

    def result(self) -> np.ndarray:
        variance = self.squares.mean() - self.values.mean() ** 2
        return np.sqrt(np.maximum(variance, 0)).astype("float32")


class _EpochOfEvent(Fold):
    """Holds infinity while the event has not happened, which counts as the number of epochs."""

    num_epochs = 0

    def result(self) -> np.ndarray:
        return np.minimum(self.value, self.num_epochs)


class FirstBelow(_EpochOfEvent):
    """Without a `threshold`, the first epoch's median serves."""

    def __init__(self, size: int, threshold: float | None = None) -> None:
        super().__init__(size)
        self.threshold = math.nan if threshold is None else threshold

    def add(self, epoch: int, values: np.ndarray) -> None:
        observed = ~np.isnan(values)
        if math.isnan(self.threshold) and observed.any():
            self.threshold = float(np.median(values[observed]))
        when = np.where(values < self.threshold, np.float32(epoch), np.float32(np.inf))
        self.value = np.where(observed, np.fmin(self.value, when), self.value)
        self.num_epochs = epoch + 1


class LearnedEpoch(_EpochOfEvent):
    def add(self, epoch: int, values: np.ndarray) -> None:
        self.value = np.where(values == 1, np.fmin(self.value, epoch), self.value)
        self.value = np.where(values == 0, np.float32(np.inf), self.value)
        self.num_epochs = epoch + 1


class ForgettingEvents(Last):
    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.events = np.zeros(size, "float32")

    def add(self, epoch: int, values: np.ndarray) -> None:
        self.events += (self.value == 1) & (values == 0)
        super().add(epoch, values)

    def result(self) -> np.ndarray:
        return np.where(np.isnan(self.value), self.value, self.events)


class ForgettingScore(ForgettingEvents):
    """The events, but the number of epochs for an example that was never right."""

    num_epochs = 0

    def add(self, epoch: int, values: np.ndarray) -> None:
        super().add(epoch, values)
        self.num_epochs += 1

    def result(self) -> np.ndarray:
        never_right = (self.events == 0) & (self.value == 0)
        return np.where(never_right, np.float32(self.num_epochs), super().result())
