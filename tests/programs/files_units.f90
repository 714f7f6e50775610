! Fortran units, in a folder that holds "counter" and "stale". Dies once if $FILES_MARKS names a folder.
program files_units
    use mpi
    implicit none
    integer :: error, step, count, log, direct, scratch, unit
    character(len=4096) :: marks

    open (newunit=log, file='log', status='new')
    write (log, *) 'start'
    open (newunit=direct, file='direct', access='direct', recl=4)
    write (direct, rec=1) 0
    flush (direct)
    open (newunit=scratch, status='scratch', form='unformatted', access='stream')
    write (scratch, pos=1) 0
    flush (scratch)
    call MPI_Init(error)

    do step = 1, 5
        write (log, *) 'step', step
        flush (log)
        read (direct, rec=1) count
        write (direct, rec=1) count + step
        write (direct, rec=1 + step) count
        flush (direct)
        read (scratch, pos=1) count
        write (scratch, pos=1) count + 1
        flush (scratch)
        write (log, *) 'scratch', count

        open (newunit=unit, file='counter', status='old')
        read (unit, *) count
        rewind (unit)
        write (unit, *) count + 1
        close (unit)
        open (newunit=unit, file='appended', position='append')
        write (unit, *) step
        close (unit)
        open (newunit=unit, file='latest', status='replace', form='unformatted')
        write (unit) step
        close (unit)
        if (step == 2) then
            open (newunit=unit, file='stale', status='old')
            close (unit, status='delete')
        end if

        ! The mark is where Keel leaves files alone.
        call get_environment_variable('FILES_MARKS', marks)
        if (step == 4 .and. marks /= '') then
            open (newunit=unit, file=trim(marks)//'/__pycache__', status='new', iostat=error)
            if (error == 0) call kill(getpid(), 9)
        end if
    end do
    call MPI_Finalize(error)
end program
