"""On PyTorch the train function runs in Python, so the rows are measured around each step."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import torch

from keras_curriculum.recording.capture import Capture
from keras_curriculum.recording.tap import Choice, Tap, measure_by_inference


class TorchTap(Tap):
    def make_train_function(self) -> Callable[..., Any]:
        plain, capture = self.model.train_function, Capture(self.meter)

        def train_function(batches: Any) -> Any:
            logs = {}
            for batch in batches:
                if self.choice:
                    logs = plain([self._choose(self.choice, batch)])
                    continue
                with capture.watching():
                    logs = plain([batch])
                    with torch.no_grad():
                        self._tables.append(capture.table(batch))
            return logs

        return train_function

    @torch.no_grad()
    def _choose(self, choice: Choice, batch: Any) -> Any:
        table = measure_by_inference(self.meter, batch, signed=True)
        best = choice.best(table, keras.ops.convert_to_tensor(self._next_irreducible(batch)))
        chosen = torch.zeros_like(table[:, :1]).index_fill_(0, best.long(), 1.0)
        self._tables.append(torch.cat([table, chosen], dim=1))
        return keras.tree.map_structure(lambda leaf: leaf[best], batch)

    def collect(self) -> np.ndarray:
        if not self._tables:
            return np.zeros((0, self.meter.width), "float32")
        return torch.cat(self._tables).cpu().numpy()

    @torch.no_grad()
    def score(self, batch: Any, step_result: Any = None) -> Any:
        batch = keras.tree.map_structure(lambda a: keras.ops.convert_to_tensor(np.array(a)), batch)
        return measure_by_inference(self.meter, batch)
