"""A thumbnail or a line of text for an example, from whatever form the user's data has."""

import base64
import io
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from keras_curriculum.record.record import Record

_IMAGE_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".webp")
_THUMBNAIL = (96, 96)
_MAX_TEXT = 300


@dataclass
class Preview:
    image: str | None = None
    text: str | None = None


def png_uri(content: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(content).decode()


def fetch(dynamics: Record, data: Any, rows: np.ndarray) -> list[Any]:
    """The inputs of `rows`, which are in rising order."""
    ids = dynamics.ids[rows]
    if data is None:  # Ids that are image paths can show themselves.
        return [name if _is_image_file(name) else None for name in ids]
    if callable(data):
        return [data(name) for name in ids]
    inputs = data
    while isinstance(inputs, tuple | Mapping):
        inputs = next(iter(inputs.values())) if isinstance(inputs, Mapping) else inputs[0]
    if isinstance(inputs, list) or hasattr(inputs, "shape"):
        _require_size(len(inputs), dynamics)
        if not isinstance(inputs, pd.DataFrame | pd.Series):
            return [inputs[row] for row in rows]
        by_id = inputs.index.is_unique and not dynamics.run.identity.is_positional
        table = inputs.loc[ids] if by_id and ids.isin(inputs.index).all() else inputs.iloc[rows]
        return list(table) if table.ndim == 1 else [row.to_dict() for _, row in table.iterrows()]

    import tensorflow as tf

    from keras_curriculum.data.examples import Examples

    examples = Examples(data, 32)
    _require_size(examples.num_examples, dynamics)
    return [tf.nest.flatten(batch)[0].numpy()[0] for batch in examples.read(rows, 1)]


def _require_size(size: int, dynamics: Record) -> None:
    if size != dynamics.num_examples:
        raise ValueError(
            f"`data` must hold the {dynamics.num_examples} recorded examples, in the same order. "
            f"Received: {size} examples"
        )


def _is_image_file(value: Any) -> bool:
    is_path = isinstance(value, str | os.PathLike)
    return is_path and str(value).lower().endswith(_IMAGE_SUFFIXES) and os.path.isfile(value)


def preview(value: Any) -> Preview:
    if value is None:
        return Preview()
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if _is_image_file(value):
        try:
            with Image.open(value) as image:
                return _thumbnail(image.convert("RGB"))
        except OSError:
            return Preview(text="(unreadable image)")
    if isinstance(value, Image.Image):
        return _thumbnail(value.convert("RGB"))
    if isinstance(value, Mapping):
        parts = (f"{v:.6g}" if isinstance(v, float) else v for v in value.values())
        value = ", ".join(f"{key}: {part}" for key, part in zip(value, parts, strict=True))
    if not isinstance(value, str | os.PathLike):
        array = np.asarray(value)
        if array.dtype.kind in "biuf" and (image := _as_image(array)) is not None:
            return _thumbnail(image)
        value = np.array2string(array, precision=3, threshold=24, max_line_width=10**6)
    text = str(value)
    return Preview(text=text if len(text) <= _MAX_TEXT else text[:_MAX_TEXT] + "…")


def _as_image(array: np.ndarray) -> Any:
    if array.ndim == 3 and array.shape[-1] > 4 and array.shape[0] in (1, 3):
        array = np.moveaxis(array, 0, -1)
    if array.ndim == 3 and array.shape[-1] in (1, 3, 4):
        array = array[..., 0] if array.shape[-1] == 1 else array[..., :3]
    elif array.ndim != 2:
        return None
    if array.dtype != "uint8":  # The scaling is unknown, so each image gets its full range.
        array = np.nan_to_num(array.astype("float32"), posinf=0, neginf=0)
        array = (255 * (array - array.min()) / (np.ptp(array) or 1)).astype("uint8")
    return Image.fromarray(array)


def _thumbnail(image: Any) -> Preview:
    image.thumbnail(_THUMBNAIL)
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    return Preview(image=png_uri(buffer.getvalue()))
