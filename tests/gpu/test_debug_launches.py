"""The unattended report of a program whose kernel hangs or faults. It needs a GPU."""

import json
import sys
from pathlib import Path

import pytest

sys.path[:0] = [str(Path(__file__).resolve().parents[1] / name) for name in ("e2e", "gpu")]

from debug_harness import line_of
from harness import PROGRAMS, Workspace, need
from test_gpu import has_gpu

needs_gpu = pytest.mark.skipif(not has_gpu(), reason="this machine has no NVIDIA GPU")
pytestmark = [needs_gpu, pytest.mark.alone, pytest.mark.once]


@pytest.fixture(scope="module")
def work():
    need("nvcc", "cuda-gdb")
    with Workspace() as work:
        work.run("nvcc", "-arch=native", "-g", "-G", PROGRAMS / "debug" / "stuck.cu")
        yield work


def kernels(found):
    return [
        (row["name"], row["is_running"], row["launches"], row["stack"][0]["line"])
        for row in found["kernels"]
    ]


def test_a_kernel_that_hangs_and_those_behind_it(work):
    words = "debug", "--json", "--timeout", "8", "./a.out", "hang"
    assert kernels(json.loads(work.warpline(*words, status=124).stdout)) == [
        ("spin", True, 1, line_of("stuck.cu", "launches")),
        ("scale<2>", False, 3, line_of("stuck.cu", "queues")),
    ]


def test_a_kernel_that_faults(work):
    found = json.loads(work.warpline("debug", "--json", "./a.out", "fault", status=1).stdout)
    assert found["incidents"][0]["frame"]["line"] == line_of("stuck.cu", "scales")
    assert kernels(found)[0] == ("scale<2>", True, 1, line_of("stuck.cu", "queues"))
