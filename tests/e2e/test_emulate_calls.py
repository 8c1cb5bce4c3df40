"""Captures in the emulator, and calls that it must refuse."""

import pytest

from emulation import PTX_ONLY, check, emulate, needs_emulator, nvcc
from harness import PROGRAMS, Workspace

pytestmark = [needs_emulator, pytest.mark.once]
SOURCE = (PROGRAMS / "emulate" / "calls.cu").read_text().splitlines()


@pytest.fixture(scope="module")
def calls():
    with Workspace() as workspace:
        yield nvcc(workspace, "calls.cu", "-g", "--default-stream=per-thread", *PTX_ONLY)


@pytest.mark.parametrize(
    "scene, output",
    [
        ("default", "cudaSuccess 5"),
        ("per_thread", "cudaSuccess 5"),
        ("apart", "cudaSuccess cudaSuccess 6"),
        ("legacy", "cudaErrorStreamCaptureImplicit cudaErrorStreamCaptureInvalidated 0"),
        ("wait", "cudaErrorStreamCaptureUnsupported cudaErrorStreamCaptureInvalidated 0"),
    ],
)
def test_a_capture_takes_its_streams_work_and_allows_no_wait(work, calls, scene, output):
    assert emulate(work, calls, scene).result.stdout.split() == output.split()


def test_an_update_with_other_dependencies_is_refused(work, calls):
    answers = emulate(work, calls, "update").result.stdout.split()
    assert answers == ["cudaSuccess", "cudaErrorGraphExecUpdateFailure"]


@pytest.mark.parametrize("scene", ["launch", "copy"])
def test_work_that_was_refused_does_not_pass_the_check(work, calls, scene):
    [finding] = check(work, calls, scene, status=1)["findings"]
    assert finding["kind"] == "failed_call"
    assert f"fails: {scene}" in SOURCE[finding["threads"][0]["line"] - 1]


def test_a_loop_of_swaps_races_only_with_a_plain_store(work, calls):
    assert check(work, calls, "swap")["findings"] == []
    assert {f["kind"] for f in check(work, calls, "swap_and_store", status=1)["findings"]} == {
        "race"
    }
