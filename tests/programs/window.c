/* One-sided communication in every synchronisation mode, with sizes on both sides of every threshold. */
#include "scenarios.h"

enum { LONG = 40000, ROUNDS = 50 };

static int next, previous;

static int value(int owner, int index)
{
    return owner * 1000003 + index;
}

static int *numbers(int owner, int count)
{
    return make_ints(count, value(owner, 0));
}

static void fences(int count)
{
    int *mine = numbers(rank, count), *got = numbers(-1, count), *exposed;
    MPI_Win win;
    MPI_Win_allocate(count * (MPI_Aint)sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &exposed,
                     &win);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    MPI_Put(mine, count, MPI_INT, next, 0, count, MPI_INT, win);
    crash_point();
    MPI_Win_fence(0, win);
    for (int i = 0; i < count; i++)
        CHECK_EQ(exposed[i], value(previous, i));
    MPI_Win_fence(0, win);
    MPI_Accumulate(mine, count, MPI_INT, rank, 0, count, MPI_INT, MPI_SUM, win);
    MPI_Win_fence(0, win);
    MPI_Get(got, count, MPI_INT, next, 0, count, MPI_INT, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    for (int i = 0; i < count; i++)
        CHECK_EQ(got[i], value(rank, i) + value(next, i));
    MPI_Win_free(&win);
    free(mine);
    free(got);
}

/* The target's type is irregular, so that a long one does not fit its order, and is freed while in use. */
static void post_and_start(int count)
{
    int *mine = numbers(rank, count), *places = numbers(0, count),
        *exposed = calloc(3 * (size_t)count, sizeof(int));
    for (int i = 0; i < count; i++)
        places[i] = 3 * i + i * i % 7 % 3;
    MPI_Datatype scattered;
    MPI_Type_create_indexed_block(count, 1, places, MPI_INT, &scattered);
    MPI_Type_commit(&scattered);
    MPI_Win win;
    MPI_Group all, origin, target;
    MPI_Win_create(exposed, 3 * (MPI_Aint)sizeof(int) * count, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_get_group(win, &all);
    MPI_Group_incl(all, 1, &previous, &origin);
    MPI_Group_incl(all, 1, &next, &target);

    MPI_Win_post(origin, 0, win);
    MPI_Win_start(target, 0, win);
    MPI_Accumulate(mine, count, MPI_INT, next, 0, 1, scattered, MPI_REPLACE, win);
    MPI_Accumulate(mine, count, MPI_INT, next, 0, 1, scattered, MPI_SUM, win);
    MPI_Type_free(&scattered);
    crash_point();
    MPI_Win_complete(win);
    for (int done = 0; !done;)
        MPI_Win_test(win, &done);
    for (int i = 0; i < count; i++)
        CHECK_EQ(exposed[places[i]], 2 * value(previous, i));
    MPI_Win_free(&win);
    free(mine);
    free(places);
    free(exposed);
}

/* Three counters on rank 0: by exclusive locks, by fetch-and-add, and by compare-and-swap. */
static void counters(void)
{
    long *counts, one = 1, seen, tickets = 0, all_tickets;
    MPI_Win win;
    MPI_Win_allocate(3 * sizeof(long), sizeof(long), MPI_INFO_NULL, MPI_COMM_WORLD, &counts, &win);
    memset(counts, 0, 3 * sizeof(long));
    MPI_Barrier(MPI_COMM_WORLD);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Request request;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        MPI_Rget(&seen, 1, MPI_LONG, 0, 0, 1, MPI_LONG, win, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        seen++;
        if (round == ROUNDS / 2)
            crash_point(); /* holding the lock */
        MPI_Put(&seen, 1, MPI_LONG, 0, 0, 1, MPI_LONG, win);
        MPI_Win_unlock(0, win);

        MPI_Win_lock_all(0, win);
        MPI_Fetch_and_op(&one, &seen, MPI_LONG, 0, 1, MPI_SUM, win);
        MPI_Win_flush(0, win);
        tickets += seen;
        for (long expected = -1; seen != expected;) {
            expected = seen;
            const long wanted = expected + 1;
            MPI_Compare_and_swap(&wanted, &expected, &seen, MPI_LONG, 0, 2, win);
            MPI_Win_flush_local_all(win);
        }
        MPI_Win_unlock_all(win);
    }
    const long total = (long)ROUNDS * size;
    MPI_Allreduce(&tickets, &all_tickets, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQ(all_tickets, total * (total - 1) / 2);
    for (int i = 0; i < 3 && rank == 0; i++)
        CHECK_EQ(counts[i], total);
    MPI_Win_free(&win);
}

static void dynamic(void)
{
    int cells[4] = {0}, mine[2] = {rank + 1, rank + 2};
    MPI_Aint here, there;
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    CHECK_OK(MPI_Win_attach(win, &cells[1], sizeof(int)));
    CHECK_OK(MPI_Win_attach(win, &cells[0], sizeof(int)));
    CHECK_CLASS(MPI_Win_attach(win, &cells[1], 2 * sizeof(int)), MPI_ERR_RMA_ATTACH);
    MPI_Get_address(cells, &here);
    MPI_Sendrecv(&here, 1, MPI_AINT, previous, 0, &there, 1, MPI_AINT, next, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);

    MPI_Win_lock(MPI_LOCK_SHARED, next, 0, win);
    MPI_Put(mine, 2, MPI_INT, next, there, 2, MPI_INT, win);
    crash_point();
    CHECK_OK(MPI_Win_flush(next, win));
    MPI_Put(mine, 2, MPI_INT, next, MPI_Aint_add(there, sizeof(int)), 2, MPI_INT, win);
    CHECK_ERROR(MPI_Win_unlock(next, win), MPI_ERR_RMA_RANGE, "has not attached");
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(cells[0] == previous + 1 && cells[1] == previous + 2 && cells[2] == 0);
    CHECK_OK(MPI_Win_detach(win, &cells[0]));
    CHECK_CLASS(MPI_Win_detach(win, &cells[0]), MPI_ERR_ARG);
    CHECK_OK(MPI_Win_free(&win));
}

static void empty_regions(void)
{
    int cells[6] = {0};
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    CHECK_OK(MPI_Win_attach(win, &cells[1], 0));
    CHECK_OK(MPI_Win_attach(win, &cells[0], 4 * sizeof(int)));
    CHECK_CLASS(MPI_Win_attach(win, &cells[2], sizeof(int)), MPI_ERR_RMA_ATTACH);
    CHECK_OK(MPI_Win_attach(win, &cells[4], 2 * sizeof(int)));

    MPI_Aint address;
    MPI_Get_address(cells, &address);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, win);
    MPI_Put((int[]){0, 1, 2, 3, 4, 5}, 6, MPI_INT, rank, address, 6, MPI_INT, win);
    CHECK_OK(MPI_Win_unlock(rank, win));
    CHECK(are_ints(cells, 6, 0));
    CHECK_OK(MPI_Win_detach(win, &cells[1]));
    CHECK_OK(MPI_Win_free(&win));
}

static void swapping_a_selected_kind(void)
{
    int cell = 5, old = 0;
    MPI_Datatype integer, real;
    MPI_Win win;
    MPI_Type_create_f90_integer(9, &integer);
    MPI_Type_create_f90_real(6, MPI_UNDEFINED, &real);
    MPI_Win_create(&cell, sizeof cell, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_fence(0, win);
    CHECK_CLASS(MPI_Compare_and_swap(&(int){7}, &(int){5}, &old, real, next, 0, win), MPI_ERR_TYPE);
    CHECK_OK(MPI_Compare_and_swap(&(int){7}, &(int){5}, &old, integer, next, 0, win));
    MPI_Win_fence(0, win);
    CHECK(old == 5 && cell == 7);
    MPI_Win_free(&win);
}

static void shared(void)
{
    int *mine, *theirs, unit, *flavor, found;
    MPI_Aint bytes;
    MPI_Win win;
    MPI_Win_allocate_shared((rank + 1) * (MPI_Aint)sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD,
                            &mine, &win);
    MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, &flavor, &found);
    CHECK(found && *flavor == MPI_WIN_FLAVOR_SHARED);
    MPI_Win_shared_query(win, next, &bytes, &unit, &theirs);
    CHECK_EQ(bytes, (next + 1) * sizeof(int));
    CHECK(next == 0 || theirs == mine + rank + 1);
    mine[rank] = 0;
    MPI_Win_fence(0, win);
    theirs[next] += value(rank, 1);
    if (getenv("CRASH_WHILE_SHARING")) {
        usleep(100000); /* a checkpoint may come, with the window in it */
        theirs[next] += 1;
        crash_point();
        theirs[next] -= 1;
    }
    MPI_Win_fence(0, win);
    CHECK_EQ(mine[rank], value(previous, 1));
    MPI_Win_free(&win);
}

static void plain_bytes(void)
{
    unsigned char cells[8] = {200}, *base;
    MPI_Aint bytes;
    int unit;
    MPI_Win win;
    MPI_Win_create(cells, rank ? 4 : 8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    /* The first member with any memory is rank 0, whose memory only it can reach. */
    CHECK_OK(MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &unit, &base));
    CHECK_EQ(bytes, rank ? 0 : 8);
    MPI_Win_fence(0, win);
    CHECK_OK(MPI_Accumulate(&(unsigned char){60}, 1, MPI_BYTE, next, 0, 1, MPI_BYTE, MPI_SUM, win));
    MPI_Win_fence(0, win);
    CHECK_EQ(cells[0], 4);
    MPI_Win_free(&win);
}

static void mistakes(void)
{
    int cells[2] = {0};
    double real = 0;
    MPI_Win win, stale;
    CHECK_ERROR(MPI_Win_create(cells, -1, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win), MPI_ERR_SIZE, "size");
    CHECK_ERROR(MPI_Win_create(cells, 8, 0, MPI_INFO_NULL, MPI_COMM_WORLD, &win), MPI_ERR_DISP, "disp_unit");
    void *base;
    CHECK_CLASS(MPI_Win_allocate(rank ? 8 : (MPI_Aint)1 << 60, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win),
                MPI_ERR_NO_MEM);
    CHECK_CLASS(MPI_Win_allocate_shared((MPI_Aint)1 << 60, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win),
                MPI_ERR_NO_MEM);

    MPI_Win_create(cells, sizeof cells, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    CHECK_ERROR(MPI_Put(cells, 1, MPI_INT, next, 0, 1, MPI_INT, win), MPI_ERR_RMA_SYNC, "MPI_Put");
    CHECK_CLASS(MPI_Win_unlock(next, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_complete(win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_wait(win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_lock(-7, next, 0, win), MPI_ERR_LOCKTYPE);
    CHECK_CLASS(MPI_Win_attach(win, cells, 1), MPI_ERR_RMA_FLAVOR);
    MPI_Win_lock_all(0, win);
    CHECK_CLASS(MPI_Win_fence(0, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_free(&win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Put(cells, 1, MPI_INT, size, 0, 1, MPI_INT, win), MPI_ERR_RANK, "target_rank");
    CHECK_ERROR(MPI_Put(cells, 2, MPI_INT, next, 1, 2, MPI_INT, win), MPI_ERR_RMA_RANGE, "target_disp");
    CHECK_ERROR(MPI_Get(cells, 1, MPI_INT, next, -1, 1, MPI_INT, win), MPI_ERR_DISP, "target_disp");
    CHECK_ERROR(MPI_Get(cells, -1, MPI_INT, next, 0, 1, MPI_INT, win), MPI_ERR_COUNT, "origin_count");
    CHECK_CLASS(MPI_Get(cells, 1, MPI_INT, next, 0, 2, MPI_INT, win), MPI_ERR_TRUNCATE);
    CHECK_CLASS(MPI_Accumulate(&real, 1, MPI_DOUBLE, next, 0, 2, MPI_INT, MPI_SUM, win), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Accumulate(&real, 1, MPI_DOUBLE, next, 0, 1, MPI_DOUBLE, MPI_BXOR, win), MPI_ERR_OP);
    CHECK_CLASS(MPI_Compare_and_swap(&real, &real, &real, MPI_DOUBLE, next, 0, win), MPI_ERR_TYPE);
    CHECK_OK(MPI_Put(cells, 1, MPI_INT, MPI_PROC_NULL, 99, 1, MPI_INT, win));
    MPI_Win_unlock_all(win);
    stale = win;
    CHECK_OK(MPI_Win_free(&win));
    CHECK_CLASS(MPI_Win_fence(0, stale), MPI_ERR_WIN);
}

static void active_targets(void)
{
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    const int counts[] = {1, 250, 257, 3000, LONG};
    for (int i = 0; i < COUNT_OF(counts); i++) {
        fences(counts[i]);
        post_and_start(counts[i]);
    }
}

SCENARIOS(active_targets, counters, dynamic, empty_regions, swapping_a_selected_kind, plain_bytes, mistakes,
          shared)
