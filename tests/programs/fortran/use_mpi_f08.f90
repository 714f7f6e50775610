! The module mpi_f08: typed handles, large counts, C pointers, and array sections as buffers. For two ranks or more.
program use_mpi_f08
    use, intrinsic :: iso_c_binding
    use checks
    use mpi_f08
    implicit none
    integer :: rank, ranks, i, grid(6, 5, 4), bytes

    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks)
    call check(MPI_COMM_WORLD /= MPI_COMM_SELF .and. MPI_SUM == MPI_SUM, 'comparing handles')
    call MPI_Sizeof((1d0, 2d0), bytes)
    call check(bytes == 16, 'MPI_Sizeof')
    grid = reshape([(i, i=1, size(grid))], shape(grid))
    call large_count()
    call pointers()
    call attribute()
    call blocking_sections()
    do i = 0, 18
        call nonblocking_section(i)
    end do
    do i = 1, 3
        call broadcast_section(i)
    end do
    call refused_sections()
    call MPI_Finalize()
contains
    subroutine large_count()
        type(MPI_Status) :: status
        integer(MPI_COUNT_KIND) :: count
        character(5) :: text
        call MPI_Sendrecv('abc', 3_MPI_COUNT_KIND, MPI_CHARACTER, 0, 4, text, 5_MPI_COUNT_KIND, MPI_CHARACTER, &
                          0, MPI_ANY_TAG, MPI_COMM_SELF, status)
        call MPI_Get_count(status, MPI_CHARACTER, count)
        call check(count == 3 .and. status%MPI_TAG == 4 .and. text(1:3) == 'abc', 'a large count')
    end subroutine

    subroutine pointers()
        type(c_ptr) :: memory, detached
        character, pointer :: buffer(:)
        call MPI_Alloc_mem(1000_MPI_ADDRESS_KIND, MPI_INFO_NULL, memory)
        call c_f_pointer(memory, buffer, [1000])
        call MPI_Buffer_attach(buffer, 1000)
        call MPI_Buffer_detach(detached, bytes)
        call check(c_associated(memory, detached) .and. bytes == 1000, 'MPI_Buffer_detach')
        call MPI_Free_mem(buffer)
    end subroutine

    subroutine attribute()
        type(MPI_Datatype) :: original, copy
        integer :: key
        integer(MPI_ADDRESS_KIND) :: value
        logical :: found
        call MPI_Type_contiguous(2, MPI_REAL, original)
        call MPI_Type_create_keyval(MPI_TYPE_DUP_FN, MPI_TYPE_NULL_DELETE_FN, key, 0_MPI_ADDRESS_KIND)
        call MPI_Type_set_attr(original, key, -2_MPI_ADDRESS_KIND**40)
        call MPI_Type_dup(original, copy)
        call MPI_Type_get_attr(copy, key, value, found)
        call check(found .and. value == -2_MPI_ADDRESS_KIND**40, 'MPI_TYPE_DUP_FN')
        call MPI_Type_free(original)
        call MPI_Type_free(copy)
    end subroutine

    subroutine blocking_sections()
        type :: particle
            real(8) :: mass
            integer :: id
        end type
        type(particle), target :: particles(3)
        integer, pointer :: ids(:)
        integer :: sums(6, 5, 4), expected(6, 5, 4), table(2, ranks)

        sums = grid
        expected = grid
        expected(5:1:-2, 2:4, ::3) = ranks * grid(5:1:-2, 2:4, ::3)
        call MPI_Allreduce(MPI_IN_PLACE, sums(5:1:-2, 2:4, ::3), 18, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
        call check(all(sums == expected), 'reducing a section')

        table = -1
        call MPI_Allgather(rank, 1, MPI_INTEGER, table(2, :), 1, MPI_INTEGER, MPI_COMM_WORLD)
        call check(all(table(1, :) == -1) .and. all(table(2, :) == [(i, i=0, ranks - 1)]), 'gathering into a row')

        particles = particle(0.5d0, rank)
        ids => particles%id
        call MPI_Bcast(ids, 3, MPI_INTEGER, 1, MPI_COMM_WORLD)
        call check(all(particles%id == 1) .and. all(particles%mass == 0.5d0), 'a component of an array')
    end subroutine

    ! Moves the first `count` elements of one section to those of a section of another shape.
    subroutine nonblocking_section(count)
        integer, intent(in) :: count
        integer, asynchronous :: received(4, 9)
        integer :: expected(4, 9), flat(18)
        type(MPI_Request) :: requests(2)

        received = 0
        call MPI_Irecv(received(2:3, :), count, MPI_INTEGER, 0, 0, MPI_COMM_SELF, requests(1))
        call MPI_Isend(grid(5:1:-2, 2:4, ::3), count, MPI_INTEGER, 0, 0, MPI_COMM_SELF, requests(2))
        call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
        flat = reshape(grid(5:1:-2, 2:4, ::3), [18])
        flat(count + 1:) = 0
        expected = 0
        expected(2:3, :) = reshape(flat, [2, 9])
        call check(all(received == expected), 'a section in a non-blocking call')
    end subroutine

    ! The forms are blocking, non-blocking and persistent.
    subroutine broadcast_section(form)
        integer, intent(in) :: form
        integer, asynchronous :: table(3, 4)
        type(MPI_Request) :: request

        table = rank
        request = MPI_REQUEST_NULL
        if (form == 1) then
            call MPI_Bcast(table(2, :), 4, MPI_INTEGER, 1, MPI_COMM_WORLD)
        else if (form == 2) then
            call MPI_Ibcast(table(2, :), 4, MPI_INTEGER, 1, MPI_COMM_WORLD, request)
        else
            call MPI_Bcast_init(table(2, :), 4, MPI_INTEGER, 1, MPI_COMM_WORLD, MPI_INFO_NULL, request)
            call MPI_Start(request)
        end if
        call MPI_Wait(request, MPI_STATUS_IGNORE)
        if (form == 3) call MPI_Request_free(request)
        call check(all(table(2, :) == 1) .and. all(table(1:3:2, :) == rank), 'broadcasting a row')
    end subroutine

    subroutine refused_sections()
        type(MPI_Request) :: request
        integer :: code, class
        call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN)
        call MPI_Iallreduce(MPI_IN_PLACE, grid(1, :, 1), 5, MPI_INTEGER, MPI_SUM, MPI_COMM_SELF, request, code)
        call MPI_Error_class(code, class)
        call check(class == MPI_ERR_BUFFER, 'a section in a non-blocking reduction')
        call MPI_Isend(grid(1, :, 1), 6, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request, code)
        call MPI_Error_class(code, class)
        call check(class == MPI_ERR_COUNT, 'a count beyond the section')
    end subroutine
end program
