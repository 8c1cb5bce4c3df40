"""./dev on machines that it has not met: the package manager and the build tools are stand-ins."""

import shutil

import pytest

from harness import ROOT

pytestmark = pytest.mark.once

REAL_TOOLS = "bash env readlink dirname realpath nproc grep sed tr awk sort comm cat mkdir".split()


class Machine:
    """A checkout with a space in its path, and a PATH that holds only what a test puts there."""

    def __init__(self, work):
        self.work, self.bin, self.log = work, work.path / "bin", work.path / "log"
        self.checkout = work.path / "my checkout"
        shutil.copytree(ROOT / "scripts", self.checkout / "scripts")
        shutil.copy(ROOT / "dev", self.checkout)
        self.bin.mkdir()
        for tool in REAL_TOOLS:
            (self.bin / tool).symlink_to(shutil.which(tool))
        self.stand_in("cmake", 'mkdir -p "$4"')
        for tool in ("ninja", "pkg-config", "apt-get", "dpkg-query"):
            self.stand_in(tool)
        self.stand_in("id", "echo 0")

    def stand_in(self, name, body=""):
        path = self.bin / name
        path.write_text(f'#!/bin/sh\necho "{name} $*" >>"{self.log}"\n{body}\n')
        path.chmod(0o755)

    def has_installed(self, packages):
        self.stand_in("dpkg-query", "\n".join(f"echo 'installed {name}, '" for name in packages))

    def run(self, *command, status=0):
        self.log.write_text("")
        env = {"PATH": str(self.bin), "WARPLINE_BUILD": "", "ROOT": str(self.checkout)}
        env |= {name: str(self.work.path / name) for name in ("CUDA_HOME", "XDG_CACHE_HOME")}
        return self.work.run(*command, status=status, env=env)

    def dev(self, *arguments, status=0):
        return self.run(self.checkout / "dev", *arguments, status=status)

    def calls(self, tool):
        return [line for line in self.log.read_text().splitlines() if line.startswith(f"{tool} ")]

    def wanted(self, release, *groups):
        script = 'source "$ROOT/scripts/packages.sh"; wanted_packages "$@"'
        return self.run("bash", "-c", script, "-", release, *groups).stdout.split()


@pytest.fixture
def machine(work):
    return Machine(work)


@pytest.mark.parametrize("arguments", [[], ["bogus"], ["demo", "x"], ["lint", "no such file"]])
def test_a_usage_error_exits_with_2_and_installs_nothing(machine, arguments):
    result = machine.dev(*arguments, status=2)
    assert "./dev" in result.stderr and result.stdout == ""
    assert machine.calls("apt-get") == []


def test_only_what_is_missing_is_installed(machine):
    machine.has_installed(set(machine.wanted("", "build")) - {"libdw-dev"})
    machine.dev("build")
    update, install = machine.calls("apt-get")
    assert update.endswith(" update") and install.endswith(" --no-install-recommends libdw-dev")
    assert machine.calls("ninja")[0].startswith(f"ninja -C {machine.checkout}/build ")


def test_apt_is_left_alone_when_all_is_there(machine):
    machine.has_installed(machine.wanted("", "build"))
    machine.dev("build")
    assert machine.calls("apt-get") == [] and machine.calls("ninja")


def test_an_ordinary_user_installs_through_sudo(machine):
    machine.stand_in("id", "echo 1000")
    assert "as root, run: apt-get install gcc " in machine.dev("build", status=1).stderr
    machine.stand_in("sudo")
    machine.dev("build")
    assert " install " in machine.calls("sudo")[1] and machine.calls("apt-get") == []


def test_another_distribution_gets_a_list(machine):
    (machine.bin / "apt-get").unlink()
    assert " libdw-dev " in machine.dev("build").stderr


@pytest.mark.parametrize(
    "release, perf, runtime",
    [
        ("bookworm", "linux-perf", "libclang-rt-dev"),
        ("ubuntu noble", "linux-tools-generic", "libclang-rt-dev"),
        ("ubuntu jammy", "linux-tools-generic", "libclang-common-14-dev"),
    ],
)
def test_packages_go_by_the_release_s_names(machine, release, perf, runtime):
    wanted = machine.wanted(release, "test", "sanitize")
    assert [name for name in wanted if name.startswith(("libclang", "linux"))] == [runtime, perf]


def test_cuda_headers_come_from_the_toolkit_then_from_conda(machine):
    def make_headers(prefix):
        headers = " ".join(
            f">{prefix}/include/{h}.h" for h in ("cuda", "cupti", "nvtx3/nvToolsExt")
        )
        return f"mkdir -p {prefix}/include/nvtx3; : {headers}"

    assert "CUDA tracing is left out: there are no CUPTI" in machine.dev("build").stderr

    machine.stand_in("micromamba", make_headers('"$5"'))
    assert "left out" in machine.dev("build", "--no-cuda").stderr
    assert "-DWARPLINE_CUDA=OFF" in machine.calls("cmake")[0] and not machine.calls("micromamba")
    assert "left out" not in machine.dev("build").stderr
    assert f"_INCLUDE={machine.work.path}/XDG_CACHE_HOME/" in machine.calls("cmake")[0]

    machine.run("bash", "-c", make_headers('"$CUDA_HOME"'))
    machine.dev("build")
    assert f"_INCLUDE={machine.work.path}/CUDA_HOME/include" in machine.calls("cmake")[0]


def test_background_commands_report_their_status_and_stand_still_when_asked(work):
    script = """source "$0"
    spare_start "echo one; chrt -p \\$\\$; exit 3" "until [ -e go ]; do sleep 0.05; done; echo two"
    spare_finish "${SPARE_COMMANDS[0]}" || echo "status $?"
    stopped() { until grep -q '^State:.T' "/proc/$WARPLINE_SPARE_GROUP/status"; do :; done; }
    without_spare stopped && touch go
    spare_finish "${SPARE_COMMANDS[1]}"
    spare_finish "never started" || echo "status $?"
    """
    output = work.run("bash", "-euc", script, ROOT / "scripts" / "spare.sh").stdout
    assert output.startswith("one\n") and "SCHED_IDLE" in output
    assert output.endswith("status 3\ntwo\nstatus 1\n")
