"""`debug --emulate`, on PTX that nvcc -G made earlier. tests/gpu compares it with an H100."""

import os
import re

import pytest

from debug_harness import Terminal, batch, eventually, line_of, printed
from emulated_debugging import build_launcher, ptx_text
from emulation import needs_emulator
from harness import Workspace, need

pytestmark = needs_emulator


def line(remark):
    return line_of("kernels.cu", remark)


def at(remark):
    return f"kernels.cu:{line(remark)}"


@pytest.fixture(scope="module")
def work():
    need("gdb")
    with Workspace() as work:
        work.launcher = build_launcher(work)
        yield work


def debug(work, commands, *arguments, **options):
    result = batch(work, commands, *work.launcher, *arguments, flags=["--emulate"], **options)
    print(result.stdout, result.stderr)
    return result


def places(text):
    return [int(number) for number in re.findall(r"^(\d+)\t", text, re.MULTILINE)]


def focuses(text):
    found = re.findall(r"^\[CUDA kernel \d+, block \((\d+).*thread \((\d+)", text, re.MULTILINE)
    return [(int(block), int(thread)) for block, thread in found]


VALUES = {
    "point": "{__b_N6shapes4BaseE = {id = 4}, x = 1, y = 0.100000001, small = 5, negative = -3}",
    "point.id + point.negative": "1",
    "vector": "{x = 1, y = 2, z = 3, w = 2}",
    "half * 2": "3",
    "colour": "BLUE",
    "flags": "(READS | WRITES)",
    "(Colour)(colour - 1) == GREEN": "true",
    "both": "{whole = 1065353216, real = 1}",
    "grid": "{{1, 2}, {3, 2}}",
    "/x grid[1]": "{0x3, 0x2}",
    "/x vector.x": "0x3f800000",
    "zeroes": "{0 <repeats 16 times>}",
    "word": "\"hi\", '\\000' <repeats 17 times>",
    "letter": "97 'a'",
    "tenth": "0.10000000000000001",
    "odd": "{false, true}",
    "alias + shifted.i": "5",
    "spare": "{0, 10, 20, 30}",
    "place[1]": "20",
    "&spare[1]": "(@shared int *) 0x404",
    "*(@shared int *)0x40c": "30",
    "in[i]@3": "{2, 3, 4}",
    "((float4 *)in)[1]": "{x = 4, y = 5, z = 6, w = 7}",
    "weights[2] * counter": "0.699999988",
    "threadIdx.x - 3": "4294967295",
    "sizeof point / sizeof(int)": "4",
    "i < 0 && in[1 << 30]": "false",
    "point.negative = 15 + 2": "-15",
    "$ * 2": "-30",
    "counter += 1000": "1007",
}


def test_values_of_every_kind(work):
    commands = [f"break {at('all are set')}", "run", "cuda thread 2", "next"]
    commands += [f"print {expression}" for expression in VALUES]
    commands += ["x/3dw grid", "x/s text", r'printf "%5.2f|%s|%d\n", tenth, word, i', "whatis grid"]
    commands += ["info locals", "print in[256]", "print lost", "step", "output x + y", "continue"]
    result = debug(work, commands, "kinds", 1, 4)
    out = result.stdout
    assert printed(out) == list(VALUES.values())
    for text in ":\t1\t2\t3\n", ':\t"a\\tb"\n', " 0.10|hi|2\n", "type = @local int [2][2]\n":
        assert text in out
    assert "\nhalf = 1.5\n" in out and "Point<float>::sum (this=" in out and "1.10000002" in out
    assert "Cannot access memory" in result.stderr and 'No symbol "lost"' in result.stderr
    # 1.1 + 3 + 1.5 + 6 + 3 + 3 + 97 + 105 + 97 + 0.1 + 1 + 4 + 1 + 3, and the changed counter
    assert "status 0, out[3] = 1332.7\n" in out


def test_steps_pass_barriers_inlined_calls_and_recursion(work):
    commands = ["tbreak smooth", "run", "cuda block 2 thread 37", "next 4", "print tile[1]@2"]
    commands += [f"until {line('calls inline')}", "step", "backtrace", "finish", "next", "step"]
    commands += [f"advance {line('deepest')}", "backtrace", "up 2", "print n", "finish", "next"]
    commands += ["print product", "stepi", "print i", "cuda warp 0 lane 1", "print i", "next 20"]
    out = debug(work, commands, "smooth").stdout
    remarks = "begins", "begins", "fills", None, "waits", "after the barrier", "calls inline"
    remarks += "inlined", "calls inline", "calls", None, "deepest", None, "calls", "stores"
    assert all(
        line(remark) == place for remark, place in zip(remarks, places(out), strict=False) if remark
    )
    assert printed(out) == ["{128, 129}", "3", "6", "165", "129"]
    assert re.search(r"#0  twice \(value=140.100006\).*\n#1  smooth<<<\(4,1,1\),\(64,1,1\)>>>", out)
    assert re.findall(r"#\d .*factorial \(n=(\d)\)", out)[:3] == ["1", "2", "3"]
    assert "Value returned is 6\n" in out and "The GPU thread has ended" in out
    assert focuses(out) == [(0, 0), (2, 37), (2, 1)]


def test_a_line_that_begins_with_an_inlined_call_is_a_stop(work):
    commands = [f"break {at('second call')} if first == 3", "tbreak nests", "run", "step", "step"]
    commands += ["backtrace", "continue", "print first", "next"]
    out = debug(work, commands, "nests", 1, 4).stdout
    remarks = "first call", "inner", "innermost", "second call", "after the calls"
    assert places(out) == [line(remark) for remark in remarks] and printed(out) == ["3"]
    assert re.findall(r"^#\d  (\w+)", out, re.MULTILINE) == ["lane", "next_lane", "nests"]


def test_conditions_watchpoints_and_the_host_in_one_repeatable_run(work):
    host = line_of("launch_ptx.c", "launches"), line_of("launch_ptx.c", "copies back")
    commands = [f"break launch_ptx.c:{number}" for number in host] + ["tbreak launch"]
    commands += [f"break {at('adds')} if threadIdx.x % 32 == 3 && i > 128 && k == 2", "run"]
    commands += ["watch out[200]", "print in[5]@2", "continue", "continue", "continue", "delete 4"]
    commands += ["watch sum", "continue", "continue", "delete 6", "continue", "print out[3]"]
    commands += ["print counter", "continue"]
    runs = [debug(work, commands, "smooth").stdout for _ in range(2)]
    out = runs[0]
    assert focuses(out) == [(2, 3), (2, 35), (3, 8), (2, 35)]
    changes = re.findall(r"Old value = (.*)\nNew value = (.*)\n", out)
    assert changes == [("0", "345.700012"), ("122", "138.399994")]
    assert printed(out) == ["{5, 6}", "10.8000002", "7"] and "exited normally" in out
    assert len({re.sub("0x[0-9a-f]+", "", run) for run in runs}) == 1


def test_a_called_function_launches_a_kernel(work):
    commands = [f"break launch_ptx.c:{line_of('launch_ptx.c', 'launches')}", "run", "step"]
    call = "print launch(kernel, blocks, threads, arguments)"
    commands += [call, f"break {at('adds')} if i == 3", "ignore 2 1", call, "print k", "info break"]
    out = debug(work, commands, "smooth").stdout
    assert printed(out) == ["0", "1"] and re.search(r"2 +Breakpoint +y +2 ", out)


def test_shared_memory_is_watched_and_a_step_lets_others_end_its_wait(work):
    commands = ["tbreak smooth", "run", "cuda block 1", "watch tile[9]", "continue", "delete"]
    commands += [
        "rwatch tile[65]",
        "continue",
        "continue",
        f"run {work.launcher[1]} hands_over 2 1",
    ]
    commands[-1:-1] = [f"tbreak {at('polls')}", f"break {at('hands')}"]
    commands += ["delete", f"advance {line('is handed')}", "print counter"]
    out = debug(work, commands, "smooth").stdout
    assert focuses(out)[2:4] == [(1, 8), (1, 63)] and "New value = 72\n" in out
    assert "It is deleted" in out and places(out)[-1] == line("is handed") and printed(out) == ["8"]


def test_faults_stop_in_their_thread(work):
    def again(kernel):
        return [f"run {work.launcher[1]} {kernel}", "print blockIdx.x * 64 + threadIdx.x"]

    commands = again("overruns") + again("races") + ["continue"] + again("asserts")
    commands += ["set cuda memcheck off", again("races")[0]] + again("strays") + ["continue"]
    out = debug(work, commands).stdout
    names = "out_of_bounds", "race", "CUDA_EXCEPTION_12", "CUDA_EXCEPTION_14"
    assert tuple(re.findall(r"^Fault \((\w+)\)", out, re.MULTILINE)) == names
    assert printed(out) == ["254", "43", "37", "101"]
    assert places(out) == [line(remark) for remark in ("overruns", "races", "asserts", "strays")]
    assert "past the end of 1,020 bytes" in out and "thread (3,0,0) of block (0,0,0) writes" in out
    assert out.count("status 0") == 2 and "status 700" in out


def test_a_build_without_debug_information_has_its_remedy(work):
    bare = re.sub(r"(?m)^\s*\.loc.*|, debug", "", ptx_text().split(".section")[0])
    (work.path / "bare.ptx").write_text(bare)
    commands = [
        "catch launch",
        "run bare.ptx smooth",
        "next",
        "print i",
        "stepi",
        "print $rd1 != 0",
    ]
    result = debug(work, commands)
    assert (result.stdout + result.stderr).count("nvcc -g -G") == 3
    assert printed(result.stdout) == ["true"]


@pytest.mark.once
def test_ctrl_c_stops_in_a_kernel_that_never_ends(work):
    with Terminal(work, "--emulate", "--", *work.launcher, "counts", 1, 32) as terminal:
        terminal.ask(f"tbreak {at('never ends')}\n")
        terminal.ask("run\n")
        terminal.type("continue\n")
        eventually(lambda: os.tcgetpgrp(terminal.fd) != terminal.pid)
        terminal.type("\x03")
        terminal.expect(r"(?s)CUDA kernel 0.*Interrupted.*counts.*\(warpline\) ")
        assert "= 32" in terminal.ask("print blockDim.x\n")
