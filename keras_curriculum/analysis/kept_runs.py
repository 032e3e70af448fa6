"""The finished runs of a comparison, kept in its `save_dir`, and the setting that they are for."""

import dataclasses
import hashlib
import inspect
import json
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd

from keras_curriculum.errors import StorageError
from keras_curriculum.files import PathLike, atomic_write
from keras_curriculum.policies import Policy

Curve = list[dict[str, float]]
_VERSION = 2


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _hash_values(value: pd.Series | pd.Index | np.ndarray) -> str:
    values = pd.Series(value.ravel()) if isinstance(value, np.ndarray) else value
    return hashlib.sha256(pd.util.hash_pandas_object(values).to_numpy().tobytes()).hexdigest()


def _describe(value: Any) -> Any:
    """Enough of a setting, as JSON, to notice that it has changed."""
    if isinstance(value, pd.Series | pd.Index | np.ndarray):
        return _hash_values(value)
    if isinstance(value, Policy):
        return [type(value).__name__, value.get_config()]
    if dataclasses.is_dataclass(value):
        return [type(value).__name__, vars(value)]
    if isinstance(value, keras.callbacks.Callback):
        plain = {k: v for k, v in vars(value).items() if isinstance(v, int | float | str)}
        return [type(value).__name__, plain]
    if inspect.isfunction(value):
        try:
            return [inspect.getsource(value), value.__defaults__]
        except OSError:  # It was typed at a prompt.
            return [value.__qualname__, value.__defaults__]
    return value.item() if isinstance(value, np.generic) else type(value).__name__


def describe_model(model: keras.Model) -> Any:
    """Its layers and how it was compiled, less the names that Keras numbers anew each time."""

    def plain(config: Any) -> Any:
        if isinstance(config, Mapping):
            return {k: plain(v) for k, v in config.items() if k not in ("name", "shared_object_id")}
        return list(map(plain, config)) if isinstance(config, list | tuple) else config

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # About saving lambdas, which is not what we do.
        optimizer = plain(model.optimizer.get_config())
    layers = [type(layer).__name__ for layer in model.layers]
    return [layers, [tuple(weight.shape) for weight in model.weights], optimizer]


def kept_run(
    folder: PathLike | None,
    name: str,
    seed: int,
    setting: Any,
    older_settings: Callable[[Callable[[Any], Any]], Iterator[str]],
    run: Callable[[], Curve],
) -> Curve:
    """The stored result of this run; it is run and stored first if there is none."""
    if folder is None:
        return run()
    digest = _hash(json.dumps(setting, default=_describe))
    path = Path(folder) / f"{_hash(name)[:12]}-seed-{seed}.json"
    if not path.exists():
        content = {"version": _VERSION, "policy": name, "setting": digest, "curve": run()}
        with atomic_write(path) as file:
            file.write(json.dumps(content).encode())
    try:
        stored = json.loads(path.read_bytes())
    except ValueError as error:
        raise StorageError(f"{path} is damaged ({error}). Remove it to run it again.") from error
    if stored["setting"] != digest and stored["setting"] not in map(
        _hash, older_settings(_describe)
    ):
        raise StorageError(
            f"{path} holds a run of {name!r} with another model, data, budget or policy setting. "
            "It was left as it is. Choose another `save_dir`, or another name for the policy."
        )
    return stored["curve"]
