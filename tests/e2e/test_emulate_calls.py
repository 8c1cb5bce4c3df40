"""Captures in the emulator, and calls that it must refuse."""

import pytest

from emulation import PTX_ONLY, check, emulate, needs_emulator, nvcc
from harness import BUILD, PROGRAMS, Workspace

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


def test_the_driver_links_and_runs_a_graph_or_names_what_it_lacks(work):
    library = BUILD / "lib" / "warpline" / "emulate" / "libwarpline-emulator-portable.so"
    program = nvcc(work, "cuda_driver.c", "-g", "-cudart=none", "-nodlink", "-Xlinker", library)
    assert work.warpline("check", program).stdout == "5 6 7 42\n"
    [finding] = check(work, program, "reserve", status=1)["findings"]
    assert "does not support cuMemAddressReserve()" in finding["detail"]
    source = (PROGRAMS / "emulate" / "cuda_driver.c").read_text().splitlines()
    assert "is refused" in source[finding["line"] - 1]


def test_products_are_fused_as_the_assembler_fuses_them(work, calls):
    """x is 1 + 2^-12, whose square loses 2^-24 when it is rounded."""
    lost = [
        float.fromhex(word) / 2**-24
        for word in emulate(work, calls, "fuse").result.stdout.split()
    ]
    assert lost == [1, -1, 1, 0, -1, 0, 2**12]


def test_a_loop_of_swaps_races_only_with_a_plain_store(work, calls):
    assert check(work, calls, "swap")["findings"] == []
    assert {f["kind"] for f in check(work, calls, "swap_and_store", status=1)["findings"]} == {
        "race"
    }
