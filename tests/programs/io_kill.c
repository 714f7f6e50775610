/* A rank dies once in the middle of a write. In each round every rank adds 1 to its own longs in the
 * file "data", or appends a record to it, so a round that was done twice or not at all shows.
 *
 * usage: io_kill blocks|interleaved|atomic|shared|ordered VICTIM MARKER */
#include <stdbool.h>

#include "check.h"
#include "trap.h"

/* More than Keel packs at a time, so that some of the write is in the file at the death. */
enum { COUNT = 3 << 16, ROUNDS = 4, FATAL_ROUND = 2 };

static int rank, size;
static const char *how;
static long values[COUNT][2];
static MPI_Datatype spaced;

static bool is(const char *name)
{
    return strcmp(how, name) == 0;
}

static void set_view(MPI_File file)
{
    MPI_Datatype filetype = MPI_LONG;
    MPI_Offset first = is("shared") || is("ordered") ? 0 : (MPI_Offset)rank * COUNT;
    if (is("interleaved")) {
        MPI_Type_create_resized(MPI_LONG, 0, size * (MPI_Aint)sizeof(long), &filetype);
        MPI_Type_commit(&filetype);
        first = rank;
    }
    CHECK_OK(MPI_File_set_view(file, first * (MPI_Offset)sizeof(long), MPI_LONG, filetype, "native",
                               MPI_INFO_NULL));
    CHECK_OK(MPI_File_set_atomicity(file, is("atomic")));
}

static void prepare(MPI_File file, int round)
{
    bool appending = is("shared") || is("ordered");
    if (!appending)
        CHECK_OK(MPI_File_read_at(file, 0, values, COUNT, spaced, MPI_STATUS_IGNORE));
    for (int i = 0; i < COUNT; i++)
        values[i][0] = appending ? round * size + rank : values[i][0] + 1;
}

static int store(MPI_File file)
{
    if (is("shared"))
        return MPI_File_write_shared(file, values, COUNT, spaced, MPI_STATUS_IGNORE);
    if (is("ordered"))
        return MPI_File_write_ordered(file, values, COUNT, spaced, MPI_STATUS_IGNORE);
    if (is("interleaved"))
        return MPI_File_write_at_all(file, 0, values, COUNT, spaced, MPI_STATUS_IGNORE);
    return MPI_File_write_at(file, 0, values, COUNT, spaced, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    CHECK_EQ(argc, 4);
    how = argv[1];
    rank = check_rank(MPI_COMM_WORLD);
    size = check_size(MPI_COMM_WORLD);
    MPI_Type_create_resized(MPI_LONG, 0, sizeof *values, &spaced);
    MPI_Type_commit(&spaced);

    MPI_File file;
    CHECK_OK(MPI_File_open(MPI_COMM_WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file));
    set_view(file);
    for (int round = 0; round < ROUNDS; round++) {
        prepare(file, round);
        if (round == FATAL_ROUND && rank == strtol(argv[2], NULL, 10))
            trap_set(values + COUNT - COUNT / 8, argv[3]);
        CHECK_OK(store(file));
    }
    CHECK_OK(MPI_File_close(&file));
    return MPI_Finalize();
}
