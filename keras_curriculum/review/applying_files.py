"""A corrected copy of a table file or an image folder, for the command `apply`."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from keras_curriculum.data.fingerprints.survey import survey
from keras_curriculum.record.ids import Identity, make_index
from keras_curriculum.review import data_file
from keras_curriculum.review.applying import corrected_labels
from keras_curriculum.review.decisions import Decisions, cells, targets
from keras_curriculum.review.decisions.keys import Origin
from keras_curriculum.review.decisions.reading import read_ledger
from keras_curriculum.review.decisions.table import Sheet, legend_of
from keras_curriculum.review.previews import is_image_file


def apply_to_table(
    source: Path,
    target: Path,
    sheets: Sequence[Sheet],
    label_columns: Sequence[str],
    id_column: str | None,
    class_names: Sequence[str] | None,
) -> Decisions:
    """Only the corrected cells change. Several label columns are the positions, in their order."""
    table = data_file.read_table(source, [*label_columns, *([id_column] if id_column else [])])
    columns = [data_file.column_named(table, name, source) for name in label_columns]
    ids = table[data_file.column_named(table, id_column, source)].tolist() if id_column else None
    if ids and all(str(cells.whole_number(name)) == str(name) for name in ids):
        ids = list(map(int, ids))
    elif ids is None and not table.index.equals(pd.RangeIndex(len(table))):
        ids = table.index  # Parquet keeps it.
    legend = legend_of(sheets)
    y = (
        _labels_in(table[columns], class_names or (legend.names if legend else ()))
        if columns
        else None
    )
    made, labels = corrected_labels(None, y, sheets, make_index(ids, len(table)), class_names)
    if labels is None and len(made.relabelled):
        raise ValueError("The decisions change labels. Name their column with --label-column.")
    for row in np.unique(made.relabelled):
        for name, old, new in zip(columns, y[row], labels[row], strict=True):  # type: ignore[index]
            if old != new and new == new:
                place = row, table.columns.get_loc(name)
                if isinstance(table[name].dtype, pd.CategoricalDtype):
                    table[name] = table[name].astype(object)
                table.iloc[place] = _cell_like(table.iloc[place], new)
    data_file.write_table(table.iloc[np.setdiff1d(np.arange(len(table)), made.dropped)], target)
    return made


def _labels_in(table: pd.DataFrame, names: Sequence[str]) -> np.ndarray:
    """Names, or else numbers."""
    values = table.to_numpy(object)
    if any(np.ndim(value) for value in values[0]):
        raise ValueError("A cell must hold one label. For sequences, use `apply_decisions`.")
    texts = np.vectorize(lambda value: "" if pd.isna(value) else str(value).strip(), [object])(
        values
    )
    numbers = np.vectorize(cells.as_number, [float])(texts)
    is_text = (np.isnan(numbers) & (texts != "")).any()
    are_names = values.shape[1] == 1 and set(texts.flat) - {""} <= set(names)
    return texts if is_text or are_names else numbers


def _cell_like(old: Any, new: Any) -> Any:
    if isinstance(new, str):
        return new if isinstance(old, str) or cells.whole_number(new) is None else int(new)
    number = int(new) if new % 1 == 0 else float(new)
    if isinstance(old, bool | np.bool_):
        return bool(number)
    if not isinstance(old, str):
        return number
    if old.strip().lower() in ("true", "false"):
        return str(bool(number)).upper() if old.isupper() else str(bool(number))
    return str(number).replace(".", "," if "," in old else ".")


def apply_to_folder(source: Path, target: Path, sheets: Sequence[Sheet]) -> Decisions:
    """Each subfolder is a class. A relabelled image goes into that of its new one."""
    walk = os.walk(source, followlinks=True)
    files = sorted(
        Path(folder, name).relative_to(source) for folder, _, own in walk for name in own
    )
    images = [path for path in files if len(path.parts) > 1 and is_image_file(source / path)]
    if not images:
        raise ValueError(f"{source} has no images in subfolders, one for each class.")
    names = sorted(path.name for path in source.iterdir() if path.is_dir())
    legend = legend_of(sheets)
    if legend and set(legend.names) >= {path.parts[0] for path in images}:
        names = list(legend.names)  # The run may have numbered them in another order.
    y = np.array([names.index(path.parts[0]) for path in images], "int32")
    contents = (np.array([(source / path).read_bytes()], object) for path in images)
    found = survey(zip(contents, y[:, None], strict=True))
    ids = make_index([str(source / path) for path in images], len(images))
    origin = Origin(Identity(ids, found.digest, marks=found.marks))
    vocabulary = targets.vocabulary_for(sheets, y, names)
    made = read_ledger(sheets, origin, vocabulary, lambda rows: y[rows]).as_arrays()
    if vocabulary.has_several or not np.isin(made.labels, range(len(names))).all():
        raise ValueError(f"The decisions are not about the {len(names)} classes of {source}.")

    places = {path: path for path in files}
    taken = {str(path).lower() for path in files}
    for row, label in zip(made.relabelled, made.labels.astype(int), strict=True):
        old = images[row]
        new = Path(names[label], *old.parts[1:])
        while new != old and str(new).lower() in taken:
            new = new.with_name(f"{old.parts[0]}_{new.name}")
        places[old] = new
        taken.add(str(new).lower())
    for row in made.dropped:
        del places[images[row]]
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:  # It is whole or absent.
        for name in names:  # A class without images still has its number.
            Path(scratch, "copy", name).mkdir(parents=True)
        for old, new in places.items():
            Path(scratch, "copy", new).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source / old, Path(scratch, "copy", new))
        Path(scratch, "copy").rename(target)
    return made
