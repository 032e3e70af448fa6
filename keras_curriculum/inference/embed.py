"""`embed`: what a model makes of each example, as one vector."""

import threading
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from keras import ops
from typing_extensions import Unpack

from keras_curriculum.aliases import Data, Fields, Nest, Tensor
from keras_curriculum.data.batches import count_rows, leaves_of, split
from keras_curriculum.data.reading import Reading
from keras_curriculum.data.sources.detection import is_tf_dataset
from keras_curriculum.embeddings.table import Embeddings
from keras_curriculum.inference.single_pass import own_inputs
from keras_curriculum.inference.whole_pass import (
    fits_as_batches,
    is_as_given,
    read_examples,
    run_on_all,
    with_progress,
)
from keras_curriculum.step import backends, distribution
from keras_curriculum.step.hooks.masks import mask_of
from keras_curriculum.step.hooks.substitution import replaced
from keras_curriculum.step.inference import first_batch, has_preprocessor

_KERAS_CALL, _lock = keras.Layer.__call__, threading.RLock()

Call = tuple[keras.Layer, Nest, Nest]  # With its arguments and its result.


def embed(
    model: keras.Model,
    data: Data,
    layer: str | keras.Layer | None = None,
    *,
    batch_size: int = 32,
    verbose: int = 1,
    **reading: Unpack[Reading],
) -> Embeddings:
    """One vector for each example, from one inference pass.

    Positions and pixels are averaged, less any padding that is masked.

    Args:
        model: A trained model of any kind. It need not be compiled.
        data: Inputs, or anything that `Curriculum` takes.
        layer: A layer at any depth, or its name, whose output to take. By default the input of the
            last layer that has a matrix of weights, which is what a classifier decides on.
        batch_size: The examples in one forward pass.
        verbose: 0 hides the progress bar.
        **reading: `ids`, `transform`, `batch_transform` and `padding`; see `Reading`.

    Example:
        ```python
        train, test = kc.embed(model, x), kc.embed(model, x_test)
        leaks = test.near_duplicates(train).query("is_duplicate")
        ```
    """
    distribution.check_model(model)

    def vectors_of(x: Nest) -> Fields:
        calls = _calls_of(model, x)
        chosen = _last_weighted(calls, x) if layer is None else _named(calls, x, layer)
        return {"vectors": _pooled(*chosen, x)}

    if _takes_own_batches(model, data, reading) and (own := own_inputs(data)):
        compiled = backends.current().compile_inference(model, vectors_of)
        parts = list(map(with_progress(compiled, own[1], verbose), own[0]))
        vectors = np.concatenate([ops.convert_to_numpy(part["vectors"]) for part in parts])
        ids = reading.get("ids")
        return Embeddings(vectors, getattr(data, "file_paths", None) if ids is None else ids)
    examples = read_examples(model, data, batch_size, reading)
    first_batch(model, examples)
    compiled = backends.current().compile_inference(model, vectors_of)
    found = run_on_all(lambda batch: compiled(split(batch)[0]), model, examples, verbose)
    return Embeddings(found["vectors"], examples.ids)


def _takes_own_batches(model: keras.Model, data: Data, reading: Reading) -> bool:
    is_plain = is_as_given(reading) and not callable(reading.get("ids"))
    is_ready = model.built and not has_preprocessor(model)
    return is_plain and is_ready and (not is_tf_dataset(data) or fits_as_batches(model, data))


def _calls_of(model: keras.Model, x: Nest) -> list[Call]:
    """Runs the model, and notes each call of a layer as it begins.

    Only so can a subclassed model be read. Keras's own layers are not looked into, as they may
    call their parts in a compiled loop, which no value can leave.
    """
    calls: list[Any] = []
    thread, is_inside = threading.get_ident(), False

    def noting(layer: keras.Layer, *args: Any, **kwargs: Any) -> Nest:
        nonlocal is_inside
        if is_inside or threading.get_ident() != thread:
            return _KERAS_CALL(layer, *args, **kwargs)
        is_inside = type(layer).__module__.startswith("keras.") and not hasattr(layer, "layers")
        calls.append(call := [layer, [*args, *kwargs.values()], None])
        call[2] = _KERAS_CALL(layer, *args, **kwargs)
        is_inside = False
        return call[2]

    with _lock, replaced(keras.Layer, __call__=noting):
        model(x, training=False)
    return calls


def _per_example(values: Nest, x: Nest) -> Tensor | None:
    """The first of these that holds some numbers for each example."""
    for value in filter(ops.is_tensor, leaves_of(values)):
        is_float = "float" in keras.backend.standardize_dtype(value.dtype)
        if is_float and len(value.shape) > 1 and value.shape[0] in (None, count_rows(x)):
            return value
    return None


def _last_weighted(calls: list[Call], x: Nest) -> tuple[keras.Layer, Tensor]:
    for layer, arguments, _ in reversed(calls[1:] or calls):
        has_matrix = any(len(weight.shape) > 1 for weight in layer.weights)
        if has_matrix and (values := _per_example(arguments, x)) is not None:
            return layer, values
    raise ValueError(
        "The model has no usable layer: none with weights gets a row of floats for each example. "
        f"Pass `layer=`, to take the output of one of {_usable_names(calls, x)}."
    )


def _named(calls: list[Call], x: Nest, wanted: Any) -> tuple[keras.Layer, Tensor]:
    matches = [call for call in calls if call[0] is wanted or call[0].name == wanted]
    if len({id(call[0]) for call in matches}) > 1:
        raise ValueError(f"Several layers are named {wanted!r}. Pass the layer itself as `layer`.")
    if matches and (values := _per_example(matches[-1][2], x)) is not None:
        return matches[-1][0], values
    raise ValueError(
        "`layer` must be a layer that the model calls, and that gives a row of floats for each "
        f"example, such as one of {_usable_names(calls, x)}. "
        f"Received: layer={getattr(wanted, 'name', wanted)!r}"
    )


def _usable_names(calls: list[Call], x: Nest) -> list[str]:
    return [layer.name for layer, _, result in calls if _per_example(result, x) is not None][-10:]


def _pooled(layer: keras.Layer, values: Tensor, x: Nest) -> Tensor:
    """The mean over all axes but the examples and the channels."""
    rank = len(values.shape)
    mask = mask_of(values) if rank > 2 else None
    if mask is None and rank == 3 and isinstance(x, Mapping) and "padding_mask" in x:
        mask = x["padding_mask"]  # KerasHub's, which is no Keras mask.
        mask = mask if tuple(mask.shape) == tuple(values.shape[:2]) else None
    values = ops.cast(values, "float32")
    if rank == 2:
        return values
    default = keras.config.image_data_format() if rank > 3 else None
    if getattr(layer, "data_format", default) == "channels_first":
        return ops.mean(values, axis=tuple(range(2, rank)))
    axes = tuple(range(1, rank - 1))
    if mask is None or len(mask.shape) != rank - 1:
        return ops.mean(values, axis=axes)
    kept = ops.expand_dims(ops.cast(mask, "bool"), -1)
    count = ops.sum(ops.cast(kept, "float32"), axis=axes)
    return ops.sum(ops.where(kept, values, 0.0), axis=axes) / ops.maximum(count, 1.0)
