! Two threads pass a lock, which each holds for a while.
program locked
  use omp_lib
  implicit none
  integer(omp_lock_kind) :: lock
  integer :: i, total
  double precision :: start

  total = 0
  call omp_init_lock(lock)
  !$omp parallel private(start)
  !$omp barrier
  !$omp do schedule(static)
  do i = 1, 100
    call omp_set_lock(lock)
    start = omp_get_wtime()
    do while (omp_get_wtime() < start + 0.001)
    end do
    total = total + i
    call omp_unset_lock(lock)
  end do
  !$omp end parallel
  print *, total
end program
