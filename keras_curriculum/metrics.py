"""Which way a logged metric improves."""

from keras_curriculum.errors import check_choice

_HIGHER = ("acc", "auc", "precision", "recall", "f1", "fbeta", "iou", "r2", "cosine", "correlation")
_LOWER = ("error", "mse", "mae", "mape", "msle", "entropy", "hinge", "diverg", "perplexity")


def higher_is_better(metric: str, mode: str | None) -> bool:
    """`mode` is "max", "min", or "auto" to go by the metric's name, as in Keras's callbacks."""
    if check_choice("mode", mode or "auto", ("auto", "max", "min")) != "auto":
        return mode == "max"
    for words, answer in ((("loss",), False), (_HIGHER, True), (_LOWER, False)):
        if any(word in metric.lower() for word in words):
            return answer
    raise ValueError(
        f"Cannot tell whether a higher {metric!r} is better. Pass `mode='max'` or `mode='min'`."
    )
