"""Fixtures for the tests that run the built program. The helpers are in harness.py."""

import signal

import pytest

from harness import BUILD, Recording, Workspace

# A shell starts a background job with these ignored, which the tests' programs would inherit.
for number in signal.SIGINT, signal.SIGQUIT:
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, signal.SIG_DFL)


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


@pytest.fixture
def hostile(work):
    """A small job with every kind of event and only hostile names; see hostile_recording.c."""
    work.run(BUILD / "tests" / "hostile_recording", "hostile.wl")
    return Recording(work, work.path / "hostile.wl")
