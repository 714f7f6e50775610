! mpif.h, in fixed form: markers, indices, strings, logicals, and the
! calls that hold addresses in plain INTEGERs. For two ranks or more.
      program header
      use checks
      implicit none
      include 'mpif.h'
      integer ierr, rank, ranks, total
      double precision start

      call MPI_Init(ierr)
      start = MPI_Wtime()
      call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierr)
      call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierr)
      total = rank + 1
      call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM,
     &    MPI_COMM_WORLD, ierr)
      call check(total == ranks * (ranks + 1) / 2, 'MPI_IN_PLACE')
      call indices(rank)
      call strings()
      call bottom(rank)
      call old_calls()
      call check(MPI_Wtime() >= start, 'MPI_Wtime')
      call MPI_Finalize(ierr)
      end

      subroutine indices(rank)
      use checks
      implicit none
      include 'mpif.h'
      integer ierr, rank, got, which, done, places(2), requests(2)
      integer status(MPI_STATUS_SIZE)

      requests(1) = MPI_REQUEST_NULL
      call MPI_Irecv(got, 1, MPI_INTEGER, rank, 7, MPI_COMM_WORLD,
     &    requests(2), ierr)
      call MPI_Send(42, 1, MPI_INTEGER, rank, 7, MPI_COMM_WORLD, ierr)
      call MPI_Waitany(2, requests, which, status, ierr)
      call check(which == 2 .and. got == 42, 'MPI_Waitany')
      call check(status(MPI_SOURCE) == rank .and. status(MPI_TAG) == 7,
     &    'the status')
      call MPI_Waitany(2, requests, which, status, ierr)
      call check(which == MPI_UNDEFINED, 'MPI_Waitany of nothing')

      call MPI_Irecv(got, 1, MPI_INTEGER, rank, 7, MPI_COMM_WORLD,
     &    requests(2), ierr)
      call MPI_Send(43, 1, MPI_INTEGER, rank, 7, MPI_COMM_WORLD, ierr)
      call MPI_Waitsome(2, requests, done, places, MPI_STATUSES_IGNORE,
     &    ierr)
      call check(done == 1 .and. places(1) == 2, 'MPI_Waitsome')
      call check(all(MPI_STATUSES_IGNORE == 0), 'MPI_STATUSES_IGNORE')
      end

      subroutine strings()
      use checks
      implicit none
      include 'mpif.h'
      integer ierr, info, length
      logical found
      character(12) text

      call MPI_Info_create_env(info, ierr)
      call MPI_Info_set(info, '  key  ', ' two words ', ierr)
      text = 'xxxxxxxxxxxx'
      call MPI_Info_get(info, 'other', 12, text, found, ierr)
      call check(.not. found .and. text == 'xxxxxxxxxxxx', 'no key')
      call MPI_Info_get(info, 'key', 12, text, found, ierr)
      call check(found .and. text == 'two words', 'MPI_Info_get')
      length = 3
      call MPI_Info_get_string(info, 'key', length, text, found, ierr)
      call check(length == 9 .and. text == 'two', 'a short buffer')
      call MPI_Info_free(info, ierr)

      call MPI_Comm_set_name(MPI_COMM_WORLD, ' all  ', ierr)
      call MPI_Comm_get_name(MPI_COMM_WORLD, text, length, ierr)
      call check(length == 4 .and. text == ' all', 'a name')
      end

      subroutine bottom(rank)
      use checks
      implicit none
      include 'mpif.h'
      integer ierr, rank, absolute
      integer, volatile :: value
      integer(MPI_ADDRESS_KIND) address(1)

      value = 10 + rank
      call MPI_Get_address(value, address(1), ierr)
      call MPI_Type_create_hindexed(1, [1], address, MPI_INTEGER,
     &    absolute, ierr)
      call MPI_Type_commit(absolute, ierr)
      call MPI_Bcast(MPI_BOTTOM, 1, absolute, 1, MPI_COMM_WORLD, ierr)
      call check(value == 11, 'MPI_BOTTOM')
      call MPI_Type_free(absolute, ierr)
      end

      subroutine old_calls()
      use checks
      implicit none
      include 'mpif.h'
      integer ierr, key, copy, pair, results(2)
      logical found

      results = -7
      call MPI_Keyval_create(MPI_DUP_FN, MPI_NULL_DELETE_FN, key, 0,
     &    ierr)
      call MPI_Attr_put(MPI_COMM_WORLD, key, -5, ierr)
      call MPI_Comm_dup(MPI_COMM_WORLD, copy, ierr)
      call MPI_Attr_get(copy, key, results(1), found, ierr)
      call check(found .and. all(results == [-5, -7]), 'MPI_Attr_get')
      call MPI_Attr_get(MPI_COMM_WORLD, MPI_TAG_UB, results(1), found,
     &    ierr)
      call check(found .and. results(1) >= 32767, 'MPI_TAG_UB')
      call MPI_Comm_free(copy, ierr)

      call MPI_Type_struct(2, [1, 1], [-8, 16], [MPI_REAL, MPI_REAL],
     &    pair, ierr)
      call MPI_Type_ub(pair, results(1), ierr)
      call check(all(results == [20, -7]), 'MPI_Type_ub')
      call MPI_Type_lb(pair, results(1), ierr)
      call check(results(1) == -8, 'MPI_Type_lb')
      call MPI_Type_free(pair, ierr)
      end
