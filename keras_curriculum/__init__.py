"""See what a Keras model learns from each example, and train it on those that matter."""

from typing import TYPE_CHECKING, Any

from keras_curriculum import lazy, policies
from keras_curriculum.data.reading import Reading
from keras_curriculum.dynamics import Dynamics
from keras_curriculum.embeddings.table import Embeddings
from keras_curriculum.errors import CurriculumWarning, RecordingError, StorageError
from keras_curriculum.policies import pacing
from keras_curriculum.record.agreement import agreement, average_scores
from keras_curriculum.record.score_files import load_scores, save_scores

if TYPE_CHECKING:
    from keras_curriculum import layers, plots, sources
    from keras_curriculum.analysis.audit import audit
    from keras_curriculum.analysis.batch_effects import batch_effects
    from keras_curriculum.analysis.compare import compare
    from keras_curriculum.analysis.duplicates import duplicates
    from keras_curriculum.analysis.holdout import c_scores, holdout_losses
    from keras_curriculum.analysis.model_scores import grand_scores, teacher_scores
    from keras_curriculum.callbacks.curriculum import Curriculum
    from keras_curriculum.callbacks.loss_recorder import LossRecorder
    from keras_curriculum.highway.gate_scores import gate_scores
    from keras_curriculum.highway.gate_summary import GateSummary
    from keras_curriculum.highway.pruning import prune_highway
    from keras_curriculum.inference.embed import embed
    from keras_curriculum.review import decisions  # noqa: F401
    from keras_curriculum.review.applying import apply_decisions

__all__ = [
    "Curriculum",
    "CurriculumWarning",
    "Dynamics",
    "Embeddings",
    "GateSummary",
    "LossRecorder",
    "Reading",
    "RecordingError",
    "StorageError",
    "agreement",
    "apply_decisions",
    "audit",
    "average_scores",
    "batch_effects",
    "c_scores",
    "compare",
    "duplicates",
    "embed",
    "gate_scores",
    "grand_scores",
    "holdout_losses",
    "layers",
    "load_scores",
    "pacing",
    "plots",
    "policies",
    "prune_highway",
    "save_scores",
    "sources",
    "teacher_scores",
]


def __getattr__(name: str) -> Any:
    return lazy.load(name)


def __dir__() -> list[str]:
    return __all__


lazy.register_layers_with_keras()
