! The module mpi: callbacks of every sort, files, weights and MPI_Sizeof.
module callbacks
    use mpi
    implicit none
    integer(MPI_ADDRESS_KIND), parameter :: big = 2_MPI_ADDRESS_KIND**40
    integer(MPI_ADDRESS_KIND) :: deleted = 0
    integer :: heard_on = 0, heard_class = MPI_SUCCESS
contains
    subroutine add_twice(in, inout, count, datatype)
        integer :: count, datatype, in(count), inout(count)
        if (datatype == MPI_INTEGER) inout = inout + 2 * in
    end subroutine

    subroutine copy(comm, key, extra, in, out, wanted, ierror)
        integer :: comm, key, ierror
        integer(MPI_ADDRESS_KIND) :: extra, in, out
        logical :: wanted
        out = in + extra
        wanted = comm == MPI_COMM_WORLD .and. key /= MPI_KEYVAL_INVALID
        ierror = MPI_SUCCESS
    end subroutine

    subroutine delete(comm, key, value, extra, ierror)
        integer :: comm, key, ierror
        integer(MPI_ADDRESS_KIND) :: value, extra
        if (comm /= MPI_COMM_WORLD .and. key /= MPI_KEYVAL_INVALID) deleted = value + extra
        ierror = MPI_SUCCESS
    end subroutine

    subroutine hear(handle, code)
        integer :: handle, code, ierror
        heard_on = handle
        call MPI_Error_class(code, heard_class, ierror)
    end subroutine

    subroutine query(extra, status, ierror)
        integer(MPI_ADDRESS_KIND) :: extra
        integer :: status(MPI_STATUS_SIZE), ierror
        status(MPI_TAG) = int(extra)
        call MPI_Status_set_cancelled(status, .true., ierror)
    end subroutine

    subroutine release(extra, ierror)
        integer(MPI_ADDRESS_KIND) :: extra
        integer :: ierror
        deleted = extra
        ierror = MPI_SUCCESS
    end subroutine

    subroutine cancel(extra, complete, ierror)
        integer(MPI_ADDRESS_KIND) :: extra
        logical :: complete
        integer :: ierror
        if (.not. complete) extra = extra + 1
        ierror = MPI_SUCCESS
    end subroutine
end module

program use_mpi
    use callbacks
    use checks
    implicit none
    integer :: ierr, provided, rank, bytes

    call MPI_Init_thread(MPI_THREAD_FUNNELED, provided, ierr)
    call check(provided >= MPI_THREAD_FUNNELED, 'MPI_Init_thread')
    call MPI_Comm_rank(comm=MPI_COMM_WORLD, rank=rank, ierror=ierr)
    call PMPI_Barrier(MPI_COMM_WORLD, ierr)
    call MPI_Sizeof([1d0, 2d0], bytes, ierr)
    call check(bytes == 8, 'MPI_Sizeof')
    call operation()
    call attribute()
    call error_handler()
    call generalised_request()
    call topologies()
    call window()
    call file()
    call MPI_Finalize(ierr)
contains
    subroutine operation()
        integer :: op, values(2)
        values = [1, 2]
        call MPI_Op_create(add_twice, .false., op, ierr)
        call MPI_Reduce_local([10, 20], values, 2, MPI_INTEGER, op, ierr)
        call check(all(values == [21, 42]), 'an operation')
        call MPI_Op_free(op, ierr)
    end subroutine

    subroutine attribute()
        integer :: key, comm
        integer(MPI_ADDRESS_KIND) :: value
        logical :: found
        call MPI_Comm_create_keyval(copy, delete, key, 3_MPI_ADDRESS_KIND, ierr)
        call MPI_Comm_set_attr(MPI_COMM_WORLD, key, big, ierr)
        call MPI_Comm_dup(MPI_COMM_WORLD, comm, ierr)
        call MPI_Comm_get_attr(comm, key, value, found, ierr)
        call check(found .and. value == big + 3, 'a copy callback')
        call MPI_Comm_free(comm, ierr)
        call check(deleted == big + 6, 'a delete callback')
    end subroutine

    subroutine error_handler()
        integer :: handler
        call MPI_Comm_create_errhandler(hear, handler, ierr)
        call MPI_Comm_set_errhandler(MPI_COMM_SELF, handler, ierr)
        call MPI_Send(rank, 1, MPI_INTEGER, 5, 0, MPI_COMM_SELF, ierr)
        call check(ierr /= MPI_SUCCESS, 'ierror')
        call check(heard_on == MPI_COMM_SELF .and. heard_class == MPI_ERR_RANK, 'an error handler')
        call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL, ierr)
        call MPI_Errhandler_free(handler, ierr)
    end subroutine

    subroutine generalised_request()
        integer :: request, status(MPI_STATUS_SIZE)
        integer(MPI_ADDRESS_KIND), save :: extra = 8
        logical :: cancelled
        call MPI_Grequest_start(query, release, cancel, extra, request, ierr)
        call MPI_Cancel(request, ierr)
        call MPI_Grequest_complete(request, ierr)
        call MPI_Wait(request, status, ierr)
        call MPI_Test_cancelled(status, cancelled, ierr)
        call check(cancelled .and. status(MPI_TAG) == 9 .and. deleted == 9, 'a generalised request')
    end subroutine

    subroutine topologies()
        integer :: comm, dims(2), coords(2), in, out
        logical :: periods(2), weighted
        call MPI_Cart_create(MPI_COMM_SELF, 2, [1, 1], [.false., .true.], .false., comm, ierr)
        call MPI_Cart_get(comm, 2, dims, periods, coords, ierr)
        call check(all(periods .eqv. [.false., .true.]), 'an array of logicals')
        call MPI_Comm_free(comm, ierr)
        call MPI_Dist_graph_create_adjacent(MPI_COMM_SELF, 1, [0], MPI_UNWEIGHTED, 1, [0], MPI_UNWEIGHTED, &
                                            MPI_INFO_NULL, .false., comm, ierr)
        call MPI_Dist_graph_neighbors_count(comm, in, out, weighted, ierr)
        call check(in == 1 .and. .not. weighted, 'MPI_UNWEIGHTED')
        call MPI_Comm_free(comm, ierr)
    end subroutine

    subroutine window()
        integer :: win
        integer(MPI_ADDRESS_KIND) :: base, value
        logical :: found
        call MPI_Win_allocate(24_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_WORLD, base, win, ierr)
        call MPI_Win_get_attr(win, MPI_WIN_BASE, value, found, ierr)
        call check(found .and. value == base, 'MPI_WIN_BASE')
        call MPI_Win_get_attr(win, MPI_WIN_SIZE, value, found, ierr)
        call check(found .and. value == 24, 'MPI_WIN_SIZE')
        call MPI_Win_free(win, ierr)
    end subroutine

    subroutine file()
        integer :: handle, handler, value
        character(40) :: name = 'use_mpi.data'
        call MPI_File_open(MPI_COMM_WORLD, name, MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, &
                           MPI_INFO_NULL, handle, ierr)
        call MPI_File_write_at(handle, 4_MPI_OFFSET_KIND * rank, rank + 5, 1, MPI_INTEGER, MPI_STATUS_IGNORE, ierr)
        call MPI_File_read_at(handle, 4_MPI_OFFSET_KIND * rank, value, 1, MPI_INTEGER, MPI_STATUS_IGNORE, ierr)
        call check(value == rank + 5, 'a file')
        call MPI_File_create_errhandler(hear, handler, ierr)
        call MPI_File_set_errhandler(handle, handler, ierr)
        call MPI_File_call_errhandler(handle, MPI_ERR_IO, ierr)
        call check(heard_on == handle .and. heard_class == MPI_ERR_IO, 'the error handler of a file')
        call MPI_Errhandler_free(handler, ierr)
        call MPI_File_close(handle, ierr)
        call check(handle == MPI_FILE_NULL, 'MPI_File_close')
    end subroutine
end program
