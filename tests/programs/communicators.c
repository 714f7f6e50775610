/* Groups, communicators, intercommunicators and sessions. It needs four ranks or more. */
#include "scenarios.h"

enum { MOST_RANKS = 64 };

static MPI_Group world_group(void)
{
    MPI_Group group;
    CHECK_OK(MPI_Comm_group(WORLD, &group));
    return group;
}

/* Frees the group, and says whether it was these ranks of the world. */
static bool group_was(MPI_Group group, int count, const int *expected)
{
    int actual_count, found[MOST_RANKS], *ranks = make_ints(count, 0);
    MPI_Group world = world_group();
    CHECK_OK(MPI_Group_size(group, &actual_count));
    bool same =
        actual_count == count && MPI_Group_translate_ranks(group, count, ranks, world, found) == MPI_SUCCESS;
    for (int i = 0; same && i < count; i++)
        same = found[i] == expected[i];
    CHECK_OK(MPI_Group_free(&group));
    CHECK_OK(MPI_Group_free(&world));
    free(ranks);
    return same;
}

/* Frees the communicator, and says whether its messages came from ranks first, first + step, ... of the
 * world. */
static bool comm_was(MPI_Comm comm, int count, int first, int step)
{
    int inter, partners = check_size(comm), heard[MOST_RANKS], gathered[MOST_RANKS];
    MPI_Request requests[MOST_RANKS];
    CHECK_OK(MPI_Comm_test_inter(comm, &inter));
    if (inter)
        CHECK_OK(MPI_Comm_remote_size(comm, &partners));
    for (int i = 0; i < partners; i++)
        CHECK_OK(MPI_Irecv(&heard[i], 1, MPI_INT, i, 0, comm, &requests[i]));
    for (int i = 0; i < partners; i++)
        CHECK_OK(MPI_Send(&rank, 1, MPI_INT, i, 0, comm));
    CHECK_OK(MPI_Allgather(&rank, 1, MPI_INT, gathered, 1, MPI_INT, comm));
    CHECK_OK(MPI_Waitall(partners, requests, MPI_STATUSES_IGNORE));
    CHECK_OK(MPI_Comm_free(&comm));
    bool same = partners == count;
    for (int i = 0; i < partners; i++)
        same = same && heard[i] == first + i * step && gathered[i] == heard[i];
    return same;
}

static void groups_follow_set_algebra(void)
{
    MPI_Group world = world_group(), a, b, made;
    int relation;
    CHECK_OK(MPI_Group_incl(world, 3, (int[]){3, 0, 1}, &a));
    CHECK_OK(MPI_Group_range_incl(world, 1, (int[][3]){{2, 0, -2}}, &b));
    CHECK_OK(MPI_Group_union(a, b, &made));
    CHECK(group_was(made, 4, (int[]){3, 0, 1, 2}));
    CHECK_OK(MPI_Group_intersection(a, b, &made));
    CHECK(group_was(made, 1, (int[]){0}));
    CHECK_OK(MPI_Group_difference(a, b, &made));
    CHECK(group_was(made, 2, (int[]){3, 1}));
    CHECK_OK(MPI_Group_excl(a, 1, (int[]){1}, &made));
    CHECK(group_was(made, 2, (int[]){3, 1}));
    CHECK_OK(MPI_Group_range_excl(a, 1, (int[][3]){{0, 2, 1}}, &made));
    CHECK(made == MPI_GROUP_EMPTY);
    CHECK_OK(MPI_Group_incl(world, 3, (int[]){0, 1, 3}, &made));
    CHECK_OK(MPI_Group_compare(a, made, &relation));
    CHECK_EQ(relation, MPI_SIMILAR);
    CHECK(group_was(made, 3, (int[]){0, 1, 3}) && group_was(a, 3, (int[]){3, 0, 1}) &&
          group_was(b, 2, (int[]){2, 0}));
    CHECK_OK(MPI_Group_free(&world));
}

static void duplicates_keep_traffic_apart(void)
{
    MPI_Comm comms[3];
    MPI_Request requests[2];
    int relation, value;
    CHECK_OK(MPI_Comm_idup(WORLD, &comms[0], &requests[0]));
    CHECK_OK(MPI_Comm_idup(WORLD, &comms[1], &requests[1]));
    crash_point();
    CHECK_OK(MPI_Comm_dup(WORLD, &comms[2]));
    CHECK_OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    for (int i = 0; i < 3; i++)
        CHECK_OK(MPI_Send(&i, 1, MPI_INT, partner, 0, comms[i]));
    for (int i = 2; i >= 0; i--) {
        CHECK_OK(MPI_Recv(&value, 1, MPI_INT, partner, MPI_ANY_TAG, comms[i], MPI_STATUS_IGNORE));
        CHECK_OK(MPI_Comm_compare(WORLD, comms[i], &relation));
        CHECK(value == i && relation == MPI_CONGRUENT && comm_was(comms[i], size, 0, 1));
    }
}

static void splits_order_by_key(void)
{
    MPI_Comm comm;
    CHECK_OK(MPI_Comm_split(WORLD, rank % 2, -rank, &comm));
    crash_point();
    CHECK(comm_was(comm, size / 2, size - 2 + rank % 2, -2));
    CHECK_OK(MPI_Comm_split(WORLD, rank == 0 ? MPI_UNDEFINED : 9, 0, &comm));
    CHECK(rank == 0 ? comm == MPI_COMM_NULL : comm_was(comm, size - 1, 1, 1));
    CHECK_OK(MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm));
    CHECK(comm_was(comm, size, 0, 1));
}

/* The even or the odd ranks of `all`, which is freed. */
static MPI_Group of_parity(MPI_Group all, int parity)
{
    MPI_Group half;
    CHECK_OK(MPI_Group_range_incl(all, 1, (int[][3]){{parity, size - 1, 2}}, &half));
    CHECK_OK(MPI_Group_free(&all));
    return half;
}

static void groups_become_communicators(void)
{
    MPI_Group mine = of_parity(world_group(), rank % 2);
    MPI_Comm comm;
    CHECK_OK(MPI_Comm_create(WORLD, mine, &comm));
    CHECK(comm_was(comm, size / 2, rank % 2, 2));
    for (int i = 0; i <= rank % 2; i++) { /* the two halves make different numbers of calls */
        CHECK_OK(MPI_Comm_create_group(WORLD, mine, 4, &comm));
        CHECK(comm_was(comm, size / 2, rank % 2, 2));
    }
    CHECK_OK(MPI_Group_free(&mine));
}

static void intercommunicators_join_two_halves(void)
{
    MPI_Comm half, inter, made;
    int other = 1 - rank % 2;
    CHECK_OK(MPI_Comm_split(WORLD, rank % 2, 0, &half));
    CHECK_OK(MPI_Intercomm_create(half, 1, WORLD, 2 + other, 6, &inter));
    crash_point();
    CHECK_OK(MPI_Comm_dup(inter, &made));
    CHECK(comm_was(made, size / 2, other, 2));
    CHECK_OK(MPI_Comm_split(inter, rank / 2, 0, &made));
    CHECK(comm_was(made, 1, partner, 1));
    CHECK_OK(MPI_Comm_split(inter, rank % 2, 0, &made));
    CHECK(made == MPI_COMM_NULL);
    CHECK_OK(MPI_Intercomm_merge(inter, rank % 2 == 0, &made));
    CHECK_EQ(check_rank(made), rank / 2 + other * size / 2);
    CHECK_OK(MPI_Comm_disconnect(&made));
    CHECK(comm_was(inter, size / 2, other, 2) && comm_was(half, size / 2, rank % 2, 2));
}

static MPI_Group session_half(MPI_Session session, int parity)
{
    MPI_Group all;
    CHECK_OK(MPI_Group_from_session_pset(session, "mpi://WORLD", &all));
    return of_parity(all, parity);
}

static void sessions_make_their_own(void)
{
    MPI_Session session;
    MPI_Comm comm;
    char name[MPI_MAX_PSET_NAME_LEN];
    int length = 0, value;
    CHECK_OK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session));
    CHECK_OK(MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 1, &length, NULL));
    CHECK_OK(MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 1, &length, name));
    CHECK(strcmp(name, "mpi://SELF") == 0 && length == sizeof "mpi://SELF");

    MPI_Group mine = session_half(session, rank % 2), theirs = session_half(session, 1 - rank % 2);
    CHECK_OK(MPI_Comm_create_from_group(mine, "halves", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm));
    crash_point();
    CHECK_OK(MPI_Session_attach_buffer(session, MPI_BUFFER_AUTOMATIC, 0));
    CHECK_OK(MPI_Bsend(&rank, 1, MPI_INT, rank / 2, 1, comm));
    CHECK_OK(MPI_Recv(&value, 1, MPI_INT, rank / 2, 1, comm, MPI_STATUS_IGNORE));
    CHECK(value == rank && comm_was(comm, size / 2, rank % 2, 2));
    CHECK_OK(MPI_Intercomm_create_from_groups(mine, 0, theirs, 0, "across", MPI_INFO_NULL, MPI_ERRORS_RETURN,
                                              &comm));
    CHECK(comm_was(comm, size / 2, 1 - rank % 2, 2));
    CHECK_OK(MPI_Group_free(&mine));
    CHECK_OK(MPI_Group_free(&theirs));
    CHECK_OK(MPI_Session_finalize(&session));
}

SCENARIOS(groups_follow_set_algebra, duplicates_keep_traffic_apart, splits_order_by_key,
          groups_become_communicators, intercommunicators_join_two_halves, sessions_make_their_own)
