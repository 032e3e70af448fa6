"""The options that say how to read `data`, which every function that takes it shares."""

from typing import Any, TypedDict

from keras_curriculum.aliases import Transform


class Reading(TypedDict, total=False):
    """Keyword arguments of everything that takes `data`.

    Attributes:
        ids: A name for each example, or a function that reads it from an example. By default file
            paths, a pandas index, or else row numbers.
        transform: Decodes or augments one example inside tf.data, after selection. If it has
            arguments named `training` or `progress`, it is given those.
        batch_transform: The same for a whole batch, which is faster. It must keep rows apart.
        padding: The value, or one for each part of an example, that pads examples of different
            lengths to their batch's longest.

    Example:
        ```python
        kc.LossRecorder((images, labels), ids=file_names, transform=lambda x, y: (x / 255, y))
        ```
    """

    ids: Any
    transform: Transform | None
    batch_transform: Transform | None
    padding: Any
