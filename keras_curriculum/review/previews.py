"""An example's input as something to look at: thumbnails, a text or a table's row."""

import base64
import io
import os
from collections.abc import Mapping
from typing import Any, TypedDict

import numpy as np
from PIL import Image

from keras_curriculum.host import on_host

_IMAGE_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
THUMBNAIL_SIDE = 224
_LOSSLESS_SIDE = 64  # JPEG would blur the few pixels that a small image has.
_MAX_TEXT, _MAX_FIELDS = 2000, 200


class Preview(TypedDict, total=False):
    images: list[str]
    text: str
    fields: list[tuple[str, str]]


def data_uri(content: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def is_image_file(value: Any) -> bool:
    is_path = isinstance(value, str | os.PathLike)
    return is_path and str(value).lower().endswith(_IMAGE_SUFFIXES) and os.path.isfile(value)


def preview(value: Any, side: int = THUMBNAIL_SIDE) -> Preview:
    """`side` is the most pixels that a thumbnail has each way."""
    if isinstance(value, Mapping):
        return _row_preview(value, side)
    try:
        image = _as_image(_plain(value), side)
    except (OSError, Image.DecompressionBombError):
        return {"text": "(unreadable image)"}
    if image is not None:
        return {"images": [_thumbnail(image, side)]}
    return {} if value is None else {"text": as_text(value)}


def _row_preview(row: Mapping[Any, Any], side: int) -> Preview:
    parts = {str(name): preview(row[name], side) for name in list(row)[:_MAX_FIELDS]}
    if len(parts) == 1:
        return next(iter(parts.values()))
    fields = [(name, as_text(row[key])) for key, name in zip(row, parts, strict=False)]
    fields = [pair for pair in fields if "images" not in parts[pair[0]]]
    if len(row) > len(parts):
        fields.append(("…", f"{len(row) - len(parts):,} more columns; pass only those you need"))
    images = [image for part in parts.values() for image in part.get("images", [])]
    return {"images": images, "fields": fields} if images else {"fields": fields}


def as_text(value: Any) -> str:
    value = _plain(value)
    if isinstance(value, float | np.floating):
        text = f"{value:.7g}"
    elif isinstance(value, list) and all(isinstance(part, str) for part in value):
        text = " ".join(value).strip()
    elif isinstance(value, np.ndarray) and value.dtype.kind not in "biuf":
        text = " ".join(map(as_text, value.flat)).strip()
    elif isinstance(value, np.ndarray):
        text = ", ".join(f"{number:.4g}" for number in value.flat[:_MAX_FIELDS])
        text += f" … and {value.size - _MAX_FIELDS:,} more" if value.size > _MAX_FIELDS else ""
    else:
        text = "" if value is None else str(value)
    text = text.encode(errors="replace").decode()  # Scraped text has halves of emoji.
    return text if len(text) <= _MAX_TEXT else f"{text[:_MAX_TEXT]}… ({len(text):,} characters)"


def _plain(value: Any) -> Any:
    """A tensor as NumPy, a lone value without its array, and bytes as text."""
    value = on_host(value)
    if hasattr(value, "__array__") and not isinstance(value, Image.Image):
        value = np.asarray(value)
        value = value.item() if value.size == 1 else value
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _as_image(value: Any, side: int) -> Any:
    if is_image_file(value):
        with Image.open(value) as image:
            image.draft("RGB", (side, side))  # Spares decoding a large JPEG in full.
            return _as_image(image, side)
    if isinstance(value, Image.Image):
        is_deep = value.mode.startswith(("I", "F"))  # Converting 16 bits would clip them to white.
        return _as_image(np.asarray(value), side) if is_deep else value.convert("RGB")
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf":
        return None
    array = value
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


def _thumbnail(image: Any, side: int) -> str:
    image.thumbnail((side, side))
    kind, buffer = "png" if max(image.size) <= _LOSSLESS_SIDE else "jpeg", io.BytesIO()
    image.save(buffer, kind)
    return data_uri(buffer.getvalue(), kind)
