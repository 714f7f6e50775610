! Passes rows round a ring. Ranks 1 and 0 each kill themselves once, with requests pending and output buffered.
program killed
    use, intrinsic :: iso_c_binding
    use checks
    use mpi_f08
    implicit none
    integer :: rank, ranks, previous, step, unit, total
    integer, asynchronous :: rows(2, 5000)
    type(MPI_Request) :: requests(2)

    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks)
    previous = modulo(rank - 1, ranks)
    open (newunit=unit, file='steps.'//achar(iachar('0') + rank), status='new')
    do step = 1, 30
        rows(1, :) = 100*step + rank
        call MPI_Irecv(rows(2, :), 5000, MPI_INTEGER, MPI_ANY_SOURCE, step, MPI_COMM_WORLD, requests(1))
        call MPI_Isend(rows(1, :), 5000, MPI_INTEGER, modulo(rank + 1, ranks), step, MPI_COMM_WORLD, requests(2))
        if (rank < 2 .and. step == 20 - 10*rank) call die_once()
        call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
        call check(all(rows(2, :) == 100*step + previous), 'the row')
        call MPI_Allreduce(step, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
        call check(total == step*ranks, 'the sum')
        write (unit, '("step ", i0)') step
        if (rank == 0) print '("step ", i0)', step
    end do
    close (unit)
    call MPI_Finalize()

contains

    ! The marker is made by a raw call, which Keel does not undo.
    subroutine die_once()
        interface
            integer(c_long) function syscall(number, path, mode) bind(c)
                import
                integer(c_long), value :: number, mode
                character(kind=c_char) :: path(*)
            end function
        end interface
        integer(c_long), parameter :: sys_mkdir = 83

        if (syscall(sys_mkdir, 'crash-'//achar(iachar('0') + rank)//c_null_char, 448_c_long) == 0) then
            call kill(getpid(), 9)
        end if
    end subroutine
end program
