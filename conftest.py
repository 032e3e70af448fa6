"""Runs every Python block of the Markdown pages, and makes random tests repeatable."""

import os

import pytest
from hypothesis import settings
from sybil import Sybil
from sybil.parsers.markdown import PythonCodeBlockParser

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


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
