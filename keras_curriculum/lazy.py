"""Defers Keras and TensorFlow, so that reading a record starts at once and needs neither."""

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from keras_curriculum.errors import needing_tensorflow

_MODULES = {
    "decisions": "review.decisions",
    "layers": "layers",
    "plots": "plots",
    "sources": "sources",
}
_MEMBERS = {
    "Curriculum": "callbacks.curriculum",
    "GateSummary": "highway.gate_summary",
    "LossRecorder": "callbacks.loss_recorder",
    "apply_decisions": "review.applying",
    "audit": "analysis.audit",
    "batch_effects": "analysis.batch_effects",
    "c_scores": "analysis.holdout",
    "compare": "analysis.compare",
    "duplicates": "analysis.duplicates",
    "embed": "inference.embed",
    "gate_scores": "highway.gate_scores",
    "grand_scores": "analysis.model_scores",
    "holdout_losses": "analysis.holdout",
    "prune_highway": "highway.pruning",
    "teacher_scores": "analysis.model_scores",
}


def load(name: str) -> Any:
    path = _MODULES.get(name) or _MEMBERS.get(name)
    if path is None:
        raise AttributeError(f"module 'keras_curriculum' has no attribute {name!r}")
    with needing_tensorflow(f"`keras_curriculum.{name}`"):
        module = importlib.import_module(f"keras_curriculum.{path}")
    return module if name in _MODULES else getattr(module, name)


class _AfterKerasImport:
    """An import hook that runs once: it registers our layers as soon as Keras is imported."""

    searching = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != "keras" or self.searching:
            return None
        self.searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self.searching = False
        if spec is None:
            return None
        execute = spec.loader.exec_module

        def execute_then_register(module: ModuleType) -> None:
            execute(module)
            if self in sys.meta_path:
                sys.meta_path.remove(self)
            importlib.import_module("keras_curriculum.layers")

        spec.loader.exec_module = execute_then_register
        return spec


def register_layers_with_keras() -> None:
    """Lets `load_model` find Highway layers, whichever package is imported first."""
    if "keras" in sys.modules:
        importlib.import_module("keras_curriculum.layers")
    else:
        sys.meta_path.insert(0, _AfterKerasImport())
