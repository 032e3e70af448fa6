"""Keeping a score, such as holdout losses, for later runs."""

import pandas as pd

from keras_curriculum.files import PathLike
from keras_curriculum.record import archives, storage
from keras_curriculum.record.ids import Identity, make_index


def save_scores(scores: pd.Series, path: PathLike) -> None:
    """Saves a Series with its ids exactly as they are, which a CSV file would not do.

    Args:
        scores: One number per example, indexed by id.
        path: The `.npz` file to write.

    Example:
        ```python
        kc.save_scores(dynamics.difficulty("aum"), "aum.npz")
        ```
    """
    if not isinstance(scores, pd.Series):
        raise ValueError(f"`scores` must be a pandas Series. Received: {type(scores).__name__}")
    positional = scores.index.equals(pd.RangeIndex(len(scores)))
    ids = make_index(None if positional else scores.index, len(scores))
    fields = storage.identity_fields(Identity(ids, scores.attrs.get("fingerprint", "")))
    fields["given_ids"] = bool(scores.attrs.get("given_ids"))
    header = archives.header("scores", name=str(scores.name or "score"), **fields)
    archives.write(path, [("header", header), ("values", scores.to_numpy("float64"))])


def load_scores(path: PathLike) -> pd.Series:
    """Reads what `save_scores` wrote.

    Args:
        path: The file.

    Example:
        ```python
        policy = kc.policies.Paced(kc.load_scores("aum.npz"))
        ```
    """
    with archives.reading(path) as archive:
        header = archives.read_header(archive, "scores", path)
        scores = pd.Series(
            archive["values"], storage.read_identity(header).ids, name=header["name"]
        )
    scores.attrs = {key: header[key] for key in ("fingerprint", "given_ids") if header.get(key)}
    return scores
