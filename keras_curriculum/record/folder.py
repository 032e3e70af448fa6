"""A `save_dir`: a record on disk that grows by a file per epoch (docs/format.md)."""

import contextlib
import itertools
import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import filelock

from keras_curriculum.errors import StorageError
from keras_curriculum.files import PathLike, atomic_write
from keras_curriculum.record import archives, storage
from keras_curriculum.record.epoch import Epoch
from keras_curriculum.record.storage import Run


class RunFolder:
    """Files appear atomically, so a folder can be read while its run is training.

    Two guards keep runs apart. A lock keeps other processes from training into it at the same
    time. And every write first checks that the folder is as this object last left it.
    """

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).absolute()
        self._header = self.path / "run.npz"
        self._lock: filelock.BaseFileLock | None = None
        self._fingerprint = ""
        self._known_state = self._state()

    def _file(self, number: int, suffix: str = ".npz") -> Path:
        return self.path / f"{storage.epoch_name(number)}{suffix}"

    def _count_epochs(self) -> int:
        return len(list(self.path.glob("epoch-*.npz")))

    def _state(self) -> tuple[Any, ...]:
        count = self._count_epochs()
        return count, *map(archives.checksums_at, (self._header, self._file(count - 1)))

    def holds_run(self) -> bool:
        return self._header.exists() or self._count_epochs() > 0

    def read(self) -> tuple[Run, list[Epoch]]:
        if not self._header.exists():
            raise StorageError(f"{self.path} has no run.npz. Pass the `save_dir` of a run.")
        with archives.reading(self._header) as archive:
            header = archives.read_header(archive, "dynamics", self._header)
            run = storage.read_run(archive, header)
        self._fingerprint = run.identity.fingerprint
        return run, [self._read_epoch(number) for number in range(self._known_state[0])]

    def _read_epoch(self, number: int) -> Epoch:
        path, logs = self._file(number), self._file(number, ".json")
        if not path.exists():
            raise StorageError(f"{path} is missing, though later epochs exist. Restore it.")
        with archives.reading(path) as archive:
            info, checksums = archives.from_member(archive["info"]), archives.checksums(archive)
        if info["fingerprint"] != self._fingerprint:
            raise StorageError(f"{path} is from a run on other data. Move it out of the folder.")
        try:
            info["logs"].update(json.loads(logs.read_bytes()) if logs.exists() else {})
        except ValueError as error:
            raise StorageError(f"{logs} is damaged ({error}). Restore or remove it.") from error
        return storage.read_epoch(info, archives.LazyArchive(path, info["arrays"], checksums))

    def lock(self) -> None:
        """Claims the folder for one `fit`. The claim ends with `unlock`, or with the process."""
        self._require_unchanged()
        # One lock serves the whole process, so that an interrupted `fit` does not block the next.
        self._lock = filelock.FileLock(self.path / ".lock", thread_local=False, is_singleton=True)
        try:
            self._lock.acquire(blocking=False)
        except filelock.Timeout:
            raise StorageError(
                f"Another process is training into {self.path}. Give each run its own `save_dir`."
            ) from None
        except OSError as error:
            raise StorageError(
                f"Could not write to {self.path}: {error.strerror}. Choose another `save_dir`."
            ) from error

    def unlock(self) -> None:
        if self._lock is not None:
            self._lock.release(force=True)
            self._lock = None

    def _require_unchanged(self) -> None:
        is_still_empty = self._known_state[0] == 0 and not self.holds_run()
        if not is_still_empty and self._state() != self._known_state:
            raise StorageError(
                f"{self.path} has changed since this callback was made: another run has written "
                "to it, or it was removed. It was left as it is. Give each run its own `save_dir`, "
                "or make a new callback to resume from what it holds now."
            )

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        self._require_unchanged()
        try:
            yield
        finally:
            self._known_state = self._state()

    def create(self, run: Run) -> None:
        with self._changing():
            archives.write(self._header, storage.run_members(run))
        self._fingerprint = run.identity.fingerprint

    def append(self, epoch: Epoch) -> Epoch:
        """Writes the next epoch, and returns it backed by its file instead of by memory."""
        with self._changing():
            path = self._file(self._count_epochs())
            path.with_suffix(".json").unlink(missing_ok=True)
            archives.write(path, storage.epoch_members(epoch, self._fingerprint))
        on_disk = archives.LazyArchive(path, epoch.arrays, archives.checksums_at(path))
        return replace(epoch, arrays=on_disk)

    def write_logs(self, number: int, logs: Mapping[str, float]) -> None:
        self._require_unchanged()
        with atomic_write(self._file(number, ".json")) as file:
            file.write(json.dumps(logs).encode())

    def set_aside(self, first: int) -> Path:
        """Moves epochs from `first` on to a new subfolder; the last first, to leave no gap."""
        candidates = (self.path / f"replaced-{n}" for n in itertools.count(1))
        target = next(path for path in candidates if not path.exists())
        with self._changing():
            target.mkdir()
            for number in reversed(range(first, self._count_epochs())):
                for path in self.path.glob(f"{storage.epoch_name(number)}.*"):
                    path.rename(target / path.name)
        return target
