// The calls of mpi_ring.F90, through the C++ classes that both libraries still have.
#include <cstdio>
#include <mpi.h>
#include <vector>

int main()
{
	std::vector<double> out(100, 1), in(100);
	MPI::Init();
	int rank = MPI::COMM_WORLD.Get_rank(), next = (rank + 1) % MPI::COMM_WORLD.Get_size();
	MPI::Intracomm copy = MPI::COMM_WORLD.Dup();
	for (int i = 1; i <= 10; i++) {
		MPI::Request requests[] = { copy.Irecv(in.data(), 100, MPI::DOUBLE, MPI::ANY_SOURCE,
						       1),
					    copy.Isend(out.data(), i, MPI::DOUBLE, next, 1) };
		MPI::Request::Waitall(2, requests);
	}
	if (rank == 0)
		copy.Send(out.data(), 50, MPI::DOUBLE, 1, 2);
	if (rank == 1)
		copy.Recv(in.data(), 100, MPI::DOUBLE, 0, 2);
	copy.Bcast(out.data(), 7, MPI::DOUBLE, 0);
	copy.Allreduce(out.data(), in.data(), 3, MPI::DOUBLE, MPI::SUM); // planted
	if (rank == 0)
		std::printf("%d\n", static_cast<int>(in[0]));
	copy.Free();
	MPI::Finalize();
}
