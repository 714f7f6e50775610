/* Ranks that hold memory and do next to nothing, to be checkpointed and killed. They change a word of every
 * 64 KiB all the time, so that a checkpoint has all of it to write.
 *
 *     ballast MEBIBYTES FILE        runs until FILE exists */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { NAP_US = 500, CHANGED_EVERY = (64 << 10) / sizeof(uint64_t) };

static uint64_t word_at(size_t index)
{
    return (index + 1) * 0x9e3779b97f4a7c15U;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    size_t words = argc == 3 ? (strtoul(argv[1], NULL, 10) << 20) / sizeof(uint64_t) : 0;
    uint64_t *memory = words ? malloc(words * sizeof *memory) : NULL;
    if (!memory) {
        fprintf(stderr, "usage: ballast MEBIBYTES FILE, with that much memory free\n");
        return MPI_Abort(MPI_COMM_WORLD, 2);
    }
    for (size_t i = 0; i < words; i++)
        memory[i] = word_at(i);

    uint64_t steps = 0;
    for (int stop = 0; !stop; steps++) {
        for (size_t i = 0; i < words; i += CHANGED_EVERY)
            memory[i]++;
        usleep(NAP_US);
        int seen = access(argv[2], F_OK) == 0;
        MPI_Allreduce(&seen, &stop, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
    }

    int wrong = 0;
    for (size_t i = 0; i < words; i++)
        wrong |= memory[i] != word_at(i) + (i % CHANGED_EVERY ? 0 : steps);
    free(memory);
    MPI_Finalize();
    return wrong;
}
