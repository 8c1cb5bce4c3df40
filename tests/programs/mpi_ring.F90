! The calls of mpi_ring.cpp and mpi_ring.py, in the binding that BINDING picks: mpif.h, mpi or mpi_f08.
program ring
#if BINDING == 8
  use mpi_f08
#define REQUEST type(MPI_Request)
#define COMMUNICATOR type(MPI_Comm)
#else
#if BINDING == 90
  use mpi
#endif
#define REQUEST integer
#define COMMUNICATOR integer
#endif
  implicit none
#if BINDING == 77
  include 'mpif.h'
#endif
  integer :: rank, ranks, next, previous, error, i
  double precision :: out(100), in(100)
  REQUEST :: requests(2)
  COMMUNICATOR :: copy

  out = 1
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  call MPI_Comm_dup(MPI_COMM_WORLD, copy, error)
  next = mod(rank + 1, ranks)
  previous = mod(rank + ranks - 1, ranks)
  do i = 1, 10
    call MPI_Irecv(in, 100, MPI_DOUBLE_PRECISION, MPI_ANY_SOURCE, 1, copy, requests(1), error)
    call MPI_Isend(out, i, MPI_DOUBLE_PRECISION, next, 1, copy, requests(2), error)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
  end do
  if (rank == 0) call MPI_Send(out, 50, MPI_DOUBLE_PRECISION, 1, 2, copy, error)
  if (rank == 1) call MPI_Recv(in, 100, MPI_DOUBLE_PRECISION, 0, 2, copy, MPI_STATUS_IGNORE, error)
  call MPI_Bcast(out, 7, MPI_DOUBLE_PRECISION, 0, copy, error)
  call MPI_Allreduce(out, in, 3, MPI_DOUBLE_PRECISION, MPI_SUM, copy, error) ! planted
  if (rank == 0) print '(i0)', int(in(1))
  call MPI_Comm_free(copy, error)
  call MPI_Finalize(error)
end program
