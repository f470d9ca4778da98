import runpy
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def reference():
    return runpy.run_path(Path(__file__).parents[1] / "docs" / "reference.py")


def test_the_python_reference_is_current(reference):
    assert reference["PAGE"].read_text(encoding="utf-8") == reference["page"](), "Run `python docs/reference.py`."


def test_every_public_name_and_method_is_described(reference):
    blocks = reference["page"]().split("\n\n#")[1:]
    assert not [block for block in blocks if "\n\n" not in block.strip()]
