"""What `./dev dist` and `./dev deb` make, on the systems that they are for. These need root."""

import os
import re
import shutil
from pathlib import Path

import pytest
from harness import DENY_PERF, PROGRAMS, ROOT, Recording, Workspace, commands, need

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="making a root needs root")
HOUR = 3600


class OldSystem:
    """A root that holds only glibc 2.28, as RHEL 8 has it, and the tarball."""

    def __init__(self, work):
        self.work = work
        script = 'ROOT=$0; source "$0/scripts/common.sh"; source "$0/scripts/portable.sh"'
        found = work.run(
            "bash", "-c", f"{script}; portable_prefix", ROOT, status=None, timeout=HOUR
        )
        if found.returncode:
            pytest.skip("there is no conda tool to fetch glibc 2.28 with")
        (self.sysroot,) = Path(found.stdout.strip()).glob("*/sysroot")
        tarball = work.run(ROOT / "dev", "dist", timeout=HOUR).stdout.splitlines()[-1]
        shutil.copytree(self.sysroot / "lib64", work.path / "lib64", symlinks=True)
        shutil.copytree(
            self.sysroot / "usr/lib64/locale/C.utf8", work.path / "usr/lib/locale/C.utf8"
        )
        for folder in "opt", "proc", "sys", "dev", "tmp", "var", "var/tmp":
            (work.path / folder).mkdir()
        work.run("tar", "-xf", tarball, "-C", "opt", "--strip-components=1")

    def build(self, source, *flags):
        old = f"--sysroot={self.sysroot}", f"-B{self.sysroot}/usr/lib64"
        return "/" + self.work.build(source, *old, f"-L{self.sysroot}/usr/lib64", *flags).name

    def run(self, *command, prefix=(), **options):
        mounts = 'for name in dev proc sys; do mount --rbind /$name $name; done; exec "$@"'
        start = "unshare", "--mount", "sh", "-ec", mounts, "-", *prefix, "chroot", "."
        return self.work.run(*start, *command, **options)

    def warpline(self, *arguments, **options):
        return self.run("/opt/bin/warpline", *arguments, **options)

    def record(self, *command, sampler="perf"):
        prefix = [DENY_PERF] if sampler == "agent" else []
        result = self.warpline("record", "-o", "run.wl", *command, prefix=prefix)
        return Recording(self, "run.wl", result)


@pytest.fixture(scope="module")
def old():
    need("unshare", "chroot")
    with Workspace() as work:
        yield OldSystem(work)


def test_every_part_of_the_tarball_links_with_glibc_2_28(old):
    assert "release version 2.28" in old.run("/lib64/libc.so.6").stdout
    # As `ldd -r` does. The variables must reach only the old loader.
    setter = old.build(PROGRAMS / "list_links.c")
    parts = old.work.path / "opt/bin/warpline", *old.work.path.glob("opt/lib/**/*.so*")
    for part in parts:
        result = old.run(setter, "/lib64/ld-2.28.so", "/" / part.relative_to(old.work.path))
        assert "libc.so.6" in result.stdout
        assert not re.search("not found|undefined symbol", result.stdout + result.stderr), part
    assert not list(old.work.path.glob("opt/lib/libtinfo*")), "it would miss the host's terminals"
    for command in commands():
        assert "Usage:" in old.warpline(command, "--help").stdout


@pytest.mark.parametrize("sampler", ["perf", "agent"])
def test_it_profiles_under_glibc_2_28(old, sampler):
    recording = old.record(old.build(ROOT / "examples/sieve.c"), 300, sampler=sampler)
    assert recording.share("_start", "main", "cross_out") > 0.8
    assert "████" in recording.read("report") and "div" in recording.read("annotate", "cross_out")
    assert recording.report()["cpu"]["sampler"] == "agent" or sampler == "perf"


def test_it_exports_and_imports_under_glibc_2_28(old):
    recording = old.record(old.build(ROOT / "examples/sieve.c"), 100)
    for name in "pprof", "otf2":
        recording.read("export", "--format", name, "-o", f"run.{name}")
        assert old.warpline("report", f"run.{name}").stdout
    assert "cross_out" in old.warpline("report", "run.pprof").stdout


def test_waits_have_their_causes_under_glibc_2_28(old):
    recording = old.record("--heap", old.build(PROGRAMS / "waits/known.c", "-lrt"))
    causes = {row["cause"] for row in recording.query("SELECT DISTINCT cause FROM waits")}
    assert {"lock", "condition", "semaphore", "barrier", "sleep"} <= causes


def test_the_debian_package_satisfies_lintian(work):
    need("lintian")
    package = work.run(ROOT / "dev", "deb", timeout=HOUR).stdout.splitlines()[-1]
    assert work.run("lintian", "--fail-on", "error,warning", package, timeout=HOUR).stdout == ""


def test_a_new_user_s_first_commands_on_a_clean_debian(work):
    need("debootstrap")
    for step in "demo", "package", "test":
        work.run(ROOT / "tests/field/clean_root.sh", work.path, step, timeout=HOUR)
