"""`warpline emulate`, against what an H100 did."""

import json
import sys

import pytest

from emulation import (
    PTX_ONLY,
    assert_as_on_h100,
    build_faults,
    emulate,
    h100_scenes,
    needs_emulator,
    nvcc,
)
from harness import FIXTURES, ROOT, Workspace

pytestmark = needs_emulator
ORACLE = ROOT / "tests" / "emulate" / "oracle"

# Runs the kernel `k` of the PTX in its first argument, through the driver API.
LOADER = """
import ctypes, sys
cuda, module, kernel = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
print(cuda.cuInit(0), cuda.cuModuleLoadData(ctypes.byref(module), sys.argv[1].encode()))
if module:
    cuda.cuModuleGetFunction(ctypes.byref(kernel), module, b"k")
    print(cuda.cuLaunchKernel(kernel, 2, 1, 1, 40, 1, 1, 0, None, None, None), flush=True)
    print(cuda.cuCtxSynchronize())
"""


def run_ptx(work, body, **options):
    text = '.version 8.0\n.target sm_90\n.file 1 "app.cu"\n.entry k() {\n.loc 1 7 1\n%s\n}' % body
    return emulate(work, sys.executable, "-c", LOADER, text, **options)


@pytest.fixture(scope="module")
def programs():
    with Workspace() as workspace:
        yield workspace


@pytest.fixture(scope="module")
def cuda_scenes(programs):
    """As nvcc builds by default: with the static runtime, and compressed PTX for an older GPU."""
    return nvcc(programs, "scenes.cu", "-lineinfo")


@pytest.mark.once
@pytest.mark.parametrize("env", [{}, {"WARPLINE_EMULATOR_PORTABLE": "1"}], ids=["best", "portable"])
def test_every_instruction_form_gives_what_an_h100_gave(work, env):
    fixture = FIXTURES / "emulate" / "h100-forms.xz"
    env = {**env, "PYTHONDONTWRITEBYTECODE": "1"}
    emulate(work, sys.executable, ORACLE / "runner.py", fixture, "ours.xz", env=env)
    assert work.run(sys.executable, ORACLE / "compare.py", fixture, "ours.xz", env=env).stdout == ""


@pytest.mark.once
@pytest.mark.parametrize("scene", h100_scenes())
def test_the_runtime_answers_as_on_an_h100(work, cuda_scenes, scene):
    result = emulate(work, cuda_scenes, scene).result
    assert result.stdout == h100_scenes()[scene]
    is_fault = scene in ("wild", "misaligned", "trap", "assertion")
    assert ("of block (0,0,0)" in result.stderr and " at scenes.cu:" in result.stderr) == is_fault


@pytest.mark.once
def test_a_stripped_static_runtime_gets_the_remedy(work, cuda_scenes):
    work.run("strip", "-o", "stripped", cuda_scenes)
    assert "-cudart shared" in emulate(work, "./stripped", "memory", status=1).result.stderr


@pytest.mark.once
def test_what_cannot_be_emulated_is_named(work):
    program = nvcc(work, "refused.cu", "-g", "-arch=compute_90", "-code=sm_90", "-cudart=shared")
    for how, words in {
        "kernel": "no PTX; build it with",
        "call": "does not support cudaIpcGetMemHandle()\n     the host stops at refused.cu:",
    }.items():
        assert words in emulate(work, program, how, status=1).result.stderr
    result = emulate(work, program, "cublas", status=None).result
    if result.returncode == 77:
        pytest.skip("cuBLAS is not installed")
    assert result.returncode == 1 and "a closed library" in result.stderr


@pytest.mark.once
def test_counts_and_findings_are_those_of_an_h100(work):
    names = "uncoalesced", "bank_conflicts", "atomic_contention", "atomic_contention_fixed"
    recording = emulate(work, build_faults(work, *PTX_ONLY), *names)
    for name in names:
        profile = assert_as_on_h100(recording, name)
        assert profile["instruction_set"] == "PTX" and profile["total_ns"] is None
    assert profile["counts"]["gld_inst_32bit"] == 1 << 22

    report = recording.report()
    assert {finding["kind"] for finding in report["findings"]} == set(names[:3])
    assert report["emulated"] and {finding["gain_ns"] for finding in report["findings"]} == {None}
    assert "ld.shared.f32" in recording.read("annotate", "bank_conflicts")
    for page in recording.read("report"), recording.read("kernel", "uncoalesced"):
        assert "PTX" in page and " ns" not in page and " ms" not in page


def test_counts_are_exact_for_each_instruction(work):
    body = (
        ".reg .b32 t; .reg .pred p; mov.u32 t, %tid.x; setp.lt.u32 p, t, 3; @p neg.s32 t, t; ret;"
    )
    recording = run_ptx(work, body)
    assert recording.result.stdout.split() == ["0"] * 4
    listing = json.loads(recording.read("annotate", "--json", "k"))["instructions"]
    counts = listing[2]["counts"]
    assert (listing[2]["mnemonic"], listing[2]["line"]) == ("@p neg.s32", 7)
    assert [counts[key] for key in ("warp_instructions", "thread_instructions")] == [4, 80]
    assert counts["thread_instructions_pred_on"] == 6
    assert recording.query("select name, end_ns from kernels") == [{"name": "k", "end_ns": 0}]
    work.warpline("report", recording.path, "--html", "page.html")
    assert "no times" in work.warpline("whatif", recording.path, "--speedup=a=2", status=1).stderr


def test_a_wild_pointer_gives_cudas_error(work):
    result = run_ptx(work, "st.global.u32 [64], 1;").result
    assert result.stdout.split() == ["0", "0", "0", "700"]
    assert "writes 4 bytes at app.cu:7" in result.stderr


def test_an_unsupported_instruction_stops_with_its_name_and_line(work):
    result = run_ptx(work, "wgmma.fence.sync.aligned;", status=1).result
    assert "`wgmma.fence.sync.aligned`" in result.stderr and "app.cu:7" in result.stderr
    assert result.stdout.split() in ([], ["0", "0"])


def test_text_that_is_no_ptx_gives_the_drivers_error(work):
    assert emulate(work, sys.executable, "-c", LOADER, "hello").result.stdout == "0 218\n"


def test_a_program_without_cuda_keeps_its_output_and_status(work):
    result = emulate(work, "sh", "-c", "echo hello; exit 3", status=3).result
    assert result.stdout == "hello\n" and "no process of the command used CUDA" in result.stderr
    work.warpline("emulate", "./absent", status=127)
    work.warpline("emulate", "--seed", "x", "true", status=2)
