"""Class numbers as the user's names."""

from collections.abc import Callable, Sequence

from keras_curriculum.dynamics.record import Dynamics


def class_namer(
    dynamics: Dynamics, class_names: Sequence[str] | None = None
) -> Callable[[int], str]:
    given = dynamics.run.class_names if class_names is None else class_names
    names = [] if given is None else [str(name) for name in given]
    if class_names is not None and len(names) <= dynamics.labels.max():
        raise ValueError(
            f"`class_names` must name all {dynamics.labels.max() + 1} classes, in order. "
            f"Received: {len(names)} names"
        )
    return lambda label: "" if label < 0 else names[label] if label < len(names) else str(label)
