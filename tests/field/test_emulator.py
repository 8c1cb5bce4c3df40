"""The emulator on slow programs, and on every way to build one."""

import os
import re
from pathlib import Path

import pytest

from emulation import FAULTS, PTX_ONLY, assert_as_on_h100, check, emulate, h100_scenes, nvcc
from emulation import build_faults, needs_emulator
from harness import PROGRAMS, need

pytestmark = needs_emulator


def test_every_planted_fault_has_the_counts_and_findings_of_an_h100(work):
    recording = emulate(work, build_faults(work, "-arch=sm_90"), timeout=3600)
    names = re.findall(r"CASE\((\w+), [^a-z(]*(?:wave|[A-Z])", FAULTS.read_text())
    assert len(names) == 20
    for name in names:
        assert_as_on_h100(recording, name)


@pytest.mark.parametrize(
    "flags",
    [
        ["-G"],
        ["-rdc=true", "-cudart=shared", *PTX_ONLY],
        ["-compress-mode=speed", "--default-stream=per-thread"],
    ],
    ids=" ".join,
)
def test_other_builds_answer_as_on_an_h100(work, flags):
    program = nvcc(work, "scenes.cu", *flags)
    for scene in "memory", "kernels", "textures", "wild":
        assert emulate(work, program, scene).result.stdout == h100_scenes()[scene]


@pytest.fixture
def cuda12():
    if "CUDA12_HOME" not in os.environ:
        pytest.skip("CUDA12_HOME does not name a toolkit, with bin, include, lib64 and nvvm")
    return Path(os.environ["CUDA12_HOME"])


def assert_bugs_are_found(work, program, kinds):
    for name, kind in kinds.items():
        findings = check(work, program, name, status=1)["findings"]
        assert {finding["kind"] for finding in findings} == {kind}, name
        assert check(work, program, name, "fixed")["findings"] == [], name


def assert_checks_work(work, build, is_optimised=True):
    bugs = {
        "loaded_pointer": "out_of_bounds",
        "past_shared": "out_of_bounds",
        "across_warps": "race",
        "unfenced_flag": "race",
        "wrong_lock": "race",
    }
    if is_optimised:
        bugs["absent_lane"] = "warp_mask"
    assert_bugs_are_found(work, build("bugs.cu"), bugs)
    streams = build("streams.cu")
    assert_bugs_are_found(work, streams, {"no_event": "race", "no_edge": "race", "no_wait": "race"})
    assert work.warpline("check", streams, "harmless").stdout.split() == ["2", "8", "7"]
    [finding] = check(work, streams, "refused_launch", status=1)["findings"]
    assert finding["function"] == "refused_launch"


def test_an_unoptimised_build_is_checked_alike(work):
    assert_checks_work(work, lambda source: nvcc(work, source, "-g", "-G", *PTX_ONLY), False)


@pytest.mark.parametrize("runtime", ["static", "shared"])
def test_programs_of_cuda_12_run(work, cuda12, runtime):
    def build(source):
        paths = f"-I{cuda12}/include", f"-L{cuda12}/lib64", f"-Xlinker=-rpath={cuda12}/lib64"
        flags = "-w", "-g", "-lineinfo", "-arch=sm_75", f"-cudart={runtime}", *paths
        output = work.path / Path(source).stem
        work.run(
            cuda12 / "bin/nvcc", *flags, PROGRAMS / "emulate" / source, "-o", output, timeout=900
        )
        return output

    scenes = build("scenes.cu")
    for scene in "memory", "kernels", "textures", "wild":
        assert emulate(work, scenes, scene).result.stdout == h100_scenes()[scene]
    if runtime == "static":
        assert_checks_work(work, build)


def test_programs_of_clang_run(work, cuda12):
    need("clang++")
    # Its headers want cuRAND's, and before version 17 the texture references that CUDA 12 dropped.
    (work.path / "curand_mtgp32_kernel.h").touch()
    flags = ["-w", "-g", "-O2", "-I.", "-D__CLANG_CUDA_TEXTURE_INTRINSICS_H__"]
    flags += [f"--cuda-path={cuda12}", "--cuda-gpu-arch=sm_80", "--cuda-include-ptx=all"]
    libraries = f"-L{cuda12}/lib64", "-lcudart_static", "-ldl", "-lrt", "-pthread"

    def build(source):
        output = work.path / Path(source).stem
        work.run(
            "clang++", *flags, PROGRAMS / "emulate" / source, *libraries, "-o", output, timeout=900
        )
        return output

    assert_checks_work(work, build)


@pytest.mark.parametrize("flags", [[], PTX_ONLY], ids=["default", "sm_90"])
def test_thrust_and_cub_run_and_are_clean(work, flags):
    report = check(work, nvcc(work, "libraries.cu", "-lineinfo", *flags))
    assert report["launches"] > 10 and report["findings"] == []
