/* The beginning and the end of MPI. The argument says which way to take. */
#include "check.h"

enum { LONG_COUNT = 1 << 18 };

static int values[2][LONG_COUNT];

static int say_goodbye(MPI_Comm comm, int key, void *value, void *state)
{
    (void)comm, (void)key, (void)state;
    int finalised;
    MPI_Finalized(&finalised);
    if (check_rank(MPI_COMM_WORLD) == 0 && !finalised)
        puts(value);
    return MPI_Barrier(MPI_COMM_WORLD);
}

static void leave_word(const char *word)
{
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, say_goodbye, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, (void *)word);
    MPI_Comm_free_keyval(&key);
}

/* Rank 0 goes into MPI_Finalize with a freed and a buffered send that have not left. */
static void leave_sends_behind(void)
{
    if (check_rank(MPI_COMM_WORLD) == 0) {
        MPI_Request request;
        values[0][LONG_COUNT - 1] = 7;
        MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
        MPI_Bsend(values[0], LONG_COUNT, MPI_INT, 1, 0, MPI_COMM_WORLD);
        MPI_Isend(values[0], LONG_COUNT, MPI_INT, 1, 1, MPI_COMM_WORLD, &request);
        MPI_Request_free(&request);
        MPI_Send(NULL, 0, MPI_INT, 1, 2, MPI_COMM_WORLD);
        return;
    }
    MPI_Recv(NULL, 0, MPI_INT, 0, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int tag = 0; tag < 2; tag++) {
        MPI_Recv(values[tag], LONG_COUNT, MPI_INT, 0, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        printf("got %d\n", values[tag][LONG_COUNT - 1]);
    }
}

/* More bytes than an int can count, from and into a little memory that the types cover many times. */
static void send_beyond_two_gib(void)
{
    const MPI_Count bytes = ((MPI_Count)1 << 31) + sizeof values[0];
    MPI_Datatype block, repeated;
    MPI_Type_contiguous(sizeof values[0], MPI_BYTE, &block);
    MPI_Type_create_resized(block, 0, 0, &repeated);
    MPI_Type_commit(&repeated);
    if (check_rank(MPI_COMM_WORLD) == 0) {
        values[0][LONG_COUNT - 1] = 7;
        MPI_Send_c(values[0], bytes / (MPI_Count)sizeof values[0], repeated, 1, 0, MPI_COMM_WORLD);
        return;
    }
    MPI_Status status;
    MPI_Count count;
    MPI_Recv_c(values[0], bytes / (MPI_Count)sizeof values[0], repeated, 0, 0, MPI_COMM_WORLD, &status);
    MPI_Get_count_c(&status, MPI_BYTE, &count);
    printf("got %d in %lld bytes\n", values[0][LONG_COUNT - 1], (long long)count);
}

static void use_session_alone(void)
{
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    int one = 1, sum, initialised;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, comm);
    MPI_Initialized(&initialised);
    CHECK(!initialised);
    if (check_rank(comm) == 0)
        printf("%d in a session\n", sum);
    MPI_Group_free(&group);

    /* The session ends with this message still in the buffer of a communicator that was not freed. */
    MPI_Comm_attach_buffer(comm, MPI_BUFFER_AUTOMATIC, 0);
    if (check_rank(comm) == 0)
        MPI_Bsend(values[0], LONG_COUNT, MPI_INT, 1, 0, comm);
    MPI_Barrier(comm);
    if (check_rank(comm) == 1)
        MPI_Recv(values[0], LONG_COUNT, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
    MPI_Session_finalize(&session);
}

static void fail_on_rank_one(const char *way)
{
    if (check_rank(MPI_COMM_WORLD) != 1)
        return;
    if (strcmp(way, "fatal") == 0)
        MPI_Send(values, 1, MPI_INT, 5, 0, MPI_COMM_WORLD);
    if (strncmp(way, "abort", 5) == 0)
        MPI_Abort(MPI_COMM_WORLD, (int)strtol(way + 5, NULL, 10));
}

int main(int argc, char **argv)
{
    CHECK_EQ(argc, 2);
    const char *way = argv[1];
    if (strcmp(way, "early") == 0)
        check_rank(MPI_COMM_WORLD);
    if (strcmp(way, "sessions") == 0) {
        use_session_alone();
        use_session_alone();
    }
    MPI_Init(&argc, &argv);
    fail_on_rank_one(way);
    if (strcmp(way, "callbacks") == 0) {
        leave_word("first");
        leave_word("second");
    }
    if (strcmp(way, "drain") == 0)
        leave_sends_behind();
    if (strcmp(way, "large") == 0)
        send_beyond_two_gib();
    MPI_Finalize();
    if (strcmp(way, "late") == 0)
        MPI_Barrier(MPI_COMM_WORLD);
    return 0;
}
