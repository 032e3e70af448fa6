"""Class numbers as the user's names."""

from collections.abc import Callable, Mapping, Sequence

from keras_curriculum.record.record import Record


def listed_names(class_names: Sequence[str] | None) -> list[str] | None:
    if isinstance(class_names, Mapping | set | str):
        raise ValueError(
            "`class_names` must be a list, in the order of the class numbers. "
            f"Received: a {type(class_names).__name__}"
        )
    return None if class_names is None else [str(name) for name in class_names]


def class_namer(dynamics: Record, class_names: Sequence[str] | None = None) -> Callable[[int], str]:
    given = dynamics.run.class_names if class_names is None else class_names
    names = listed_names(given) or []
    if class_names is not None and len(names) <= dynamics.labels.max():
        raise ValueError(
            f"`class_names` must name all {dynamics.labels.max() + 1} classes, in order. "
            f"Received: {len(names)} names"
        )
    return lambda label: "" if label < 0 else names[label] if label < len(names) else str(label)
