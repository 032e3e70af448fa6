"""A folder of images, one subfolder per class, as a source with file paths as ids."""

from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_curriculum.data.arrays import Arrays
from keras_curriculum.errors import check_choice
from keras_curriculum.files import PathLike

_CHANNELS = {"grayscale": 1, "rgb": 3, "rgba": 4}


class ImageFolder(Arrays):
    """Stands in for `keras.utils.image_dataset_from_directory`, and reads only selected files.

    The arguments mean what they do there, and the same `seed` gives the same `subset`. The batch
    size and the shuffling are the curriculum's, so `batch_size` and `shuffle` only matter in that
    Keras splits differently without shuffling.
    """

    def __init__(
        self,
        directory: PathLike,
        *,
        label_mode: str = "int",
        class_names: list[str] | None = None,
        color_mode: str = "rgb",
        batch_size: int | None = None,
        image_size: tuple[int, int] = (256, 256),
        shuffle: bool = True,
        seed: int | None = None,
        validation_split: float | None = None,
        subset: str | None = None,
        interpolation: str = "bilinear",
        follow_links: bool = False,
    ) -> None:
        check_choice("label_mode", label_mode, ("int", "categorical", "binary"))
        channels = _CHANNELS[check_choice("color_mode", color_mode, _CHANNELS)]
        listing = keras.utils.image_dataset_from_directory(
            str(directory),
            label_mode=label_mode,
            class_names=class_names,
            shuffle=shuffle,
            seed=seed or 0 if validation_split is None else seed,
            validation_split=validation_split,
            subset=subset and check_choice("subset", subset, ("training", "validation")),
            follow_links=follow_links,
            verbose=False,
        )
        paths, names = sorted(listing.file_paths), list(listing.class_names)
        numbers = {name: number for number, name in enumerate(names)}
        labels = [numbers[Path(path).relative_to(directory).parts[0]] for path in paths]
        super().__init__((np.array(paths, object), np.array(labels, "int32")))
        self.ids, self.class_names = paths, names

        def decode(example: Any) -> tuple[tf.Tensor, tf.Tensor]:
            path, label = example
            image = tf.io.decode_image(tf.io.read_file(path), channels, expand_animations=False)
            image = tf.cast(tf.image.resize(image, image_size, interpolation), "float32")
            image.set_shape((*image_size, channels))
            if keras.config.image_data_format() == "channels_first":
                image = tf.transpose(image, (2, 0, 1))
            if label_mode == "categorical":
                return image, tf.one_hot(label, len(names))
            return image, tf.cast(label, "float32")[None] if label_mode == "binary" else label

        self.decode = decode
