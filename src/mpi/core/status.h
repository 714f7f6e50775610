/* What an MPI_Status holds beyond its public fields: a size in bytes, and whether it was cancelled. */
#ifndef KEEL_MPI_CORE_STATUS_H
#define KEEL_MPI_CORE_STATUS_H

#include <string.h>

#include "mpi/core/call.h"

/* Two ints, used as MPICH uses them: the low half of the size, then the rest above the cancelled bit. */
#ifdef KEEL_ABI_MPICH
enum { KEEL_STATUS_HIDDEN_OFFSET = 0 };
#else
enum { KEEL_STATUS_HIDDEN_OFFSET = 3 * sizeof(int) };
#endif

static inline void keel_status_set_hidden(MPI_Status *status, uint64_t bytes, bool cancelled)
{
    uint32_t words[2] = {(uint32_t)bytes, (uint32_t)(bytes >> 32) << 1 | cancelled};
    memcpy((char *)status + KEEL_STATUS_HIDDEN_OFFSET, words, sizeof words);
}

static inline uint32_t keel_status_word(const MPI_Status *status, size_t index)
{
    uint32_t words[2];
    memcpy(words, (const char *)status + KEEL_STATUS_HIDDEN_OFFSET, sizeof words);
    return words[index];
}

static inline MPI_Count keel_status_bytes(const MPI_Status *status)
{
    return (MPI_Count)((uint64_t)(keel_status_word(status, 1) >> 1) << 32 | keel_status_word(status, 0));
}

static inline bool keel_status_cancelled(const MPI_Status *status)
{
    return keel_status_word(status, 1) & 1;
}

static inline void keel_status_set_bytes(MPI_Status *status, MPI_Count bytes)
{
    keel_status_set_hidden(status, (uint64_t)bytes, keel_status_cancelled(status));
}

/* Sets all but MPI_ERROR, as a completion does. `status` may be MPI_STATUS_IGNORE. */
static inline void keel_status_fill(MPI_Status *status, int source, int tag, uint64_t bytes)
{
    if (status == MPI_STATUS_IGNORE)
        return;
    status->MPI_SOURCE = source;
    status->MPI_TAG = tag;
    keel_status_set_hidden(status, bytes, false);
}

/* A status to be filled, which may be MPI_STATUS_IGNORE. */
static inline bool keel_arg_status_out(struct keel_call *call, const MPI_Status *status)
{
    return status == MPI_STATUS_IGNORE ? keel_call_ok(call) : keel_arg_pointer(call, status, "status");
}

/* A status that must be there. */
static inline bool keel_arg_status(struct keel_call *call, const MPI_Status *status)
{
    if (KEEL_UNLIKELY(status == MPI_STATUS_IGNORE)) {
        keel_call_fail(call, MPI_ERR_ARG, "status is MPI_STATUS_IGNORE");
        return false;
    }
    return keel_arg_pointer(call, status, "status");
}

#endif
