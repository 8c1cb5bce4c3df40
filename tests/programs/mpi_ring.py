"""The calls of mpi_ring.F90, through mpi4py, which loads MPI late and locally."""

from array import array

import mpi4py

mpi4py.rc.threads = False

from mpi4py import MPI  # noqa: E402

out, into = memoryview(array("d", [1] * 100)), memoryview(array("d", [0] * 100))
copy = MPI.COMM_WORLD.Dup()
for i in range(1, 11):
    receive = copy.Irecv(into, MPI.ANY_SOURCE, 1)
    MPI.Request.Waitall([receive, copy.Isend(out[:i], (copy.rank + 1) % copy.size, 1)])
if copy.rank == 0:
    copy.Send(out[:50], 1, 2)
if copy.rank == 1:
    copy.Recv(into, 0, 2)
copy.Bcast(out[:7], 0)
copy.Allreduce(out[:3], into[:3])
if copy.rank == 0:
    print(int(into[0]))
copy.Free()
