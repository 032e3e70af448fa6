"""Reviewing a tag per token. `position` is the step in the padded sequence."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from scipy.special import softmax

from keras_curriculum.tasks.evidence import Recorded
from keras_curriculum.tasks.outputs import Observed
from keras_curriculum.tasks.reviewing import Card, Reviewing, Shown

_MAX_COMPARED = 2000


class TokenReview(Reviewing):
    label, position, needs_position = "name", "number", True
    flagged, shows_outputs = "a tag", True

    def whole_labels(self, record: Recorded) -> None:
        return None

    def cards(self, record: Recorded, examples: Iterable[Shown]) -> Iterable[Card]:
        for example, tokens, first, steps in _aligned(record, examples):
            card: Card = {"numSteps": steps}
            if tokens:
                card["preview"] = {"tokens": tokens, "first": first}
            if example.target is not None:
                card["labels"] = _tags(example.target)
                card["numNames"] = 1 + max(card["labels"], default=0)
            if example.seen is not None:
                card["suggestion"] = _corrections(example, example.seen)
            yield card

    def cells(self, record: Recorded, examples: Iterable[Shown]) -> Iterable[Card]:
        for example, tokens, first, _ in _aligned(record, examples):
            yield {"token": _token_at(tokens, example.position - first)}


def _corrections(example: Shown, seen: Observed) -> list[list[int]]:
    """The record's worst step, and each where the model gives another tag over half."""
    chances = softmax(seen.outputs, axis=-1)
    best = chances.argmax(axis=-1)
    is_suspect = seen.counted & (best != seen.targets) & (chances.max(axis=-1) > 0.5)
    found = {int(step): int(best[step]) for step in np.flatnonzero(is_suspect)}
    if example.position >= 0 and example.suggested != example.given:
        found[example.position] = int(example.suggested)
    return [[step, tag] for step, tag in sorted(found.items())]


def _aligned(
    record: Recorded, examples: Iterable[Shown]
) -> Iterator[tuple[Shown, list[str], int, int]]:
    """Each example with its tokens, the step of the first of them, and the number of steps.

    Sentences do not say at which end they were padded or cut. Under the right answer, words
    most often have their usual tag. The first token's step is negative if it was cut off.
    """
    longest = max(record.values("length", -1).max(), record.values("position", -1).max() + 1)
    rows = (
        (e, _tokens(e.input), int(longest) if e.target is None else len(e.target)) for e in examples
    )
    compared = list(itertools.islice(rows, _MAX_COMPARED))

    def first_step(spare: int, ends: tuple[bool, bool]) -> int:
        pads_front, cuts_front = ends
        return spare if (pads_front if spare > 0 else cuts_front) else 0

    def disorder(ends: tuple[bool, bool]) -> int:
        tags: dict[str, Counter[float]] = defaultdict(Counter)
        in_padding = 0
        for example, tokens, steps in compared:
            first = first_step(steps - len(tokens), ends)
            if example.target is None:  # Only the most suspect tag is known.
                token = _token_at(tokens, example.position - first)
                tags[token][example.given] += 1
                in_padding += not token
                continue
            for step, tag in enumerate(_tags(example.target)):
                tags[_token_at(tokens, step - first)][tag] += 1
        return in_padding + sum(own.total() - max(own.values()) for own in tags.values())

    ends = min([(False, False), (True, True), (False, True), (True, False)], key=disorder)
    for example, tokens, steps in itertools.chain(compared, rows):
        yield example, tokens, first_step(steps - len(tokens), ends), steps


def _token_at(tokens: list[str], place: int) -> str:
    return tokens[place] if 0 <= place < len(tokens) else ""


def _tokens(value: Any) -> list[str]:
    """One text per step. A sentence is split at its spaces."""
    value = next(iter(value.values())) if isinstance(value, Mapping) else value
    values = np.asarray(value, object)
    if values.size == 1 and isinstance(values.item(), str | bytes):
        return _text(values.item()).split()
    # Token number 0 is padding by Keras's custom.
    return ["" if token == 0 else _text(token) for token in values] if values.ndim == 1 else []


def _text(token: Any) -> str:
    return token.decode(errors="replace") if isinstance(token, bytes) else str(token)


def _tags(target: np.ndarray) -> list[int]:
    is_one_hot = target.ndim == 2 and target.shape[1] > 1
    return (target.argmax(axis=1) if is_one_hot else target.ravel()).astype(int).tolist()
