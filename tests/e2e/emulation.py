"""Helpers for the tests of `emulate` and `check`."""

import gzip
import json
import re

import pytest

from harness import BUILD, FIXTURES, PROGRAMS, ROOT, Recording, need

FAULTS = ROOT / "tests" / "gpu" / "programs" / "faults.cu"
PTX_ONLY = "-arch=compute_90", "-code=compute_90"  # spares the assembler's time

needs_emulator = pytest.mark.skipif(
    not (BUILD / "lib" / "warpline" / "emulate").is_dir(),
    reason="the emulator was not built, for lack of CUDA's headers",
)


def nvcc(work, source, *flags, name=None):
    need("nvcc")
    source = PROGRAMS / "emulate" / source
    output = work.path / (name or source.stem)
    shared = source.is_relative_to(ROOT) and not any("/" in str(flag) for flag in flags)
    return work.compile(["nvcc", "-w", source, *flags], output, shared)


def build_faults(work, *flags):
    """faults.cu, with one launch of each kernel in place of five."""
    source = work.path / FAULTS.name
    source.write_text(FAULTS.read_text().replace("LAUNCHES = 5", "LAUNCHES = 1"))
    return nvcc(work, source, "-O2", "-lineinfo", *flags)


def emulate(work, *command, **options):
    work.recordings += 1
    path = work.path / f"{work.recordings}.wl"
    return Recording(work, path, work.warpline("emulate", "-o", path, "--", *command, **options))


def check(work, *arguments, **options):
    return json.loads(work.warpline("check", "--json", *arguments, **options).stdout)


def h100_scenes():
    """What each scene of scenes.cu printed there."""
    parts = re.split("(?m)^== ", (FIXTURES / "emulate" / "h100-scenes.txt").read_text())[1:]
    return dict(part.split("\n", 1) for part in parts)


def assert_as_on_h100(recording, name):
    """A kernel of faults.cu has Nsight Compute's counts, and the findings that an H100 gave."""
    folder = FIXTURES / "gpu" / "ncu"
    costs = json.loads(gzip.decompress((folder / "faults.json.gz").read_bytes()))[name]["costs"]
    ours, real = (
        json.loads(source.read("kernel", "--json", name))
        for source in (recording, Recording(recording.workspace, folder / "faults.wl"))
    )
    for count in "global_sectors", "shared_wavefronts":
        for key in count, count + "_ideal":
            assert ours["counts"][key] == ours["launches"] * sum(costs[key]), (name, key)
    # Only the assembler spills registers.
    wanted = [(f["kind"], f["line"]) for f in real["findings"] if f["kind"] != "spills"]
    assert [(f["kind"], f["line"]) for f in ours["findings"]] == wanted, name
    return ours
