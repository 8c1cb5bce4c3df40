"""The AArch64 build records and reads AArch64 programs, in QEMU. `./dev cross` runs this."""

import json
import os
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness import Recording, Workspace  # noqa: E402

FOLDER = Path(os.environ.get("WARPLINE_AARCH64_BUILD", ""))
ROOT = os.environ.get("WARPLINE_AARCH64_ROOT")
pytestmark = pytest.mark.skipif(not ROOT, reason="./dev cross runs this")


class Emulated(Workspace):
    def warpline(self, *arguments, env=None, **options):
        shim = f"LD_PRELOAD={FOLDER}/tests/libthrough_qemu.so"
        env = {"QEMU_LD_PREFIX": ROOT, "QEMU_CPU": "max,pauth-impdef=on", **(env or {})}
        command = ["qemu-aarch64", "-E", shim, FOLDER / "bin" / "warpline"]
        return self.run(*command, *arguments, env=env, **options)

    def run_program(self, source, flags, *arguments, status=0, **env):
        program = self.build(source, *flags, compiler="aarch64-linux-gnu-gcc")
        self.warpline("record", "-o", "run.wl", program, *arguments, status=status, env=env)
        return Recording(self, self.path / "run.wl")


@pytest.mark.parametrize(
    "flags, signs, returns",
    [
        (["-mbranch-protection=standard", "-fomit-frame-pointer"], "paciasp", "ret"),
        (["-mbranch-protection=pac-ret+leaf+b-key", "-march=armv8.3-a"], "pacibsp", "retab"),
    ],
)
def test_signed_stacks_are_whole_at_every_instruction(flags, signs, returns):
    with Emulated() as work:
        recording = work.run_program("simulate/signed.c", [*flags, "-fno-builtin"], status=7)
        stacks = [stack for stack in recording.stacks() if stack[-1] != "[kernel]"]
        chain = ("outer", "middle", "middle", "middle", "inner")
        leaves = {"inner": (), "labs@plt": ("labs@plt",), "labs": ("labs",)}
        for leaf, tail in leaves.items():
            found = [stack for stack in stacks if stack[-1] == leaf]
            assert found and all(stack[-len(chain + tail) :] == chain + tail for stack in found)
        roots = {stack[0] for stack in stacks if "outer" in stack}
        assert len(roots) == 2 and "_start" in roots, "one for each thread"
        assert not any(root.startswith("[stack cut") for root in roots)
        listing = json.loads(recording.read("annotate", "--json", "middle"))
        assert {signs, returns} <= {row["mnemonic"] for row in listing["instructions"]}
        assert all(row["file"].endswith("signed.c") for row in listing["lines"])


@pytest.mark.parametrize(
    "loop, flags, kinds, arithmetic",
    [
        ("dot", [], ["scalar_loop"], "scalar_float"),
        ("dot", ["-O3", "-ffast-math"], [], "vector_128"),
        ("smooth", [], [], "scalar_float"),
    ],
)
def test_instructions_have_classes_and_loops_have_findings(loop, flags, kinds, arithmetic):
    with Emulated() as work:
        # A finding needs 50 samples, and a gain of 5% of the wall time. A busy machine gives fewer
        # samples, and stretches the wall time.
        for cpu_ms in 600, 2400:
            recording = work.run_program("simulate/loops.c", ["-fno-ipa-cp", *flags], cpu_ms, loop)
            report = recording.report()
            if report["cpu"]["samples"] >= 50:
                break
        if report["cpu"]["cpu_ns"] < 0.15 * report["wall_ns"]:
            pytest.skip("the machine is so busy that the loop is too small for a finding")
        assert [row["kind"] for row in report["findings"] if row["function"] == loop] == kinds
        assert report["instruction_mix"]["functions"][0]["shares"][arithmetic] > 0
        listing = json.loads(recording.read("annotate", "--json", loop))
        classes = {row["class"] for row in listing["instructions"]}
        assert {"memory", "branch", "scalar_integer", arithmetic} <= classes
        assert ("vector_128" in classes) == (arithmetic == "vector_128")


def test_stacks_pass_through_the_lazy_resolver():
    with Emulated() as work:
        flags = ["-fno-builtin", "-fomit-frame-pointer", "-Wl,-z,lazy"]
        recording = work.run_program("simulate/signed.c", flags, status=7, LD_BIND_NOT="1")
        binding = [s for s in recording.stacks() if "inner" in s[:-1] and "labs" not in s[-1]]
        assert binding and all("outer" in stack and "cut" not in stack[0] for stack in binding)
