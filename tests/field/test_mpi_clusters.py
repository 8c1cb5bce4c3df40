"""Jobs across two network namespaces, and under a Slurm of the test's own. Both need root."""

import os
import shlex

import pytest
from harness import WARPLINE, Recording, need
from mpi_harness import (
    ENVIRONMENT,
    MPICH,
    OPEN_MPI,
    assert_causal,
    assert_true_times,
    facts,
    other_host,
)

# Runs as host "near", in a network of its own, with host "far" at the other end of a cable.
TWO_HOSTS = """
set -e
hostname near
mount -t sysfs sysfs /sys
ip link set lo up
unshare --net --mount sh -c 'mount -t sysfs sysfs /sys; exec sleep 100' >/dev/null 2>&1 &
FAR=$!
trap 'kill $FAR' EXIT
while [ "$(cat /proc/$FAR/comm)" != sleep ]; do sleep 0.01; done
ip link add cable type veth peer name cable netns $FAR
ip address add 192.0.2.1/24 dev cable
ip link set cable up
nsenter -t $FAR -n sh -c 'ip link set lo up
    ip address add 192.0.2.2/24 dev cable; ip link set cable up'
until grep -q up /sys/class/net/cable/operstate &&
    nsenter -t $FAR -n -m grep -q up /sys/class/net/cable/operstate; do sleep 0.05; done
export FAR
"$@"
"""

# Stands in for ssh, and so passes on no environment.
REMOTE_SHELL = """#!/bin/sh
while [ "${{1#-}}" != "$1" ]; do shift; done
shift
exec nsenter -t "$FAR" -n -m -w env -i PATH="$PATH" HOME="$HOME" {other_host} sh -c "$*"
"""


def need_root():
    if os.geteuid() != 0:
        pytest.skip("making hosts needs root")


def two_hosts_options(work, mpi):
    """Makes the launcher put a rank on each of TWO_HOSTS."""
    need_root()
    need("ip", "nsenter")
    shell = work.path / "remote"
    shell.write_text(REMOTE_SHELL.format(other_host=shlex.join(other_host(work, "far"))))
    shell.chmod(0o755)
    if mpi == OPEN_MPI:
        options = ["--mca", "plm_rsh_agent", shell, "--host", "192.0.2.1,192.0.2.2"]
        options += ["--mca", "btl", "self,tcp", "--bind-to", "none"]
    else:
        options = ["-launcher", "rsh", "-launcher-exec", shell, "-hosts", "192.0.2.1,192.0.2.2"]
        options += ["-localhost", "192.0.2.1", "-genv", "UCX_TLS", "tcp,self"]
        options += ["-genv", "UCX_NET_DEVICES", "cable"]
    return options


@pytest.mark.parametrize("mpi", [OPEN_MPI, MPICH], ids=str)
@pytest.mark.parametrize("way", ["around", "inside"])
def test_two_networks_with_different_clocks(work, mpi, way):
    options = two_hosts_options(work, mpi)
    launcher = [mpi.launcher, *options, "-n", 2]
    record = [WARPLINE, "record", "-o", "job.wl", "--sampler=agent"]
    job = [*record, *launcher] if way == "around" else [*launcher, *record]
    job += [mpi.build(work, "mpi_job.c"), "clocks", 200]
    result = work.run(
        "unshare", "--net", "--mount", "--uts", "sh", "-c", TWO_HOSTS, "-", *job, env=ENVIRONMENT
    )

    recording = Recording(work, work.path / "job.wl", result)
    assert recording.path.is_file() and recording.report()["complete"]
    rows = recording.query("SELECT DISTINCT rank, host, name FROM processes ORDER BY 1")
    assert [tuple(row.values()) for row in rows] == [(0, "near", "mpi_job"), (1, "far", "mpi_job")]
    assert assert_causal(recording) == 800
    assert_true_times(recording)
    assert recording.value("SELECT sum(rows) FROM chunks WHERE table_name = 'clock_syncs'") > 3


SLURM_CONF = """
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
AuthType=auth/munge
CredType=cred/munge
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd-%n.log
TmpFS={folder}/tmp-%n
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
KillWait=5
SlurmdParameters=config_overrides
NodeName=one NodeHostname=localhost NodeAddr=127.0.0.1 Port=17001 CPUs=2
NodeName=two NodeHostname=localhost NodeAddr=127.0.0.1 Port=17002 CPUs=2
PartitionName=all Nodes=one,two Default=YES State=UP
"""

# The cluster has its own network and processes, which all end with this script.
CLUSTER = """
set -e
trap 'tail slurmd-one*.log >&2' ERR
hostname localhost
ip link set lo up
ip link add cable0 type veth peer name cable1
ip address add 192.0.2.1/24 dev cable0
mkdir state spool-one spool-two tmp-one tmp-two
head -c 1024 /dev/urandom >munge.key
chmod 600 munge.key
munged --force --key-file=$PWD/munge.key --socket=$PWD/munge.socket --pid-file=$PWD/munge.pid \\
    --log-file=$PWD/munge.log --seed-file=$PWD/munge.seed
slurmctld
for node in one two; do unshare --uts sh -c "hostname $node; slurmd -N $node"; done
for attempt in $(seq 100); do
    [ "$(sinfo -h -t idle -o %D)" = 2 ] && break
    sleep 0.2
done
"""


def under_slurm(work, script):
    need_root()
    need("slurmctld", "slurmd", "srun", "munged", "ip")
    (work.path / "slurm.conf").write_text(SLURM_CONF.format(folder=work.path))
    apart = "unshare", "--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"
    env = {**ENVIRONMENT, "SLURM_CONF": str(work.path / "slurm.conf"), "WARPLINE": str(WARPLINE)}
    return work.run(*apart, "bash", "-c", CLUSTER + script, env=env)


def test_under_slurm(work):
    program = OPEN_MPI.build(work, "mpi_job.c")
    srun = "srun --mpi=pmix -N 2 -n 4"
    result = under_slurm(
        work,
        f"""
        export OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=lo
        {srun} "$WARPLINE" record {program} fine
        "$WARPLINE" record -o around.wl {srun} {program} fine
        {srun} "$WARPLINE" record -o cancelled.wl {program} hang >said &
        until [ -s said ]; do sleep 0.1; done
        sleep 2
        scancel --signal=KILL --user=root
        wait
        """,
    )
    assert result.stdout == "sum 20\n" * 2
    for name in "mpi_job.1.wl", "around.wl", "cancelled.wl":
        recording = Recording(work, work.path / name)
        assert assert_causal(recording) == 20
        assert facts(recording, "job.size") == dict.fromkeys(range(4), 4)
        rows = recording.query("SELECT DISTINCT rank, host FROM processes ORDER BY 1")
        assert [row["host"] for row in rows] == ["one", "one", "two", "two"]
        if name != "cancelled.wl":
            assert recording.path.is_file() and recording.report()["complete"]
        assert len(facts(recording, "mpi.finalize_ns")) == (0 if name == "cancelled.wl" else 4)
