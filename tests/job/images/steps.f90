! Named and scratch units, and allocatable arrays, across restores.
program steps
    use mpi
    use iso_c_binding, only: c_int
    use iso_fortran_env, only: output_unit
    implicit none
    interface
        integer(c_int) function usleep(microseconds) bind(c)
            import :: c_int
            integer(c_int), value :: microseconds
        end function
    end interface
    integer :: error, rank, step, named, scratch, i, stored
    integer, allocatable :: history(:)
    logical :: stopped
    character(16) :: name

    call MPI_Init(error)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
    write (name, '(a, i0)') 'steps.', rank
    open (newunit=named, file=name)
    open (newunit=scratch, status='scratch')
    allocate (history(0))
    step = 0
    do
        if (rank == 0) inquire (file='stop', exist=stopped)
        call MPI_Bcast(stopped, 1, MPI_LOGICAL, 0, MPI_COMM_WORLD, error)
        call MPI_Barrier(MPI_COMM_WORLD, error)
        history = [history, step]
        write (named, '(a, i0)') 'step ', step
        write (scratch, *) step
        flush (scratch)
        if (rank == 0) print '(a, i0)', 'step ', step
        flush (output_unit)
        if (stopped) exit
        if (usleep(1000) /= 0) error stop 'a sleep was cut short'
        step = step + 1
    end do
    rewind (scratch)
    do i = 0, step
        read (scratch, *) stored
        if (stored /= i .or. history(i + 1) /= i) error stop 'a step is missing'
    end do
    call MPI_Finalize(error)
end program
