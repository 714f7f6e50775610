/* For programs that check keel.h. They use MPI beside it, to set the scene. */
#ifndef KEEL_TESTS_PROGRAMS_NATIVE_H
#define KEEL_TESTS_PROGRAMS_NATIVE_H

#include <inttypes.h>
#include <keel.h>

#include "check.h"

#define OK(call) CHECK_EQ(call, KEEL_SUCCESS)

/* The acknowledgements that have come with one context. */
struct acks {
    int count;
    keel_ack last;
};

static inline void note_ack(const keel_ack *ack, void *acks)
{
    *(struct acks *)acks = (struct acks){((struct acks *)acks)->count + 1, *ack};
}

static inline void await(const int *count, int wanted)
{
    while (*count < wanted)
        CHECK(keel_wait() >= 0);
}

static inline void check_acks(const struct acks *acks, int count, keel_result result, keel_end end, int peer)
{
    CHECK_EQ(acks->count, count);
    CHECK_EQ(acks->last.result, result);
    CHECK_EQ(acks->last.end, end);
    CHECK_EQ(acks->last.peer, peer);
}

static inline unsigned char pattern(int seed, size_t index)
{
    return (unsigned char)((index + (size_t)seed * 977) * 0x9e3779b1U >> 13);
}

static inline void *fill(void *memory, size_t bytes, int seed)
{
    CHECK(memory);
    for (size_t i = 0; i < bytes; i++)
        ((unsigned char *)memory)[i] = pattern(seed, i);
    return memory;
}

static inline void *make(size_t bytes, int seed)
{
    return fill(malloc(bytes + 1), bytes, seed);
}

/* The memory holds the seed's pattern from `first` on. */
static inline void check_pattern(const void *memory, size_t bytes, int seed, size_t first)
{
    size_t same = 0;
    while (same < bytes && ((const unsigned char *)memory)[same] == pattern(seed, first + same))
        same++;
    CHECK_EQ(same, bytes);
}

static inline int neighbour(int step)
{
    return (keel_rank() + keel_size() + step) % keel_size();
}

/* Collective: the descriptor of the rank that is `step` further on. */
static inline keel_descriptor swap(keel_descriptor mine, int step)
{
    MPI_Sendrecv_replace(&mine, sizeof mine, MPI_BYTE, neighbour(-step), 0, neighbour(step), 0,
                         MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return mine;
}

/* Collective: prints the job's counters as JSON. */
static inline void print_counters(void)
{
    static const struct {
        const char *name;
        keel_counter counter;
    } shown[] = {{"copy", KEEL_COPY_TRANSFERS},     {"frames", KEEL_FRAME_TRANSFERS},
                 {"cma", KEEL_CMA_TRANSFERS},       {"rdma", KEEL_RDMA_TRANSFERS},
                 {"remote", KEEL_REMOTE_TRANSFERS}, {"remote_bytes", KEEL_REMOTE_BYTES},
                 {"turned", KEEL_TURNED_TRANSFERS}, {"registrations", KEEL_NETWORK_REGISTRATIONS}};
    for (size_t i = 0; i < sizeof shown / sizeof *shown; i++) {
        uint64_t count = keel_count(shown[i].counter);
        MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
        if (keel_rank() == 0)
            printf("%s\"%s\": %" PRIu64, i ? ", " : "{", shown[i].name, count);
    }
    if (keel_rank() == 0)
        puts("}");
}

#endif
