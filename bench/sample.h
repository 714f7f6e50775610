/* Timing a step of an MPI program. */
#ifndef KEEL_BENCH_SAMPLE_H
#define KEEL_BENCH_SAMPLE_H

#include <mpi.h>
#include <stdlib.h>

enum { SAMPLES = 7 };

static inline int ascending(const void *left, const void *right)
{
    double difference = *(const double *)left - *(const double *)right;
    return (difference > 0) - (difference < 0);
}

static inline double sample_us(void (*step)(const void *subject), const void *subject, int steps)
{
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int done = 0; done < steps; done++)
        step(subject);
    return (MPI_Wtime() - start) * 1e6 / steps;
}

/* The median time of a step, over samples of `steps` each. One more comes first, to warm up. */
static inline double median_us(void (*step)(const void *subject), const void *subject, int steps)
{
    double samples[1 + SAMPLES];
    for (int i = 0; i <= SAMPLES; i++)
        samples[i] = sample_us(step, subject, steps);
    qsort(samples + 1, SAMPLES, sizeof samples[0], ascending);
    return samples[1 + SAMPLES / 2];
}

#endif
