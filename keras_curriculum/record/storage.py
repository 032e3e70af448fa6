"""A run and its epochs as the members of an archive (docs/format.md)."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from keras_curriculum import tasks
from keras_curriculum.errors import StorageError
from keras_curriculum.files import PathLike
from keras_curriculum.record import archives
from keras_curriculum.record.decisions import Decisions
from keras_curriculum.record.epoch import Epoch
from keras_curriculum.record.ids import Identity, Marks, from_stored, make_index, to_stored

Members = Iterator[tuple[str, np.ndarray]]
_ABOUT_THE_RUN = ("class_names", "seed", "policy", "corrections")


@dataclass(frozen=True)
class Run:
    """What holds for every epoch of a record.

    Attributes:
        corrections: A digest of the labels that decisions have changed; empty if there are none.
        input_groups: A number that rows with identical inputs share, and -1 for all other rows.
            None if no two are identical, or if that is not known.
        decisions: The review that it trained on.
    """

    identity: Identity
    class_names: list[str] | None = None
    seed: int | None = None
    policy: str | None = None
    corrections: str = ""
    input_groups: np.ndarray | None = None
    decisions: Decisions | None = None


def identity_fields(identity: Identity) -> dict[str, Any]:
    ids, id_dtype = (None, None) if identity.is_positional else to_stored(identity.ids)
    return {
        "num_examples": len(identity.ids),
        "ids": ids,
        "id_dtype": id_dtype,
        "fingerprint": identity.fingerprint,
    }


def read_identity(header: Mapping[str, Any]) -> Identity:
    ids = from_stored(header["ids"], header.get("id_dtype"))
    return Identity(make_index(ids, header["num_examples"]), header["fingerprint"])


def run_members(run: Run, **extra: Any) -> Members:
    identity = run.identity
    about = {name: getattr(run, name) for name in _ABOUT_THE_RUN}
    whole = identity_fields(identity.source or identity)
    yield "header", archives.header("dynamics", **whole, **about, **extra)
    for name, array in (("source_rows", identity.source_rows), ("input_groups", run.input_groups)):
        if array is not None:
            yield name, array
    if marks := (identity.source or identity).marks:
        yield from ((f"marks/{name}", array) for name, array in marks._asdict().items())
    if run.decisions:
        yield from ((f"decisions/{name}", array) for name, array in vars(run.decisions).items())


def _members_in(archive: Mapping[str, np.ndarray], folder: str) -> dict[str, np.ndarray]:
    return {n.removeprefix(folder): archive[n] for n in archive if n.startswith(folder)}


def read_run(archive: Mapping[str, np.ndarray], header: Mapping[str, Any]) -> Run:
    identity = read_identity(header)
    if marks := _members_in(archive, "marks/"):
        identity = replace(identity, marks=Marks(**marks))
    if "source_rows" in archive:
        identity = identity.subset(archive["source_rows"])
    about = {name: header[name] for name in _ABOUT_THE_RUN if name in header}
    decided = _members_in(archive, "decisions/")
    decisions = Decisions(**decided) if decided else None
    return Run(identity, **about, input_groups=archive.get("input_groups"), decisions=decisions)


def epoch_name(number: int) -> str:
    return f"epoch-{number:05d}"


def epoch_members(epoch: Epoch, fingerprint: str, prefix: str = "") -> Members:
    info = {
        "fit_epoch": epoch.fit_epoch,
        "task": epoch.task,
        "by_inference": epoch.by_inference,
        "progress": epoch.progress,
        "logs": epoch.logs,
        "arrays": list(epoch.arrays),
        "fingerprint": fingerprint,
    }
    yield f"{prefix}info", archives.to_member(info)
    for name in epoch.arrays:
        yield f"{prefix}{name}", epoch[name]


def read_epoch(info: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Epoch:
    task = info.get("task") or tasks.with_fields(arrays).name
    return Epoch(
        arrays, info["fit_epoch"], task, info["by_inference"], info.get("progress"), info["logs"]
    )


def write_file(path: PathLike, run: Run, epochs: list[Epoch]) -> None:
    def members() -> Members:
        yield from run_members(run, num_epochs=len(epochs))
        for number, epoch in enumerate(epochs):
            yield from epoch_members(epoch, run.identity.fingerprint, f"{epoch_name(number)}/")

    archives.write(path, members())


def read_file(path: Path) -> tuple[Run, list[Epoch]]:
    with archives.reading(path) as archive:
        header = archives.read_header(archive, "dynamics", path)
        if "num_epochs" not in header:
            raise StorageError(f"{path} is one part of a run. Pass its folder: {path.parent}")
        epochs = []
        for prefix in map(epoch_name, range(header["num_epochs"])):
            info = archives.from_member(archive[f"{prefix}/info"])
            epochs.append(read_epoch(info, {n: archive[f"{prefix}/{n}"] for n in info["arrays"]}))
        return read_run(archive, header), epochs
