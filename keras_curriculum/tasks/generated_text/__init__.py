"""Causal, masked and sequence-to-sequence language models."""

import numpy as np

from keras_curriculum.aliases import Fields, Ops, Tensor
from keras_curriculum.tasks.base import Task, at_position
from keras_curriculum.tasks.evidence import Evidence, Recorded
from keras_curriculum.tasks.fields import NUMBER, WHOLE_NUMBER, Field, latest
from keras_curriculum.tasks.generated_text.recognition import generates_text
from keras_curriculum.tasks.generated_text.review import TextReview
from keras_curriculum.tasks.outputs import Observed, Output, OutputFacts


def read_text(record: Recorded, epoch: int) -> Evidence:
    """Span losses thin out about as a normal curve does, so their squares do exponentially."""
    places = {"position": record.values("position", epoch)}
    return Evidence(np.square(record.values("span_loss", epoch)), places=places)


class GeneratedText(Task):
    """A token is nobody's label, so the text is judged by its worst span of three tokens.

    `position` is that span's middle step, and `span_loss` its mean loss. `response` is a checksum
    of the tokens that the loss counts, wherever they begin.
    """

    name = "generated_text"
    review = TextReview()
    evidence = staticmethod(read_text)
    least_scale = 1.0
    fields = {
        "position": WHOLE_NUMBER,
        "span_loss": NUMBER,
        "response": Field("int32", running=latest),
    }

    def recognizes(self, output: OutputFacts) -> bool:
        return generates_text(output)

    def may_leave_out(self, flagged: Evidence) -> bool:
        return False  # No benchmark has shown a gain.

    def read(self, output: Output) -> Observed:
        return output.as_token_losses()

    def measure(self, outputs: Tensor, targets: Tensor, counted: Tensor, ops: Ops) -> Fields:
        losses = ops.pad(ops.where(counted, outputs[..., 0], 0.0), [[0, 0], [1, 1]])
        spans = (losses[:, :-2] + losses[:, 1:-1] + losses[:, 2:]) / 3
        worst = ops.argmax(ops.where(counted, spans, -1.0), axis=1)
        return {
            "position": at_position(outputs[..., 1], worst, ops),
            "span_loss": at_position(spans, worst, ops),
            "response": _checksum(targets, counted, ops),
        }


def _checksum(tokens: Tensor, counted: Tensor, ops: Ops) -> Tensor:
    """30 bits, by arithmetic that stays within `int32`."""
    counted = ops.where(counted, 1, 0)
    places, halves = ops.cumsum(counted, axis=1), []
    for prime, salt in ((32749, 12345), (32719, 20011)):
        mixed = (tokens % prime * salt + places % prime * 7919 + tokens // prime) % prime
        halves.append(ops.sum(mixed * mixed % prime * mixed % prime * counted, axis=1) % prime)
    return halves[0] * 2**15 + halves[1]
