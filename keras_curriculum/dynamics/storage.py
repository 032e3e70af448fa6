"""The record on disk: one file, or a folder that grows by a file per epoch (docs/format.md)."""

import itertools
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from keras_curriculum.dynamics import archives
from keras_curriculum.dynamics.epoch import Epoch
from keras_curriculum.dynamics.ids import Identity, make_index
from keras_curriculum.errors import StorageError
from keras_curriculum.files import PathLike, atomic_write

Members = Iterator[tuple[str, np.ndarray]]


@dataclass(frozen=True)
class Run:
    """What holds for every epoch of a record."""

    identity: Identity
    class_names: list[str] | None = None
    seed: int | None = None
    policy: str | None = None


def identity_fields(identity: Identity) -> dict[str, Any]:
    return {
        "num_examples": len(identity.ids),
        "ids": None if identity.is_positional else identity.ids.tolist(),
        "fingerprint": identity.fingerprint,
    }


def read_identity(header: Mapping[str, Any]) -> Identity:
    return Identity(make_index(header["ids"], header["num_examples"]), header["fingerprint"])


def _run_header(run: Run, **extra: Any) -> np.ndarray:
    fields = {"class_names": run.class_names, "seed": run.seed, "policy": run.policy}
    return archives.header("dynamics", **identity_fields(run.identity), **fields, **extra)


def _read_run(header: Mapping[str, Any]) -> Run:
    return Run(read_identity(header), header["class_names"], header["seed"], header["policy"])


def _epoch_name(number: int) -> str:
    return f"epoch-{number:05d}"


def _epoch_members(epoch: Epoch, run: Run, prefix: str = "") -> Members:
    info = {
        "fit_epoch": epoch.fit_epoch,
        "by_inference": epoch.by_inference,
        "logs": epoch.logs,
        "arrays": list(epoch.arrays),
        "fingerprint": run.identity.fingerprint,
    }
    yield f"{prefix}info", archives.to_member(info)
    for name in epoch.arrays:
        yield f"{prefix}{name}", epoch[name]


def _read_epoch(info: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Epoch:
    return Epoch(arrays, info["fit_epoch"], info["by_inference"], info["logs"])


def write_file(path: PathLike, run: Run, epochs: list[Epoch]) -> None:
    def members() -> Members:
        yield "header", _run_header(run, num_epochs=len(epochs))
        for number, epoch in enumerate(epochs):
            yield from _epoch_members(epoch, run, f"{_epoch_name(number)}/")

    archives.write(path, members())


def read_file(path: Path) -> tuple[Run, list[Epoch]]:
    with archives.reading(path) as archive:
        header = archives.read_header(archive, "dynamics", path)
        if "num_epochs" not in header:
            raise StorageError(f"{path} is one part of a run. Pass its folder: {path.parent}")
        epochs = []
        for prefix in map(_epoch_name, range(header["num_epochs"])):
            info = archives.from_member(archive[f"{prefix}/info"])
            epochs.append(_read_epoch(info, {n: archive[f"{prefix}/{n}"] for n in info["arrays"]}))
        return _read_run(header), epochs


class RunFolder:
    """A `save_dir`. Files appear atomically, so it can be read while its run is training."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).absolute()
        self._header = self.path / "run.npz"

    def _file(self, number: int, suffix: str = ".npz") -> Path:
        return self.path / f"{_epoch_name(number)}{suffix}"

    def _count_epochs(self) -> int:
        return len(list(self.path.glob("epoch-*.npz")))

    def holds_run(self) -> bool:
        return self._header.exists() or self._count_epochs() > 0

    def create(self, run: Run) -> None:
        archives.write(self._header, [("header", _run_header(run))])

    def read(self) -> tuple[Run, list[Epoch]]:
        if not self._header.exists():
            raise StorageError(f"{self.path} has no run.npz. Pass the `save_dir` of a run.")
        with archives.reading(self._header) as archive:
            run = _read_run(archives.read_header(archive, "dynamics", self._header))
        return run, [self._read_epoch(run, number) for number in range(self._count_epochs())]

    def _read_epoch(self, run: Run, number: int) -> Epoch:
        path, logs = self._file(number), self._file(number, ".json")
        if not path.exists():
            raise StorageError(f"{path} is missing, though later epochs exist. Restore it.")
        with archives.reading(path) as archive:
            info = archives.from_member(archive["info"])
        if info["fingerprint"] != run.identity.fingerprint:
            raise StorageError(f"{path} is from a run on other data. Move it out of the folder.")
        try:
            info["logs"].update(json.loads(logs.read_bytes()) if logs.exists() else {})
        except ValueError as error:
            raise StorageError(f"{logs} is damaged ({error}). Restore or remove it.") from error
        return _read_epoch(info, archives.LazyArchive(path, info["arrays"]))

    def append(self, run: Run, number: int, epoch: Epoch) -> Epoch:
        """Writes the epoch, and returns it backed by its file instead of by memory."""
        path = self._file(number)
        if path.exists():
            raise StorageError(
                f"{path} was written by another run. Give each run its own `save_dir`."
            )
        self._file(number, ".json").unlink(missing_ok=True)
        archives.write(path, _epoch_members(epoch, run))
        return replace(epoch, arrays=archives.LazyArchive(path, epoch.arrays))

    def write_logs(self, number: int, logs: Mapping[str, float]) -> None:
        with atomic_write(self._file(number, ".json")) as file:
            file.write(json.dumps(logs).encode())

    def set_aside(self, first: int) -> Path:
        """Moves epochs from `first` on to a new subfolder; the last first, to leave no gap."""
        candidates = (self.path / f"replaced-{n}" for n in itertools.count(1))
        target = next(path for path in candidates if not path.exists())
        target.mkdir()
        for number in reversed(range(first, self._count_epochs())):
            for path in self.path.glob(f"{_epoch_name(number)}.*"):
                path.rename(target / path.name)
        return target
