/* Heat spreading through a square plate, from a torch that circles over it. The edges stay cold.
 *
 *     heat [SIZE [STEPS [PICTURE]]]
 *
 * Each rank owns a strip of rows, and swaps its border rows with its neighbours at every step. Rank 0 prints
 * the progress, and at the end writes the plate to PICTURE, as a greyscale PGM.
 *
 * This is plain MPI, and runs under any implementation. Nothing in it saves state or handles failures. */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_SIZE = 32768, REPORTS = 10, STEPS_PER_LAP = 4000 };

static const double DIFFUSIVITY = 0.2; /* the scheme is stable up to 0.25 */

struct strip {
    int size;      /* the plate has size x size cells */
    int first_row; /* of the plate */
    int rows;      /* not counting the ghost rows, 0 and rows + 1 */
    int up, down;  /* the neighbouring ranks */
    double *now, *next;
};

static void *allocate(size_t count, size_t each)
{
    void *memory = calloc(count, each);
    if (!memory) {
        fprintf(stderr, "heat: out of memory\n");
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
        exit(EXIT_FAILURE);
    }
    return memory;
}

static int first_row_of(int rank, int ranks, int size)
{
    return (int)((long)size * rank / ranks);
}

/* Each row has a ghost cell at both ends, so its own are 1 to size. */
static double *row_of(const struct strip *strip, double *cells, int row)
{
    return cells + (size_t)row * (strip->size + 2);
}

static struct strip make_strip(int size, int rank, int ranks)
{
    struct strip strip = {
        .size = size,
        .first_row = first_row_of(rank, ranks, size),
        .rows = first_row_of(rank + 1, ranks, size) - first_row_of(rank, ranks, size),
        .up = rank > 0 ? rank - 1 : MPI_PROC_NULL,
        .down = rank < ranks - 1 ? rank + 1 : MPI_PROC_NULL,
    };
    size_t cells = (size_t)(strip.rows + 2) * (size + 2);
    strip.now = allocate(cells, sizeof(double));
    strip.next = allocate(cells, sizeof(double));
    /* Lukewarm, since heat that spreads into zeros makes subnormal numbers, which are slow. */
    for (int row = 1; row <= strip.rows; row++) {
        for (int column = 1; column <= size; column++)
            row_of(&strip, strip.now, row)[column] = 1;
    }
    return strip;
}

static void swap_borders(const struct strip *strip)
{
    int count = strip->size + 2;
    MPI_Sendrecv(row_of(strip, strip->now, 1), count, MPI_DOUBLE, strip->up, 0,
                 row_of(strip, strip->now, strip->rows + 1), count, MPI_DOUBLE, strip->down, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(row_of(strip, strip->now, strip->rows), count, MPI_DOUBLE, strip->down, 1,
                 row_of(strip, strip->now, 0), count, MPI_DOUBLE, strip->up, 1, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
}

static void diffuse(struct strip *strip)
{
    for (int row = 1; row <= strip->rows; row++) {
        const double *above = row_of(strip, strip->now, row - 1);
        const double *here = row_of(strip, strip->now, row);
        const double *below = row_of(strip, strip->now, row + 1);
        double *next = row_of(strip, strip->next, row);
        for (int i = 1; i <= strip->size; i++)
            next[i] = here[i] + DIFFUSIVITY * (above[i] + below[i] + here[i - 1] + here[i + 1] - 4 * here[i]);
    }
    double *old = strip->now;
    strip->now = strip->next;
    strip->next = old;
}

static void apply_torch(const struct strip *strip, long step)
{
    double angle = 2 * acos(-1) * (double)(step % STEPS_PER_LAP) / STEPS_PER_LAP;
    int row = (int)(strip->size * (0.5 + 0.3 * sin(angle))) - strip->first_row + 1;
    int column = (int)(strip->size * (0.5 + 0.3 * cos(angle))) + 1;
    if (row >= 1 && row <= strip->rows)
        row_of(strip, strip->now, row)[column] += 100;
}

/* Of the whole plate, on every rank. */
static void measure(const struct strip *strip, double *mean, double *hottest)
{
    double sum = 0;
    double most = 0;
    for (int row = 1; row <= strip->rows; row++) {
        const double *cells = row_of(strip, strip->now, row);
        for (int column = 1; column <= strip->size; column++) {
            sum += cells[column];
            most = fmax(most, cells[column]);
        }
    }
    MPI_Allreduce(&sum, mean, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    MPI_Allreduce(&most, hottest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    *mean /= (double)strip->size * strip->size;
}

/* The plate in shades of grey on rank 0, and NULL on the others. */
static unsigned char *gather_picture(const struct strip *strip, int rank, int ranks)
{
    int size = strip->size;
    double mean;
    double hottest;
    measure(strip, &mean, &hottest);
    unsigned char *mine = allocate((size_t)strip->rows * size, 1);
    for (int row = 0; row < strip->rows; row++) {
        const double *cells = row_of(strip, strip->now, row + 1) + 1;
        for (int column = 0; column < size; column++)
            mine[row * size + column] = (unsigned char)(255 * log1p(cells[column]) / log1p(hottest + 1));
    }

    int *counts = allocate(ranks, sizeof(int));
    int *starts = allocate(ranks, sizeof(int));
    for (int other = 0; other < ranks; other++) {
        starts[other] = first_row_of(other, ranks, size) * size;
        counts[other] = first_row_of(other + 1, ranks, size) * size - starts[other];
    }
    unsigned char *all = rank == 0 ? allocate((size_t)size * size, 1) : NULL;
    MPI_Gatherv(mine, strip->rows * size, MPI_BYTE, all, counts, starts, MPI_BYTE, 0, MPI_COMM_WORLD);
    free(starts);
    free(counts);
    free(mine);
    return all;
}

static int write_picture(const char *path, const unsigned char *pixels, int size)
{
    FILE *file = fopen(path, "wb");
    if (file) {
        fprintf(file, "P5\n%d %d\n255\n", size, size);
        size_t rows = fwrite(pixels, size, size, file);
        if (fclose(file) == 0 && rows == (size_t)size)
            return EXIT_SUCCESS;
    }
    perror(path);
    return EXIT_FAILURE;
}

/* 0 if the text is not a number. */
static long number(const char *text)
{
    char *end;
    long value = strtol(text, &end, 10);
    return *end ? 0 : value;
}

int main(int argc, char **argv)
{
    int rank;
    int ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    long size = argc > 1 ? number(argv[1]) : 1024;
    long steps = argc > 2 ? number(argv[2]) : STEPS_PER_LAP;
    if (argc > 4 || size < ranks || size > MOST_SIZE || steps < 1) {
        if (rank == 0)
            fprintf(stderr, "usage: heat [SIZE [STEPS [PICTURE]]], with SIZE from %d to %d\n", ranks,
                    MOST_SIZE);
        MPI_Finalize();
        return 2;
    }

    struct strip strip = make_strip((int)size, rank, ranks);
    long report_every = steps < REPORTS ? 1 : steps / REPORTS;
    for (long step = 1; step <= steps; step++) {
        apply_torch(&strip, step);
        swap_borders(&strip);
        diffuse(&strip);
        if (step % report_every != 0 && step != steps)
            continue;
        double mean;
        double hottest;
        measure(&strip, &mean, &hottest);
        if (rank == 0) {
            printf("step %6ld   mean %.15f   hottest %.13f\n", step, mean, hottest);
            fflush(stdout);
        }
    }

    unsigned char *picture = argc > 3 ? gather_picture(&strip, rank, ranks) : NULL;
    int status = picture ? write_picture(argv[3], picture, strip.size) : EXIT_SUCCESS;
    free(picture);
    free(strip.now);
    free(strip.next);
    MPI_Finalize();
    return status;
}
