"""The `fingerprint` cell of a decision: which example the reviewer saw, in which data, and when."""

import hashlib
import re
import zlib
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from keras_curriculum.aliases import Rows
from keras_curriculum.record.ids import Identity

# Files of release 0.2 have only the first field. The word keeps a spreadsheet from seeing a number.
KEY = r"data-(\w*)(?:-(\w*)-(\w*)-(\w*)-([\da-f]*)-([\da-f]*)-(\d+)-(\d+)-(n?)-(\w*)-(\d*))?"
DATED = r"data-.*-.*-\d+\s*"


class Key(NamedTuple):
    """A field is empty where it is not known.

    Attributes:
        data, ids: Digests of the whole data's content, and of its ids in their order.
        layout: A digest of the ids and targets. It outlasts other preprocessing of the inputs.
        id: A checksum of the example's id, which a spreadsheet may change.
        input, target: The example's `Marks`.
        twin, twins: Its place among the examples with the same marks, and their number. Both are
            0 if no other example had its input.
        spelling: "n" if a bare number in the file is a class's name and not its number.
        answer: A checksum of the decision, which tells whether it was edited after `time`.
        time: When it was decided, in milliseconds since 1970; 0 if it was typed into a sheet.
    """

    data: str = ""
    ids: str = ""
    layout: str = ""
    id: str = ""
    input: str = ""
    target: str = ""
    twin: int = 0
    twins: int = 0
    spelling: str = ""
    answer: str = ""
    time: int = 0

    def __str__(self) -> str:
        return "-".join(["data", *map(str, self[:-1]), str(self.time or "")])

    def undated(self) -> "Key":
        return self._replace(answer="", time=0)


def parse_key(cell: Any) -> Key | None:
    """None if the cell is damaged. One that is not ours at all says nothing."""
    text = str(cell).strip().lower()
    if not (match := re.fullmatch(KEY, text)):
        return None if text.startswith("data-") else Key()
    *texts, twin, twins, spelling, answer, time = match.groups("")
    return Key._make([*texts, int(twin or 0), int(twins or 0), spelling, answer, int(time or 0)])


def data_digest(fingerprint: str) -> str:
    return fingerprint[-12:].lower()


def id_checksum(name: Any) -> str:
    return f"{zlib.crc32(str(name).encode(errors='replace')):08x}"


def _digest(*arrays: np.ndarray) -> str:
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:8]


def _is_irregular(values: np.ndarray) -> bool:
    """False of sorted or cycling values, which other data is likely to have too."""
    codes = pd.factorize(values)[0]
    return len(pd.unique((codes[:-1] << 32) + codes[1:])) > 2 * codes.max() + 1


class Origin:
    """The whole data, as keys describe it."""

    def __init__(self, identity: Identity) -> None:
        self.whole = identity.source or identity
        self.data = data_digest(identity.fingerprint)
        self.marks = self.whole.marks
        self.has_inputs = self.marks is not None and bool(self.marks.inputs.any())
        self.has_whole_numbers = self.whole.ids.inferred_type == "integer"

    @cached_property
    def id_hashes(self) -> np.ndarray:
        return pd.util.hash_pandas_object(self.whole.ids).to_numpy()

    @cached_property
    def ids(self) -> str:
        return _digest(self.id_hashes)

    @cached_property
    def layout(self) -> str:
        """Empty if it would not tell this data from other data of the same size."""
        if self.marks is None:
            return ""
        targets, ids = self.marks.targets, self.whole.ids
        is_telling = (
            _is_irregular(targets)
            or len(pd.unique(targets)) > len(targets) / 2
            or (self.has_whole_numbers and ids.max() - ids.min() >= 2 * len(ids))
        )
        return _digest(self.id_hashes, targets) if is_telling else ""

    def has_data(self, digest: str) -> bool:
        older = self.whole.other_fingerprint
        return digest == self.data or (older is not None and digest == data_digest(older()))

    def rows_with(self, inputs: np.ndarray) -> Rows:
        """The rows that have any of these input fingerprints."""
        assert self.marks is not None
        return np.flatnonzero(pd.Series(self.marks.inputs).isin(inputs))

    def keys(self, rows: Rows) -> list[Key]:
        """The keys of these rows of the whole data."""
        inputs = targets = [""] * len(rows)
        twins = np.zeros((len(rows), 2), int)
        if self.marks is not None:
            targets = [f"{mark:04x}" for mark in self.marks.targets[rows].tolist()]
        if self.marks is not None and self.has_inputs:
            inputs = [f"{mark:016x}" for mark in self.marks.inputs[rows].view("uint64").tolist()]
            alike = self.rows_with(self.marks.inputs[rows])
            marks = pd.DataFrame({n: v[alike] for n, v in self.marks._asdict().items()}, alike)
            groups = marks[marks["inputs"].duplicated(keep=False)].groupby(list(marks))
            places = pd.concat([groups.cumcount(), groups["inputs"].transform("size")], axis=1)
            twins = places.reindex(rows, fill_value=0).to_numpy(int)
        return [
            Key(self.data, self.ids, self.layout, id_checksum(name), own, target, *place)
            for name, own, target, place in zip(
                self.whole.ids[rows], inputs, targets, twins.tolist(), strict=True
            )
        ]
