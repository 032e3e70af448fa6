"""Runs every Python block of the Markdown pages, and makes random tests repeatable."""

import os
from importlib.util import find_spec

import pytest
from hypothesis import settings
from sybil import Sybil
from sybil.parsers.markdown import PythonCodeBlockParser

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """On a machine with only JAX or PyTorch, the features that need TensorFlow are skipped."""
    try:
        return (yield)
    except ImportError as error:
        if find_spec("tensorflow") or "tensorflow" not in str(error):
            raise
        pytest.skip("needs TensorFlow")


@pytest.fixture(autouse=True)
def seed_everything():
    import keras

    keras.utils.set_random_seed(0)


@pytest.fixture(scope="module")
def in_scratch_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("page"))
        yield


pytest_collect_file = Sybil(
    [PythonCodeBlockParser()], patterns=["*.md"], fixtures=["in_scratch_folder", "seed_everything"]
).pytest()
