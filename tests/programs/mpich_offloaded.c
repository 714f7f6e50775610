/* Rounds of the collectives that aggregators take, on several communicators. Each rank prints a digest of the
 * bits of all its results.          usage: mpich_offloaded ROUNDS COUNT
 *
 * The last rank stops at the gate "round" before round 1; at "operand", when Keel reads the middle of its
 * operand for the allreduce, and at "result", when Keel writes there. So the last two hold an operation in
 * its middle. */
#include <inttypes.h>
#include <signal.h>
#include <sys/mman.h>

#include "check.h"
#include "gate.h"

enum { PAGE_BYTES = 4096, GATED_ROUND = 1 };

static int rank, size, count;
static double *operand, *result;
static uint64_t seed, digest;

static char *middle_page(const double *buffer)
{
    return (char *)buffer + (size_t)count / 2 * sizeof *buffer / PAGE_BYTES * PAGE_BYTES;
}

static void on_fault(int signal, siginfo_t *fault, void *context)
{
    (void)signal, (void)context;
    char *page = (char *)fault->si_addr - (uintptr_t)fault->si_addr % PAGE_BYTES;
    gate_wait(page == middle_page(operand) ? "operand" : "result", rank);
    syscall(SYS_mprotect, page, PAGE_BYTES, PROT_READ | PROT_WRITE);
}

/* Their magnitudes differ so much that a sum shows its bracketing. */
static void draw_operand(void)
{
    for (int i = 0; i < count; i++)
        operand[i] = (check_random(&seed, 1 << 30) - (1 << 29)) / (1.0 + check_random(&seed, 1 << 20));
}

static void absorb_result(void)
{
    for (int i = 0; i < count; i++) {
        uint64_t bits;
        memcpy(&bits, &result[i], sizeof bits);
        digest = (digest ^ bits ^ digest >> 29) * 0x9e3779b97f4a7c15U;
    }
}

static void subtract(void *in, void *inout, int *length,
                     MPI_Datatype *type) /* NOLINT(*-non-const-parameter) */
{
    (void)type;
    for (int i = 0; i < *length; i++)
        ((double *)inout)[i] = ((double *)in)[i] - ((double *)inout)[i];
}

/* Four calls. */
static void run_round(MPI_Comm comm, int root, int gated)
{
    draw_operand();
    if (gated)
        CHECK(!mprotect(middle_page(operand), PAGE_BYTES, PROT_NONE) &&
              !mprotect(middle_page(result), PAGE_BYTES, PROT_NONE));
    MPI_Allreduce(operand, result, count, MPI_DOUBLE, MPI_SUM, comm);
    absorb_result();
    draw_operand();
    MPI_Reduce(operand, result, count, MPI_DOUBLE, MPI_SUM, root, comm);
    MPI_Bcast(result, count, MPI_DOUBLE, root, comm);
    absorb_result();
    MPI_Barrier(comm);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    CHECK_EQ(argc, 3);
    const int rounds = (int)strtol(argv[1], NULL, 10);
    count = (int)strtol(argv[2], NULL, 10);
    seed = (uint64_t)(rank = check_rank(MPI_COMM_WORLD));
    size = check_size(MPI_COMM_WORLD);
    const size_t bytes = ((size_t)count * sizeof(double) / PAGE_BYTES + 1) * PAGE_BYTES;
    CHECK((operand = aligned_alloc(PAGE_BYTES, bytes)) && (result = aligned_alloc(PAGE_BYTES, bytes)) &&
          size >= 4);
    CHECK(!sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, NULL));

    MPI_Op own;
    MPI_Op_create(subtract, 0, &own);
    for (int round = 0; round < rounds; round++) {
        MPI_Comm half, both;
        if (round == GATED_ROUND && rank == size - 1)
            gate_wait("round", rank);
        run_round(MPI_COMM_WORLD, round % size, round == GATED_ROUND && rank == size - 1);
        MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half);
        run_round(half, 1, 0);
        MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - rank % 2, 0, &both);
        const int root = rank % 2 ? 0 : rank ? MPI_PROC_NULL : MPI_ROOT;
        run_round(both, root, 0);
        MPI_Reduce(operand, result, count, MPI_DOUBLE, own, root, both);
        MPI_Allreduce(MPI_IN_PLACE, result, count, MPI_DOUBLE, own, MPI_COMM_WORLD);
        absorb_result();
        MPI_Comm_free(&both);
        MPI_Comm_free(&half);
    }
    printf("rank %d of %d has %016" PRIx64 "\n", rank, size, digest);
    return MPI_Finalize();
}
