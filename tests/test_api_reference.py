"""The generated reference leaves out no public name."""

import re

import keras_curriculum as kc
from tests.helpers import ROOT


def test_every_public_name_has_an_entry():
    page = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert set(re.findall(r"^::: keras_curriculum\.(\w+)$", page, re.MULTILINE)) == set(kc.__all__)
