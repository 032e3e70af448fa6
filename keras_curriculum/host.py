"""Users' arrays may be tensors on a GPU, which NumPy cannot read as they are."""

from typing import Any


def on_host(value: Any) -> Any:
    """A PyTorch tensor as NumPy. NumPy can read TensorFlow's and JAX's, so all else stays."""
    if not hasattr(value, "detach"):
        return value
    value = value.detach().cpu()
    return (value.float() if "bfloat16" in str(value.dtype) else value).numpy()
