"""Collects what the step measures on `fit`'s own batches, whatever rows they hold."""

from typing import Any

from keras_curriculum.aliases import Fields
from keras_curriculum.data import batches
from keras_curriculum.errors import RecordingError
from keras_curriculum.step import backends
from keras_curriculum.step.hooks.patch import TrainFunctionPatch
from keras_curriculum.step.measuring.measurer import Measurer
from keras_curriculum.step.recorded_step import RecordedStep

SPARE_ROWS = 2**16


class FitRows:
    """Making one puts our train function on the model. Several `LossRecorder`s may share it.

    Nobody knows how many rows an epoch of `fit` has, and the device keeps only so many. So they
    are collected in between: first soon, to learn their rate, and then when half the room is used.

    Attributes:
        settings: The `loss` and `output` that are measured.
        batch_size: The rows in one of `fit`'s steps, once that has been seen.
    """

    def __init__(self, measurer: Measurer, settings: tuple[Any, Any], num_examples: int) -> None:
        self.settings, self.batch_size = settings, 0
        self._steps_per_execution = measurer.model.steps_per_execution
        step = RecordedStep(measurer, is_required=False)
        self._backend = backends.current()(step, num_examples + SPARE_ROWS)
        self._interval = self._executions_left = 1
        self._epoch: int | None = None
        self._collected: list[Fields] = []
        self.patch = TrainFunctionPatch(measurer.model, self._backend, self, self._after_execution)

    def begin_epoch(self, epoch: int) -> None:
        if epoch != self._epoch:
            self._epoch, self._collected, self._executions_left = epoch, [], self._interval
            self._backend.begin_epoch({})

    def _after_execution(self, result: Any) -> None:
        self._executions_left -= 1
        if self._executions_left == 0:
            rate = max(1, self._collect() / self._interval)
            self.batch_size = self.batch_size or max(1, round(rate / self._steps_per_execution))
            safe = max(1, int(self._backend.capacity / 2 / rate))
            self._interval = self._executions_left = min(8 * self._interval, safe)

    def _collect(self) -> int:
        fields = self._backend.collect()
        count = batches.count_rows(fields) if fields else 0
        if count > self._backend.capacity:
            raise RecordingError(
                f"More than {self._backend.capacity} rows reached the training step at once, which "
                "is too many to keep. Lower `steps_per_execution`, or pass `inference=True`."
            )
        if count:
            self._collected.append(fields)
        return count

    def of_epoch(self) -> Fields:
        """All fields since the epoch began, with each row's `fingerprint`; or none."""
        self._collect()
        self._collected = [batches.concatenate(self._collected)] if self._collected else []
        return dict(self._collected[0]) if self._collected else {}
