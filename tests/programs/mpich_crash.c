/* A program for keel replay, whose fault depends on the order of messages.
 *
 *     mpich_crash fault|abort|none ORDER [ROUNDS]
 *
 * After ROUNDS of long messages round a ring, the workers each send rank 0 one report, in the order that
 * ORDER gives as digits. Rank 0 takes them from any source, and its fault strikes if the last worker's comes
 * first. It also reads its input, keeps a diary and rewrites a file. With "gate" in its folder, it waits
 * halfway until that is gone. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { TAG_RING = 5, TAG_TURN, TAG_REPORT, RING_WORDS = 20000 };

struct table {
    int rows[10];
};

static struct table *volatile table;
static int rank, size;

static void *idle(void *unused)
{
    for (;;)
        pause();
    return unused;
}

static long go_round(int rounds)
{
    static long out[RING_WORDS], in[RING_WORDS];
    for (int round = 0; round < rounds; round++) {
        out[0] = in[0] + rank + (long)(MPI_Wtime() * 1e9) % 1000;
        MPI_Sendrecv(out, RING_WORDS, MPI_LONG, (rank + 1) % size, TAG_RING, in, RING_WORDS, MPI_LONG,
                     MPI_ANY_SOURCE, TAG_RING, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    return in[0];
}

static __attribute__((noinline)) void enter_report(int source, int value)
{
    if (source != size - 1 && !table)
        table = calloc(1, sizeof *table);
    table->rows[source] = value; /* NOLINT(clang-analyzer-core.NullDereference): the fault */
}

static __attribute__((noinline)) void collect(const char *ending, FILE *diary)
{
    for (int count = 1; count < size; count++) {
        int value;
        MPI_Status status;
        MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, TAG_REPORT, MPI_COMM_WORLD, &status);
        printf("report %d from rank %d\n", value, status.MPI_SOURCE);
        fprintf(diary, "report from rank %d\n", status.MPI_SOURCE);
        fflush(diary);
        if (!strcmp(ending, "abort"))
            MPI_Abort(MPI_COMM_WORLD, 7);
        if (!strcmp(ending, "fault"))
            enter_report(status.MPI_SOURCE, value);
    }
}

/* A synchronous send, so that the next report comes after this one. */
static __attribute__((noinline)) void report(const char *order)
{
    const char *turn = strchr(order, '0' + rank);
    const int value = 100 + rank;
    if (turn > order)
        MPI_Recv(NULL, 0, MPI_INT, turn[-1] - '0', TAG_TURN, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Ssend(&value, 1, MPI_INT, 0, TAG_REPORT, MPI_COMM_WORLD);
    if (turn[1])
        MPI_Send(NULL, 0, MPI_INT, turn[1] - '0', TAG_TURN, MPI_COMM_WORLD);
}

/* What it prints shows whether the files were as at the checkpoint. */
static void use_files(FILE *diary)
{
    char line[64] = "", old[64] = "";
    FILE *counter = fopen("counter", "r");
    if (counter && fgets(old, sizeof old, counter) && fgets(line, sizeof line, stdin))
        printf("counter %ld, diary at %ld, input %s", strtol(old, NULL, 10),
               (long)lseek(fileno(diary), 0, SEEK_END), line);
    FILE *next = fopen("counter.new", "wx");
    if (!next || fprintf(next, "%ld\n", strtol(old, NULL, 10) + 1) < 0 || fclose(next) ||
        rename("counter.new", "counter"))
        MPI_Abort(MPI_COMM_WORLD, 9);
    if (counter)
        fclose(counter);
    printf("%s\n", unlink("scrap") ? "no scrap" : "scrap removed");
}

int main(int argc, char **argv)
{
    pthread_t thread;
    int provided;
    pthread_create(&thread, NULL, idle, NULL);
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const int rounds = argc > 3 ? (int)strtol(argv[3], NULL, 10) : 2;
    FILE *diary = rank || getenv("WITHOUT_FILES") ? fopen("/dev/null", "a") : fopen("diary", "a");
    go_round(rounds);
    if (!rank && !access("gate", F_OK)) {
        puts("at the gate");
        while (!access("gate", F_OK))
            usleep(1000);
    }
    printf("rank %d has %ld\n", rank, go_round(rounds));
    if (!rank && !getenv("WITHOUT_FILES"))
        use_files(diary);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank)
        report(argv[2]);
    else
        collect(argv[1], diary);
    fclose(diary);
    MPI_Finalize();
    return 0;
}
