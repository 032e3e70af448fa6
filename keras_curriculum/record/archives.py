"""NumPy `.npz` archives with JSON members: the container of everything that is stored."""

import contextlib
import json
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from keras_curriculum.errors import StorageError
from keras_curriculum.files import PathLike, atomic_write

FORMAT_VERSION = 3
_LEAST_MAPPED = 2**22


def to_member(value: Any) -> np.ndarray:
    return np.frombuffer(json.dumps(value).encode(), "uint8")


def from_member(member: np.ndarray) -> Any:
    return json.loads(member.tobytes())


def header(kind: str, **content: Any) -> np.ndarray:
    return to_member({"format": f"keras_curriculum.{kind}", "version": FORMAT_VERSION, **content})


def read_header(archive: Mapping[str, np.ndarray], kind: str, path: PathLike) -> dict[str, Any]:
    content = from_member(archive["header"])
    if content["format"] != f"keras_curriculum.{kind}":
        raise StorageError(f"{path} holds {content['format']}, but {kind} were expected.")
    if content["version"] > FORMAT_VERSION:
        raise StorageError(
            f"{path} has format version {content['version']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade keras_curriculum."
        )
    return content


def write(path: PathLike, members: Iterable[tuple[str, np.ndarray]]) -> None:
    # Not `np.savez`, which needs every member in memory at once.
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in members:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


@contextlib.contextmanager
def reading(path: PathLike) -> Iterator[Any]:
    """Opens an archive, and names the file in any error from reading it."""
    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            yield archive
    except StorageError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, MemoryError) as error:
        raise StorageError(
            f"{path} is truncated, damaged or not from keras_curriculum ({error}). It was left as "
            "it is. Restore it from a copy; or, if it is a run's last epoch, remove it to go on "
            "from the epoch before."
        ) from error


def checksums(archive: Any) -> list[int]:
    """The checksum of each member, which tells this archive from any other without reading it."""
    return [member.CRC for member in archive.zip.infolist()]


def checksums_at(path: Path) -> list[int] | None:
    if not path.exists():
        return None
    with reading(path) as archive:
        return checksums(archive)


class LazyArchive(Mapping[str, np.ndarray]):
    """Reads an array from disk whenever it is asked for, so that none stays in memory.

    Args:
        expected: The file's `checksums`. Another file may have taken its place by the next read.
    """

    def __init__(self, path: Path, names: Iterable[str], expected: list[int] | None) -> None:
        self._path, self._names, self._expected = path, tuple(names), expected
        self._verified: set[str] = set()

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._names:
            raise KeyError(name)
        if self._path.exists():
            with reading(self._path) as archive:
                if checksums(archive) == self._expected:
                    return self._read(archive, name)
        raise StorageError(
            f"{self._path} was removed or replaced after this record was opened, and its values "
            "were kept only there. Give each run its own `save_dir`, or keep a record with "
            "`dynamics.save(path)` before you reuse its folder."
        )

    def _read(self, archive: Any, name: str) -> np.ndarray:
        """A large array is checked once and then mapped, as most readers want few of its rows."""
        member = archive.zip.getinfo(f"{name}.npy")
        if name not in self._verified or member.compress_type or member.file_size < _LEAST_MAPPED:
            array = archive[name]
            self._verified.add(name)
            return array
        with archive.zip.open(member) as stream:
            start, _ = archive.zip.fp.tell(), np.lib.format.read_magic(stream)
            shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(stream)
            start += stream.tell()
        order: Any = "F" if is_fortran else "C"
        return np.asarray(np.memmap(self._path, dtype, "c", start, shape, order))

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
