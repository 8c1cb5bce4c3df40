"""The emulator on slow programs, and on every way to build one."""

import re

import pytest

from emulation import FAULTS, PTX_ONLY, assert_as_on_h100, check, emulate, h100_scenes, nvcc
from emulation import build_faults, needs_emulator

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


@pytest.mark.parametrize("flags", [[], PTX_ONLY], ids=["default", "sm_90"])
def test_thrust_and_cub_run_and_are_clean(work, flags):
    report = check(work, nvcc(work, "libraries.cu", "-lineinfo", *flags))
    assert report["launches"] > 10 and report["findings"] == []
