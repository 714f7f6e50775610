/* A job for the sweeps, in stages. Before each, rank 0 says so and waits for a line of input. Each stage uses
 * messages, datatypes, communicators, a window and files, and all of it goes into the digest that ends the
 * output.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { STAGES = 4, WORDS = 40000, EARLY_MESSAGES = 12 };

static int rank, ranks;
static uint64_t digest, out[WORDS], in[WORDS];

static void mix(uint64_t value)
{
    digest = (digest ^ value) * 0x100000001b3U + 1;
}

static void insist(int holds, const char *what)
{
    if (holds)
        return;
    perror(what);
    MPI_Abort(MPI_COMM_WORLD, 9);
}

/* Enough to fill the smallest log, and messages that come before their receives. */
static void exchange(MPI_Comm comm)
{
    const int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
    MPI_Datatype alternate;
    MPI_Request requests[EARLY_MESSAGES];
    MPI_Type_vector(WORDS / 2, 1, 2, MPI_UINT64_T, &alternate);
    MPI_Type_commit(&alternate);
    for (int i = 0; i < WORDS; i++)
        out[i] = digest + (uint64_t)i;
    for (int round = 0; round < 5; round++) {
        MPI_Sendrecv(out, 1, alternate, next, 0, in, WORDS / 2, MPI_UINT64_T, previous, 0, comm,
                     MPI_STATUS_IGNORE);
        mix(in[round] + in[WORDS / 2 - 1]);
    }
    MPI_Type_free(&alternate);
    for (int tag = 0; tag < EARLY_MESSAGES; tag++)
        MPI_Issend(&out[tag], 1, MPI_UINT64_T, next, tag, comm, &requests[tag]);
    for (int tag = EARLY_MESSAGES; tag-- > 0; mix(in[0]))
        MPI_Recv(in, 1, MPI_UINT64_T, previous, tag, comm, MPI_STATUS_IGNORE);
    for (int tag = 0; tag < EARLY_MESSAGES; tag++)
        MPI_Wait(&requests[tag], MPI_STATUS_IGNORE);
}

static void put(MPI_Comm comm)
{
    uint64_t exposed = 0, given = digest;
    MPI_Win window;
    MPI_Win_create(&exposed, sizeof exposed, 1, MPI_INFO_NULL, comm, &window);
    MPI_Win_fence(0, window);
    MPI_Put(&given, 1, MPI_UINT64_T, (rank + 1) % ranks, 0, 1, MPI_UINT64_T, window);
    MPI_Win_fence(0, window);
    mix(exposed);
    MPI_Win_free(&window);
}

/* What is read here is wrong unless each recovery has put the file back. */
static void update_file(void)
{
    char name[32];
    uint64_t old = 0;
    snprintf(name, sizeof name, "tally.%d", rank);
    const int fd = open(name, O_RDWR | O_CREAT, 0600);
    insist(fd >= 0 && read(fd, &old, sizeof old) >= 0, name);
    mix(old + (uint64_t)lseek(fd, 0, SEEK_END));
    insist(write(fd, &digest, sizeof digest) > 0 && pwrite(fd, &digest, sizeof digest, 0) > 0 && !close(fd),
           name);
}

int main(int count, char **arguments)
{
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    mix((uint64_t)rank);
    for (int stage = 1; stage <= STAGES; stage++) {
        MPI_Comm comm;
        if (rank == 0) {
            printf("before stage %d\n", stage);
            fflush(stdout);
            getchar();
        }
        MPI_Comm_split(MPI_COMM_WORLD, 0, rank, &comm);
        exchange(comm);
        put(comm);
        update_file();
        MPI_Allreduce(&digest, out, 1, MPI_UINT64_T, MPI_SUM, comm);
        mix(out[0]);
        MPI_Comm_free(&comm);
    }
    if (rank == 0)
        printf("digest %016" PRIx64 "\n", digest);
    return MPI_Finalize();
}
