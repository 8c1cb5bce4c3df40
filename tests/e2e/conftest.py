"""Fixtures for the tests that run the built program. The helpers are in harness.py."""

import pytest

from harness import Workspace


@pytest.fixture
def work():
    """An empty folder that any user may write to, with the program at hand."""
    with Workspace() as workspace:
        yield workspace


@pytest.fixture(scope="session")
def scenes():
    """The program of known profiles, built without frame pointers."""
    with Workspace() as workspace:
        yield workspace.build("cpu/scenes.c", "-fomit-frame-pointer", "-fno-ipa-icf", "-ldl")


@pytest.fixture(params=["perf", "agent"])
def sampler(request):
    """Runs a test with perf_event, and again with perf_event denied by a seccomp filter."""
    if request.param == "perf":
        Workspace.need_perf_event()
    return request.param
