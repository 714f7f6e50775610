! Says which MPI it runs on, and as which rank.
program hello
    use mpi_f08
    implicit none
    character(MPI_MAX_LIBRARY_VERSION_STRING) :: version
    integer :: length, rank, ranks

    call MPI_Init()
    call MPI_Get_library_version(version, length)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks)
    print '(a, 1x, i0, " of ", i0)', version(1:4), rank, ranks
    call MPI_Finalize()
end program
