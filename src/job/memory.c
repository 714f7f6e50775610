#include "job/memory.h"

#include <ev.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

void *keel_needed(void *allocated)
{
    if (!allocated) {
        fputs("keel: out of memory; if the job has taken a checkpoint, keel resume can go on from that\n",
              stderr);
        _Exit(1);
    }
    return allocated;
}

static void *allocate_for_json(size_t bytes)
{
    return keel_needed(malloc(bytes));
}

static void *allocate_for_loop(void *memory, long bytes)
{
    if (bytes)
        return keel_needed(realloc(memory, (size_t)bytes));
    free(memory);
    return NULL;
}

void keel_memory_guard_libraries(void)
{
    json_set_alloc_funcs(allocate_for_json, free);
    ev_set_allocator(allocate_for_loop);
}
