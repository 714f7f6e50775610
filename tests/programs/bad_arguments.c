/* A bad argument gives the standard's class, and a message that names the call and the argument. */
#include "scenarios.h"

#define AS_HANDLE(type, number) ((type)(intptr_t)(number))

static int value;

static void point_to_point(void)
{
    MPI_Status status;
    MPI_Request request;
    CHECK_ERROR(MPI_Send(&value, -1, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT, "MPI_Send: count");
    CHECK_ERROR(MPI_Send(NULL, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER, "MPI_Send: buf");
    CHECK_ERROR(MPI_Ssend(&value, 1, MPI_DATATYPE_NULL, 0, 0, WORLD), MPI_ERR_TYPE, "MPI_Ssend: datatype");
    CHECK_ERROR(MPI_Send(&value, 1, MPI_INT, size, 0, WORLD), MPI_ERR_RANK, "MPI_Send: dest");
    CHECK_ERROR(MPI_Send(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD), MPI_ERR_RANK, "MPI_Send: dest");
    CHECK_ERROR(MPI_Send(&value, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD), MPI_ERR_TAG, "MPI_Send: tag");
    CHECK_ERROR(MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_NULL), MPI_ERR_COMM,
                "MPI_Send: comm is MPI_COMM_NULL");
    CHECK_ERROR(MPI_Isend(&value, 1, MPI_INT, 0, 0, WORLD, NULL), MPI_ERR_ARG, "MPI_Isend: request");
    CHECK_ERROR(MPI_Recv(&value, 1, MPI_INT, -77, 0, WORLD, &status), MPI_ERR_RANK, "MPI_Recv: source");
    CHECK_ERROR(MPI_Irecv(&value, 1, MPI_INT, 0, -77, WORLD, &request), MPI_ERR_TAG, "MPI_Irecv: tag");
    CHECK_ERROR(MPI_Iprobe(0, 0, WORLD, NULL, &status), MPI_ERR_ARG, "MPI_Iprobe: flag");
    CHECK_ERROR(MPI_Sendrecv(&rank, 1, MPI_INT, 0, 0, &value, -1, MPI_INT, 0, 0, WORLD, &status),
                MPI_ERR_COUNT, "MPI_Sendrecv: recvcount");
    CHECK_ERROR(MPI_Precv_init(&value, 1, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_INFO_NULL, &request),
                MPI_ERR_RANK, "MPI_Precv_init: source");
    CHECK_ERROR(MPI_Buffer_attach(&value, -1), MPI_ERR_ARG, "MPI_Buffer_attach: size");

    /* None of them has sent anything. */
    CHECK_OK(MPI_Barrier(WORLD));
    CHECK_OK(MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &value, &status));
    CHECK(!value);
}

static void truncation_keeps_what_fits(void)
{
    for (int count = 4; count <= LONG_COUNT; count += LONG_COUNT - 4) {
        int *out = make_ints(count, rank), *in = make_ints(count, -count);
        MPI_Status status;
        CHECK_ERROR(
            MPI_Sendrecv(out, count, MPI_INT, partner, 3, in, count / 2, MPI_INT, partner, 3, WORLD, &status),
            MPI_ERR_TRUNCATE, "MPI_Sendrecv: the message from rank");
        CHECK(status_is(&status, partner, 3, count / 2));
        CHECK(are_ints(in, count / 2, partner) && are_ints(in + count / 2, count / 2, -count / 2));
        free(out);
        free(in);
    }
}

static void error_among_many_is_in_its_status(void)
{
    MPI_Request requests[3];
    MPI_Status statuses[3];
    int in[3];
    memset(statuses, 0x55, sizeof statuses);
    for (int i = 0; i < 3; i++) {
        CHECK_OK(MPI_Irecv(&in[i], i != 1, MPI_INT, partner, i, WORLD, &requests[i]));
        CHECK_OK(MPI_Send(&i, 1, MPI_INT, partner, i, WORLD));
    }
    CHECK_EQ(MPI_Waitall(3, requests, statuses), MPI_ERR_IN_STATUS);
    CHECK_OK(statuses[0].MPI_ERROR);
    CHECK_CLASS(statuses[1].MPI_ERROR, MPI_ERR_TRUNCATE);
    CHECK_OK(statuses[2].MPI_ERROR);
    CHECK(in[2] == 2 && requests[1] == MPI_REQUEST_NULL);
}

static void requests_in_the_wrong_state(void)
{
    MPI_Request request = MPI_REQUEST_NULL, twice[2];
    CHECK_ERROR(MPI_Cancel(&request), MPI_ERR_REQUEST, "MPI_Cancel: request is MPI_REQUEST_NULL");
    CHECK_OK(MPI_Recv_init(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request));
    CHECK_OK(MPI_Start(&request));
    CHECK_ERROR(MPI_Start(&request), MPI_ERR_REQUEST, "active already");
    CHECK_ERROR(MPI_Pready(0, request), MPI_ERR_REQUEST, "not a partitioned send");
    CHECK_ERROR(MPI_Grequest_complete(request), MPI_ERR_REQUEST, "not a generalised request");
    CHECK_OK(MPI_Request_free(&request));

    CHECK_OK(MPI_Irecv(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request));
    CHECK_ERROR(MPI_Start(&request), MPI_ERR_REQUEST, "not persistent");
    twice[0] = twice[1] = request;
    CHECK_OK(MPI_Waitall(2, twice, MPI_STATUSES_IGNORE));
    CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_REQUEST, "MPI_Wait: request");
    CHECK_ERROR(MPI_Waitall(2, twice, MPI_STATUSES_IGNORE), MPI_ERR_REQUEST, "array_of_requests[1]");
}

static void stale_and_misplaced_handles(void)
{
    MPI_Comm comm, stale, successor;
    MPI_Group group;
    CHECK_OK(MPI_Comm_dup(WORLD, &comm));
    stale = comm;
    CHECK_OK(MPI_Comm_free(&comm));
    CHECK_OK(MPI_Comm_dup(WORLD, &successor));
    CHECK_ERROR(MPI_Comm_rank(stale, &value), MPI_ERR_COMM, "was freed");
    CHECK_ERROR(MPI_Comm_free(&stale), MPI_ERR_COMM, "MPI_Comm_free: comm");
    CHECK_OK(MPI_Comm_group(successor, &group));
    CHECK_ERROR(MPI_Comm_size(AS_HANDLE(MPI_Comm, group), &value), MPI_ERR_COMM, "not a communicator");
    CHECK_ERROR(MPI_Group_size(AS_HANDLE(MPI_Group, successor), &value), MPI_ERR_GROUP, "not a group");
    CHECK_OK(MPI_Group_free(&group));
    CHECK_OK(MPI_Comm_free(&successor));
    comm = WORLD;
    CHECK_ERROR(MPI_Comm_free(&comm), MPI_ERR_COMM, "predefined");
}

static void garbage_handles(void)
{
    uint64_t seed = 1;
    for (int i = 0; i < 2000; i++) {
        /* Half look like Keel's own, and name slots that are free or beyond the table. */
        intptr_t bits = i % 2 ? (intptr_t)(seed >> 3 | 1U << 31) : 0x70000000 + i / 2;
        check_random(&seed, 1);
        MPI_Request request = AS_HANDLE(MPI_Request, bits);
        MPI_Message message = AS_HANDLE(MPI_Message, bits);
        CHECK_CLASS(MPI_Send(&value, 1, MPI_INT, 0, 0, AS_HANDLE(MPI_Comm, bits)), MPI_ERR_COMM);
        CHECK_CLASS(MPI_Group_rank(AS_HANDLE(MPI_Group, bits), &value), MPI_ERR_GROUP);
        CHECK_CLASS(MPI_Test(&request, &value, MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
        CHECK_CLASS(MPI_Mrecv(&value, 1, MPI_INT, &message, MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
        CHECK_CLASS(MPI_Info_get_nkeys(AS_HANDLE(MPI_Info, bits), &value), MPI_ERR_INFO);
        CHECK_CLASS(MPI_Comm_set_errhandler(WORLD, AS_HANDLE(MPI_Errhandler, bits)), MPI_ERR_ERRHANDLER);
        CHECK_CLASS(MPI_Comm_delete_attr(WORLD, (int)bits), MPI_ERR_KEYVAL);
        CHECK_CLASS(MPI_Session_flush_buffer(AS_HANDLE(MPI_Session, bits)), MPI_ERR_SESSION);
    }
}

static void groups_and_constructors(void)
{
    MPI_Group world, group;
    MPI_Comm comm;
    CHECK_OK(MPI_Comm_group(WORLD, &world));
    CHECK_ERROR(MPI_Group_incl(world, 2, (int[]){1, 1}, &group), MPI_ERR_RANK, "comes twice");
    CHECK_ERROR(MPI_Group_excl(world, 1, &size, &group), MPI_ERR_RANK, "MPI_Group_excl: an element of ranks");
    CHECK_ERROR(MPI_Group_range_incl(world, 1, (int[][3]){{0, 1, 0}}, &group), MPI_ERR_ARG, "stride");
    CHECK_ERROR(MPI_Comm_create(MPI_COMM_SELF, world, &comm), MPI_ERR_GROUP, "not in comm");
    CHECK_ERROR(MPI_Comm_split(WORLD, -5, 0, &comm), MPI_ERR_ARG, "MPI_Comm_split: color");
    CHECK_ERROR(MPI_Comm_remote_size(WORLD, &value), MPI_ERR_COMM, "not an intercommunicator");
    /* Only the leader can see this one, and the others must not be left waiting. */
    CHECK_ERROR(MPI_Intercomm_create(WORLD, 0, WORLD, size, 0, &comm), MPI_ERR_RANK, "remote_leader");
    CHECK_ERROR(MPI_Intercomm_create(WORLD, 0, WORLD, 0, 0, &comm), MPI_ERR_RANK, "remote_leader");
    CHECK_OK(MPI_Group_free(&world));
}

static void the_rest(void)
{
    char key[MPI_MAX_INFO_KEY + 2] = {0};
    void *memory;
    MPI_Info info;
    CHECK_OK(MPI_Info_create(&info));
    CHECK_ERROR(MPI_Info_set(info, memset(key, 'k', sizeof key - 1), "v"), MPI_ERR_INFO_KEY,
                "MPI_Info_set: key");
    CHECK_ERROR(MPI_Info_delete(info, "absent"), MPI_ERR_INFO_NOKEY, "absent");
    CHECK_OK(MPI_Info_free(&info));
    CHECK_ERROR(MPI_Comm_set_attr(WORLD, MPI_TAG_UB, &value), MPI_ERR_KEYVAL, "MPI_Comm_set_attr: keyval");
    CHECK_ERROR(MPI_Alloc_mem((MPI_Aint)1 << 60, MPI_INFO_NULL, &memory), MPI_ERR_NO_MEM, "MPI_Alloc_mem");
    CHECK_ERROR(MPI_Free_mem(&value), MPI_ERR_BASE, "MPI_Free_mem: base");
    CHECK_ERROR(MPI_Error_class(-4, &value), MPI_ERR_ARG, "MPI_Error_class: errorcode");
    CHECK_ERROR(MPI_Init(NULL, NULL), MPI_ERR_OTHER, "only once");
}

SCENARIOS(point_to_point, truncation_keeps_what_fits, error_among_many_is_in_its_status,
          requests_in_the_wrong_state, stale_and_misplaced_handles, garbage_handles, groups_and_constructors,
          the_rest)
