/* MPI_Alloc_mem, and sums of addresses. */
#include <search.h>
#include <stdlib.h>

#include "mpi/bodies.h"
#include "mpi/info/info.h"

static void *allocations; /* a tree of those not yet freed, so that a bad base is an error */

static int compare_addresses(const void *a, const void *b)
{
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static size_t arg_alignment(struct keel_call *call, MPI_Info info)
{
    const char *text = keel_info_find(keel_arg_info(call, info), "mpi_minimum_memory_alignment");
    size_t asked = text ? strtoul(text, NULL, 10) : 0;
    bool power_of_two = (asked & (asked - 1)) == 0;
    return power_of_two ? keel_max(asked, KEEL_LINE_BYTES) : KEEL_LINE_BYTES;
}

int keel_mpi_alloc_mem(MPI_Aint size, MPI_Info info, void *baseptr)
{
    struct keel_call call = keel_call_begin("MPI_Alloc_mem");
    size_t alignment = arg_alignment(&call, info);
    if (size < 0)
        keel_call_fail(&call, MPI_ERR_ARG, "size is negative (%ld)", (long)size);
    if (!keel_arg_pointer(&call, baseptr, "baseptr"))
        return keel_call_end(&call);

    void *base = NULL;
    if (posix_memalign(&base, alignment, size ? (size_t)size : 1) == 0 &&
        tsearch(base, &allocations, compare_addresses)) {
        *(void **)baseptr = base;
    } else {
        free(base);
        keel_call_fail(&call, MPI_ERR_NO_MEM, "no memory for a size of %ld bytes", (long)size);
    }
    return keel_call_end(&call);
}

int keel_mpi_free_mem(void *base)
{
    struct keel_call call = keel_call_begin("MPI_Free_mem");
    if (base && keel_call_ok(&call)) {
        if (tdelete(base, &allocations, compare_addresses))
            free(base);
        else
            keel_call_fail(&call, MPI_ERR_BASE, "base (%p) is not from MPI_Alloc_mem, or was freed", base);
    }
    return keel_call_end(&call);
}

MPI_Aint keel_mpi_aint_add(MPI_Aint base, MPI_Aint disp)
{
    return (MPI_Aint)((uintptr_t)base + (uintptr_t)disp);
}

MPI_Aint keel_mpi_aint_diff(MPI_Aint addr1, MPI_Aint addr2)
{
    return (MPI_Aint)((uintptr_t)addr1 - (uintptr_t)addr2);
}
