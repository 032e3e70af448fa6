"""A folder of images as a source, with file paths as ids."""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_curriculum.aliases import Nest, Rows
from keras_curriculum.data.fingerprints.survey import Survey, survey
from keras_curriculum.data.sources.base import BLOCK_BYTES, Column, Source
from keras_curriculum.data.tf_data import lazy_options, with_own_threads, without_autograph
from keras_curriculum.errors import check_choice
from keras_curriculum.files import PathLike

_CHANNELS = {"grayscale": 1, "rgb": 3, "rgba": 4}


class ImageFolder(Source):
    """Stands in for `keras.utils.image_dataset_from_directory`, and decodes only selected files.

    It takes every argument of that function, with the same meaning, and gives the same pixels.
    The same `seed` gives the same `subset`; `subset="both"` gives two sources. The callback sets
    the batches and their order, so `batch_size` and `format` do nothing, and `shuffle` only matters
    in that Keras splits differently without it.

    Example:
        ```python
        images = kc.sources.ImageFolder("photos", image_size=(64, 64))
        recorder = kc.LossRecorder(images)
        ```
    """

    is_surveyed_as_read = False  # The survey is of the files, which spares decoding them.

    def __new__(cls, *args: Any, **options: Any) -> Any:
        if options.get("subset") == "both":
            return [cls(*args, **{**options, "subset": s}) for s in ("training", "validation")]
        return super().__new__(cls)

    def __init__(
        self,
        directory: PathLike,
        labels: str | Sequence[int] | None = "inferred",
        label_mode: str | None = "int",
        class_names: list[str] | None = None,
        color_mode: str = "rgb",
        batch_size: int | None = None,
        image_size: int | tuple[int, int] = (256, 256),
        shuffle: bool = True,
        seed: int | None = None,
        validation_split: float | None = None,
        subset: str | None = None,
        interpolation: str = "bilinear",
        follow_links: bool = False,
        crop_to_aspect_ratio: bool = False,
        pad_to_aspect_ratio: bool = False,
        data_format: str | None = None,
        format: str = "tf",
        verbose: bool = False,
    ) -> None:
        self._size = (image_size, image_size) if isinstance(image_size, int) else tuple(image_size)
        self._channels = _CHANNELS[check_choice("color_mode", color_mode, _CHANNELS)]
        self._method = interpolation.lower()
        self._crop, self._pad = crop_to_aspect_ratio, pad_to_aspect_ratio
        self._data_format = data_format or keras.config.image_data_format()

        def listing(**options: Any) -> Any:
            """Keras finds the files, and checks the arguments."""
            return keras.utils.image_dataset_from_directory(
                str(directory),
                labels,
                label_mode,
                class_names,
                image_size=self._size,
                interpolation=interpolation,
                follow_links=follow_links,
                crop_to_aspect_ratio=crop_to_aspect_ratio,
                pad_to_aspect_ratio=pad_to_aspect_ratio,
                data_format=data_format,
                **options,
            )

        split: Any = {"validation_split": validation_split, "subset": subset, "verbose": verbose}
        chosen = listing(shuffle=shuffle, seed=seed if validation_split else 0, **split)
        self._paths = np.array(sorted(chosen.file_paths), object)
        self.class_names = list(chosen.class_names) if chosen.class_names else None
        self.num_examples = len(self._paths)
        self._classes: Any = None
        if labels == "inferred" and label_mode is not None:
            numbers = {name: number for number, name in enumerate(chosen.class_names)}
            folders = (Path(path).relative_to(directory).parts[0] for path in self._paths)
            self._classes = np.array([numbers[folder] for folder in folders], "int32")
        elif labels is not None and label_mode is not None:
            in_order = listing(shuffle=False, seed=0, verbose=False).file_paths
            by_path = dict(zip(in_order, labels, strict=True))
            self._classes = np.array([by_path[path] for path in self._paths])
        self._label_mode, self.targets = label_mode, self._classes
        self._load = tf.function(self._load_image).get_concrete_function(
            tf.TensorSpec((), tf.string)
        )
        image = self._load.structured_outputs
        self.columns = Column(tuple(image.shape), np.dtype(image.dtype.as_numpy_dtype))
        if self._classes is not None:
            label = self._labels(np.arange(1))
            self.columns = (self.columns, Column(label.shape[1:], label.dtype))
        self.bytes_per_example = image.shape.num_elements() * image.dtype.size

    @without_autograph
    def _load_image(self, path: tf.Tensor) -> tf.Tensor:
        image = tf.io.decode_image(tf.io.read_file(path), self._channels, expand_animations=False)
        if self._crop:
            image = _cropped(image, *self._size)
        if self._pad:
            image = tf.image.resize_with_pad(image, *self._size, self._method)
        else:
            image = tf.image.resize(image, self._size, self._method)
        image = tf.ensure_shape(tf.cast(image, "float32"), (*self._size, self._channels))
        return tf.transpose(image, (2, 0, 1)) if self._data_format == "channels_first" else image

    def _labels(self, rows: Rows) -> np.ndarray:
        classes = self._classes[rows]
        if self._label_mode == "categorical":
            return (classes[:, None] == np.arange(len(self.class_names or ()))).astype("float32")
        return classes[:, None].astype("float32") if self._label_mode == "binary" else classes

    def _with_labels(self, images: np.ndarray, rows: Rows) -> Nest:
        return images if self._classes is None else (images, self._labels(rows))

    def blocks(self, rows: Rows, batch_size: int) -> Iterator[Nest]:
        size = batch_size * max(1, BLOCK_BYTES // (2 * self.bytes_per_example * batch_size))
        paths = tf.data.Dataset.from_tensor_slices(self._paths[rows])
        images = paths.map(without_autograph(lambda path: self._load(path)), os.cpu_count())
        images = with_own_threads(images.batch(size).prefetch(1).with_options(lazy_options()))
        reader = images.as_numpy_iterator()
        for start in range(0, len(rows), size):
            block = rows[start : start + size]
            try:
                yield self._with_labels(next(reader), block)
            except tf.errors.OpError:
                self._name_the_unreadable(self._paths[block])
                raise

    def _name_the_unreadable(self, paths: np.ndarray) -> None:
        """TensorFlow's own error does not say which file it could not decode."""
        for path in paths:
            try:
                self._load(tf.constant(path))
            except tf.errors.OpError as error:
                raise ValueError(
                    f"{path} is damaged or no JPEG, PNG, GIF or BMP image. Remove or replace it."
                ) from error

    @cached_property
    def survey(self) -> Survey:
        def files() -> Iterator[Nest]:
            for start in range(0, self.num_examples, 64):
                rows = np.arange(start, min(start + 64, self.num_examples))
                contents = [Path(path).read_bytes() for path in self._paths[rows]]
                yield self._with_labels(np.array(contents, object), rows)

        return survey(files())

    @property
    def file_paths(self) -> list[str]:
        """The files, in the order of the rows."""
        return self._paths.tolist()

    def default_ids(self) -> list[str]:
        return self.file_paths


def _cropped(image: tf.Tensor, height: int, width: int) -> tf.Tensor:
    """The largest centred part with the target's aspect ratio, rounded as Keras rounds it."""
    own = tf.shape(image)[:2]
    fitting = tf.cast(tf.cast(own[::-1] * [height, width], "float32") / [width, height], "int32")
    size = tf.maximum(tf.minimum(own, fitting), 1)
    top, left = tf.unstack((own - size) // 2)
    return image[top : top + size[0], left : left + size[1]]
