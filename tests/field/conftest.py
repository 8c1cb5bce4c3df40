"""Lends the end-to-end tests' helpers to the slow checks."""

import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness import Workspace  # noqa: E402


@pytest.fixture
def work():
    with Workspace() as workspace:
        yield workspace
