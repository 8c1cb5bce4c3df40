! Spends its time in a module's procedure, called through an external one.
module heat
  integer(8), volatile :: cell = 1
contains
  subroutine relax(rounds)
    integer(8) :: rounds, i
    do i = 1, rounds
      cell = iand(cell * 3 + cell / i, 1099511627775_8) + 1
    end do
  end subroutine
end module

subroutine sweep(rounds)
  use heat
  integer(8) :: rounds
  call relax(rounds)
  cell = cell + 1
end subroutine

program furnace
  real :: seconds
  do
    call sweep(200000_8)
    call cpu_time(seconds)
    if (seconds > 0.125) exit
  end do
end program
