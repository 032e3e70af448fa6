"""Reviewing generated text. Each of the three kinds of junk has a queue. It is kept or dropped."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from keras_curriculum.tasks.evidence import Recorded
from keras_curriculum.tasks.generated_text.recognition import shift_between
from keras_curriculum.tasks.reviewing import Card, Queue, Reviewing, Shown

_LEAST_PROMPTS = 5  # A few prompts may well have the same right answer.
_MOST_UNFITTING, _MOST_REPEATED, _MOST_TOKENS = 500, 2000, 1024


class TextReview(Reviewing):
    flagged, shows_outputs = "a span", True

    def queues(self, record: Any, issues: pd.DataFrame) -> list[Queue]:
        loss = record.difficulty("mean_loss").to_numpy()
        unflagged = pd.Series(loss)[~issues["is_issue"].to_numpy()]
        repeated = repeated_responses(record).iloc[:_MOST_REPEATED]
        return [
            Queue(
                "Unfitting responses",
                "The highest mean loss without a flagged span. Does the response fit its prompt?",
                unflagged.nlargest(_MOST_UNFITTING).index.to_numpy(),
                "mean_loss",
            ),
            Queue(
                "Repeated responses",
                "One response to many prompts, the commonest first. A canned one has a low loss.",
                repeated.index.to_numpy(),
                groups=repeated.to_numpy(),
            ),
        ]

    def findings(self, record: Any) -> list[str]:
        sizes = repeated_responses(record).value_counts().tolist()
        if not sizes:
            return []
        share = sizes[0] / record.num_examples
        text = f"One response is repeated in {sizes[0]:,} examples ({share:.1%})."
        return [text + (f" So are {len(sizes) - 1:,} more, less often." if sizes[1:] else "")]

    def readable_input(self, value: Any, name_of: Callable[[int], str]) -> Any:
        if not isinstance(value, np.ndarray) or value.ndim != 1 or value.dtype.kind not in "iu":
            return value
        return " ".join(name_of(int(token)) for token in value if token > 0)

    def cards(self, record: Recorded, examples: Iterable[Shown]) -> Iterable[Card]:
        for example in examples:
            tokens = _tokens(example)
            has_text = any(isinstance(part, str | bytes) for part in _parts(example.input).values())
            card = {
                "tokens": tokens,
                "showsInput": has_text or not tokens,
                "span": example.position,
            }
            # The page searches in the preview.
            text = " ".join(text for text, *_ in tokens)
            yield card if card["showsInput"] else {**card, "preview": {"text": text}}


def repeated_responses(record: Any) -> pd.Series:
    """By row, the response of each example that shares it with several other prompts."""
    responses = pd.Series(record.values("response", -1))
    responses = responses[responses.duplicated(keep=False) & (responses >= 0)]
    rows, copies = responses.index.to_numpy(), record.run.input_groups
    prompts = pd.Series(
        rows if copies is None else np.where(copies[rows] < 0, -1 - rows, copies[rows]), rows
    )
    counts = prompts.groupby(responses).transform("nunique")
    table = pd.DataFrame({"count": counts, "response": responses})[counts >= _LEAST_PROMPTS]
    return table.sort_values(["count", "response"], ascending=False, kind="stable")["response"]


def _parts(inputs: Any) -> dict[Any, Any]:
    return dict(
        inputs
        if isinstance(inputs, Mapping)
        else enumerate(inputs if isinstance(inputs, tuple) else [inputs])
    )


def _tokens(example: Shown) -> list[list[Any]]:
    """Each token's text, its step if the loss counts it, and its loss if the model was run."""
    if (seen := example.seen) is not None:
        targets, counted, inputs = seen.targets, seen.counted, example.model_input
        losses, steps = seen.outputs[:, 0].round(1).tolist(), seen.outputs[:, 1].astype(int)
    elif example.target is not None and example.target.ndim == 1:
        targets, inputs = example.target.astype(int), example.input
        counted, losses, steps = targets > 0, [None] * len(targets), np.arange(len(targets))
    else:
        return []
    texts = {name: np.asarray(part) for name, part in _parts(inputs).items()}
    texts = {name: a for name, a in texts.items() if a.ndim == 1 and a.dtype.kind in "iuf"}
    steps = texts.pop("mask_positions", steps).astype(int)
    texts = {name: a.astype(int) for name, a in texts.items() if a.max(initial=0) > 1}  # No masks.
    marked = np.where(counted, targets, -1)[None]
    shifted = [a for a in texts.values() if shift_between(a[None], marked) == 1]
    is_masked = not shifted and len(texts) == 1 and not counted[:-1][counted[1:]].all()
    own = next(iter(shifted or (texts.values() if is_masked else [])), targets[:0])

    def entry(token: int, step: int | None = None, loss: float | None = None) -> list[Any]:
        return [example.name_of(int(token)), step, loss]

    found = {place: entry(token) for place, token in enumerate(np.trim_zeros(own, "b")) if token}
    for n in np.flatnonzero(counted):
        found[steps[n] + bool(shifted)] = entry(targets[n], int(steps[n]), losses[n])
    last = max(found, default=0) if is_masked else steps[counted].max(initial=0) + 1
    prompt = np.trim_zeros(texts.get("encoder_token_ids", targets[:0]), "b")
    tokens = [*map(entry, prompt), *(found[place] for place in sorted(found) if place <= last)]
    middle = next((n for n, (_, step, _) in enumerate(tokens) if step == example.position), 0)
    return tokens[max(0, middle - _MOST_TOKENS // 2) :][:_MOST_TOKENS]
