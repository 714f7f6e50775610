/* Memory for an arena's file, and what it costs. */
#ifndef KEEL_TRANSPORT_BACKING_H
#define KEEL_TRANSPORT_BACKING_H

#include "log/arena.h"

/* Starts as zeros. */
struct keel_backing {
    uint64_t huge_ns, small_ns; /* what a huge page's worth cost last, either way */
    _Atomic uint64_t *bill_ns;  /* NULL, or where to add the time that the job loses... */
    unsigned ranks_per_core;    /* ... if this many ranks take turns to grow their logs */
};

/* Allocating through the file reports a lack of memory, where a first touch would raise SIGBUS. */
bool keel_backing_allocate(int fd, size_t offset, size_t bytes);

/* The same for a range that is mapped at `start`, which then takes no faults either. Leaves errno alone. */
bool keel_backing_get(struct keel_backing *backing, int fd, size_t offset, char *start, size_t bytes);

#endif
