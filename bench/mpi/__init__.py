"""What measuring MPI costs the job. The peer is EZTrace."""

from ..core import Benchmark
from . import overhead

BENCHMARKS: dict[str, Benchmark] = {
    "ping-pong": overhead.ping_pong,
    "lammps": overhead.lammps,
    "hpcc": overhead.hpcc,
    "many-ranks": overhead.many_ranks,
}
