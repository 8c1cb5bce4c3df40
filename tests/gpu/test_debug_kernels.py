"""The debugger in a kernel. A GPU and the emulator must print the same."""

import re
import sys
from pathlib import Path

import pytest

sys.path[:0] = [str(Path(__file__).resolve().parents[1] / name) for name in ("e2e", "gpu")]

from debug_harness import batch, line_of, printed
from harness import PROGRAMS, Workspace, need
from test_gpu import has_gpu

needs_gpu = pytest.mark.skipif(not has_gpu(), reason="this machine has no NVIDIA GPU")
ON_GPU = pytest.param([], id="gpu", marks=[needs_gpu, pytest.mark.alone])
EVERYWHERE = pytest.mark.parametrize("flags", [ON_GPU, pytest.param(["--emulate"], id="emulator")])
pytestmark = pytest.mark.once


def line(remark):
    return line_of("convolve.cu", remark)


@pytest.fixture(scope="module")
def work():
    need("nvcc")
    with Workspace() as work:
        source = PROGRAMS / "debug" / "convolve.cu"
        work.run("nvcc", "-arch=native" if has_gpu() else "-arch=sm_90", "-g", "-G", source)
        yield work


def debug(work, flags, commands, *arguments, **options):
    result = batch(work, commands, "./a.out", *arguments, flags=flags, **options)
    print(result.stdout, result.stderr)
    return result


def places(text):
    return [int(number) for number in re.findall(r"^(\d+)\t", text, re.MULTILINE)]


def focuses(text):
    return re.findall(r"^\[CUDA kernel \d+, block (\S+), thread (\S+)\]", text, re.MULTILINE)


def table(text):
    """The values of the first `across`."""
    rows = re.search(r"^Thread +\+0.*\n((?:\(.*\n)+)", text, re.MULTILINE)[1].splitlines()
    return [value for row in rows for value in row.split()[1:]]


@EVERYWHERE
def test_one_script_prints_the_same_values(work, flags):
    commands = [f"break convolve.cu:{line('after the barrier')}", "run"]
    commands += ["cuda block 1,2 thread 3,4", "next", "delete", f"until {line('sums')}", "next 2"]
    names = "threadIdx x y rows sum scaled window tile[4] weights[4] passes in[0]@4".split()
    commands += [f"print {name}" for name in names] + [
        "x/3f &tile[1][0]",
        "across warp x + 100 * y",
    ]
    out = debug(work, flags, commands + ["cuda", "continue"]).stdout
    assert printed(out) == [
        "{x = 3, y = 4, z = 0}",
        "11",
        "20",
        "{61.9000015, 195.300003, 68.3000031}",
        "325.5",
        "162.75",
        "{width = 32, height = 32, border = CLAMP, scale = {x = 0.5, y = 2}}",
        "{153.75, 154, 154.25, 154.5, 154.75, 155, 155.25, 155.5, 155.75, 156}",
        "0.800000012",
        "7",
        "{0, 0.25, 0.5, 0.75}",
    ]
    assert ":\t129.75\t130\t130.25\n" in out
    assert table(out) == [str(x + 100 * y) for y in range(20, 24) for x in range(8, 16)]
    assert set(focuses(out)[1:]) == {("(1,2,0)", "(3,4,0)")}
    assert places(out)[-1] == line("stores") and "cudaSuccess 8.25\n" in out


@EVERYWHERE
def test_a_step_keeps_its_thread_while_others_hit_breakpoints(work, flags):
    commands = [f"break convolve.cu:{line('calls')}", "run", "cuda block 2,1 thread 5,6"]
    commands += ["step", "print value", "backtrace", "finish", "next", "next", "print column"]
    commands += [f"advance {line('after the barrier')}", "print threadIdx", "cuda"]
    out = debug(work, flags, commands).stdout
    assert printed(out) == ["12", "18", "{x = 5, y = 6, z = 0}"]
    assert re.search(rf"#1 .*convolve.* at .*convolve.cu:{line('calls')}\n", out)
    assert "Value returned is 12\n" in out
    assert set(focuses(out)[1:]) == {("(2,1,0)", "(5,6,0)")}


@EVERYWHERE
def test_conditions_launches_and_lists(work, flags):
    commands = [f"break convolve.cu:{line('before the launch')}", "catch launch"]
    commands += [f"break convolve.cu:{line('stores')} if x == 29 && y == 10", "run", "print mode"]
    commands += ["continue", "info cuda kernels", "info cuda blocks", "info cuda warps", "continue"]
    commands += ["info cuda lanes", "info registers", "across block threadIdx.y", "cuda lane 9"]
    commands += ["cuda block 9,9", "cuda", "thread 1", "cuda", "cuda kernel 0", "delete", "c"]
    result = debug(work, flags, commands)
    out = result.stdout
    assert printed(out)[0].endswith('""') and "Catchpoint 2 (launch), convolve" in out
    assert re.search(r"\* +0 +convolve +\(4,4,1\) +\(8,8,1\)", out) and "of 16 blocks" in out
    assert re.search(r" 1 +0xffffffff +\(0,4,0\) +convolve.cu:\d+", out)
    assert re.search(rf"\* +21 +\(5,2,0\) +convolve.cu:{line('stores')}", out)
    assert table(out)[:32] == [str(y) for y in range(4) for _ in range(8)]
    assert focuses(out)[1:4] == [("(3,1,0)", "(5,2,0)")] + 2 * [("(3,1,0)", "(1,1,0)")]
    assert "The focus is on the host" in out and "exited normally" in out
    assert result.stderr.startswith("cannot move to thread (1,1,0) of block (9,9,0)")


@EVERYWHERE
def test_an_exception_stops_at_its_thread_and_line(work, flags):
    out = debug(work, flags, ["run", "print blockIdx.x * 64 + threadIdx.x"], "fault").stdout
    assert focuses(out) == [("(1,0,0)", "(37,0,0)")] and printed(out) == ["101"]
    assert places(out) == [line("faults")] and "0x10" in out


@pytest.mark.parametrize("flags", [ON_GPU])
def test_what_a_gpu_cannot_do_has_its_remedy(work, flags):
    commands = [f"break convolve.cu:{line('sums')}", "run", "watch out[0]"]
    assert "--emulate has them" in debug(work, flags, commands, status=1).stderr
    work.run("nvcc", "-arch=native", "-g", PROGRAMS / "debug" / "convolve.cu", "-o", "plain")
    assert "nvcc -g -G" in batch(work, ["run"], "./plain").stdout
