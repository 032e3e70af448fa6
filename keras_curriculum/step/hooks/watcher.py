"""Sees the predictions inside a step, by standing in for methods that the step calls."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import keras
from keras import ops

from keras_curriculum.aliases import Nest, Tensor
from keras_curriculum.data.batches import map_leaves
from keras_curriculum.step.hooks.masks import mask_of, with_mask
from keras_curriculum.step.hooks.substitution import replaced
from keras_curriculum.step.measuring.losses import LossInputs, has_own_compute_loss

_ARGUMENTS = ("x", "y", "y_pred", "sample_weight")
Logits = dict[int | None, Tensor]


@dataclass
class StepCapture:
    """What one step showed.

    Attributes:
        calls: The first call of `compute_loss` and of `compute_metrics`, by those names.
        masks: The mask of each output, where a mask would not outlive the step by itself.
        squashed: Each softmax or sigmoid of a watched layer: the layer, its logits and its result.
        logits, last_layers: By output of the model, what gave those very predictions.
        num_penalties: The length of `model.losses` when the loss was computed.
        for_loss: A function of `y` and `y_pred` that gives what the loss takes for `y_pred`.
    """

    calls: dict[str, LossInputs] = field(default_factory=dict)
    masks: list[Tensor | None] = field(default_factory=list)
    squashed: list[tuple[keras.Layer, Tensor, Tensor]] = field(default_factory=list)
    logits: Logits = field(default_factory=dict)
    last_layers: dict[int | None, keras.Layer] = field(default_factory=dict)
    num_penalties: int = 0
    for_loss: Callable[[Nest, Nest], Nest] | None = None

    def note_predictions(self, model: keras.Model, y_pred: Nest) -> None:
        """A step may call the model several times, so logits are matched by their result."""
        for number, output in enumerate(keras.tree.flatten(y_pred)):
            for layer, logits, result in self.squashed:
                if result is output:
                    self.last_layers[number], self.logits[number] = layer, logits
        self.squashed.clear()
        if has_own_compute_loss(model):
            self.num_penalties = len(model.losses)

    def inputs(self, *, from_loss: bool = True) -> LossInputs | None:
        """None if the step showed no predictions.

        Args:
            from_loss: Whether those given to `compute_loss` can be used after the step. On JAX
                they belong to the gradient's own trace.
        """
        seen = self.calls.get("compute_loss") if from_loss else None
        seen = seen or self.calls.get("compute_metrics")
        if seen is None:
            return None
        seen.num_penalties = self.num_penalties
        if all(mask is None for mask in self.masks):
            return seen
        outputs = list(map(with_mask, keras.tree.flatten(seen.y_pred), self.masks))
        return replace(seen, y_pred=keras.tree.pack_sequence_as(seen.y_pred, outputs))


def squashing_of(layer: keras.Layer) -> str:
    """Gives "softmax" or "sigmoid" if the layer ends in one, and else nothing."""
    if isinstance(layer, keras.layers.Softmax):
        return "softmax" if layer.axis == -1 else ""
    activation = getattr(layer, "activation", None)
    is_squashing = activation in (keras.activations.softmax, keras.activations.sigmoid)
    return activation.__name__ if activation and is_squashing else ""


class Watcher:
    """The stand-ins exist only while a step is traced or run, so validation never meets them.

    Args:
        layers: Layers whose logits to keep. Probabilities lose large margins to rounding.
        keeps_masks: Whether to note masks, for steps that return their tensors without them.
        detaches: Whether to keep PyTorch's tensors without their gradient.
        by_thread: Whether several threads trace steps in turn, as TensorFlow's replicas do.
    """

    def __init__(
        self,
        model: keras.Model,
        layers: list[keras.Layer],
        *,
        keeps_masks: bool = False,
        detaches: bool = False,
        by_thread: bool = False,
    ) -> None:
        self._detaches = detaches
        self._keeps_masks, self._by_thread = keeps_masks, by_thread
        self._captures: dict[int, StepCapture] = {}
        self._installed = contextlib.ExitStack()
        methods = {name: self._noting(model, name) for name in ("compute_loss", "compute_metrics")}
        self._stand_ins = [(model, methods)]
        for layer in layers:
            name = "call" if isinstance(layer, keras.layers.Softmax) else "activation"
            self._stand_ins.append((layer, {name: self._keeping(getattr(layer, name), layer)}))

    def _key(self) -> int:
        return threading.get_ident() if self._by_thread else 0

    def _noting(self, model: keras.Model, name: str) -> Callable[..., Any]:
        original = getattr(model, name)

        def stand_in(*args: Any, **kwargs: Any) -> Any:
            given = {**dict(zip(_ARGUMENTS, args, strict=False)), **kwargs}
            capture = self._captures.get(self._key())
            if capture and name not in capture.calls and given.get("y_pred") is not None:
                x, y, y_pred, weights = (given.get(argument) for argument in _ARGUMENTS)
                if not capture.calls:
                    capture.note_predictions(model, y_pred)
                    if self._keeps_masks:
                        capture.masks = list(map(mask_of, keras.tree.flatten(y_pred)))
                if self._detaches:  # A kept gradient would break a `torch.compile` graph.
                    y_pred = map_leaves(lambda output: output.detach(), y_pred)
                capture.calls[name] = LossInputs(x, y, y_pred, weights)
            if (
                capture
                and capture.for_loss
                and name == "compute_loss"
                and given.get("y") is not None
            ):
                given["y_pred"] = capture.for_loss(given["y"], given["y_pred"])
                return original(**given)
            return original(*args, **kwargs)

        return stand_in

    def _keeping(self, squash: Callable[..., Tensor], layer: keras.Layer) -> Callable[..., Tensor]:
        def stand_in(logits: Tensor, *args: Any, **kwargs: Any) -> Tensor:
            result = squash(logits, *args, **kwargs)
            if (capture := self._captures.get(self._key())) and not capture.calls:
                # Without its gradient, a value may leave JAX's trace of the gradient.
                capture.squashed.append((layer, ops.stop_gradient(logits), result))
            return result

        return stand_in

    @contextlib.contextmanager
    def watching(self) -> Iterator[StepCapture]:
        """The first thread to begin sets the stand-ins, and the last to end removes them."""
        if not self._captures:
            for target, attributes in self._stand_ins:
                self._installed.enter_context(replaced(target, **attributes))
        self._captures[self._key()] = capture = StepCapture()
        try:
            yield capture
        finally:
            del self._captures[self._key()]
            if not self._captures:
                self._installed.close()
