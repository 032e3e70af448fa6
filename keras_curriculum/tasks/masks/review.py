"""Reviewing a mask: it and the prediction lie over the image. It is kept or dropped."""

import base64
import colorsys
import io
from collections.abc import Iterable

import numpy as np
from PIL import Image

from keras_curriculum.tasks.evidence import Recorded
from keras_curriculum.tasks.reviewing import Card, Reviewing, Shown

REGION_SHARE = 1 / 8  # The marked square's side, of the image's shorter one.
_SIDE, _NUM_COLORS = 224, 255
# Steps of the golden ratio keep the hues of near class numbers apart.
_COLORS = [
    [
        round(255 * part)
        for part in colorsys.hsv_to_rgb((0.6 + n * 0.618) % 1, 0.85, (1, 0.6)[n // 5 % 2])
    ]
    for n in range(_NUM_COLORS)
]


class MaskReview(Reviewing):
    flagged, shows_outputs = "the mask", True

    @property
    def named_columns(self) -> list[str]:
        return ["given_label", "suggested_label"]

    def cards(self, record: Recorded, examples: Iterable[Shown]) -> Iterable[Card]:
        sizes = record.values("size", -1)
        for example in examples:
            height, width, num_classes = sizes[example.row].clip(1).tolist()
            layers = {}
            if (seen := example.seen) is not None:
                layers["mask"] = np.where(seen.counted, seen.targets, -1)
                layers["prediction"] = seen.outputs.argmax(axis=-1)
            elif example.target is not None and example.target.ndim > 1:
                layers["mask"] = _classes_of(example.target, num_classes)
            shown = {int(example.given), int(example.suggested)}
            shown |= {int(number) for layer in layers.values() for number in np.unique(layer)}
            side = REGION_SHARE * min(height, width)
            row, column = (example.places[name] + 0.5 - side / 2 for name in ("row", "column"))
            yield {
                "layers": [[name, _overlay(layer)] for name, layer in layers.items()],
                "legend": [[n, _COLORS[n % _NUM_COLORS]] for n in sorted(shown) if n >= 0],
                "aspect": width / height,
                "region": [row / height, column / width, side / height, side / width],
                "suggested": int(example.suggested),
                "numNames": num_classes,
            }


def _classes_of(target: np.ndarray, num_classes: int) -> np.ndarray:
    """Class numbers, and -1 for void."""
    if target.ndim == 3 and target.shape[-1] > 1:
        return np.where(target.any(axis=-1), target.argmax(axis=-1), -1)
    classes = np.nan_to_num(target.reshape(target.shape[:2]).astype(float), nan=-1).round()
    return np.where((classes >= 0) & (classes < num_classes), classes, -1).astype(int)


def _overlay(classes: np.ndarray) -> str:
    """A PNG in the classes' colours, clear where it is void."""
    image = Image.fromarray(
        np.where(classes < 0, _NUM_COLORS, classes % _NUM_COLORS).astype("uint8")
    )
    image.thumbnail((_SIDE, _SIDE), Image.Resampling.NEAREST, reducing_gap=None)
    image.putpalette([part for color in _COLORS for part in color] + [0, 0, 0])
    image.save(buffer := io.BytesIO(), "png", transparency=_NUM_COLORS)
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
