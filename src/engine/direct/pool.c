/* The pool of registered memory: chunks of up to 64 equal blocks, each chunk one registration. */
#include <search.h>
#include <stdlib.h>

#include "engine/direct/state.h"

#define MOST_IDLE_BYTES (64 * KEEL_MIB)

/* A class for each power of two up to half a huge page, and the last for all larger sizes. */
enum { LEAST_BLOCK_SHIFT = 6, MOST_BLOCKS = 64, LARGE_CLASS = KEEL_POOL_CLASSES - 1 };

struct chunk {
    char *base;
    size_t bytes, block_bytes;
    int size_class;
    uint64_t vacant, all; /* a bit for each block */
    uint64_t allotted;    /* those that the program has from keel_alloc */
    unsigned buffers[MOST_BLOCKS];
    struct keel_pin *pin;
    struct keel_link among_roomy;
};

/* Chunks that overlap are equal. */
static int by_address(const void *left, const void *right)
{
    const struct chunk *a = left, *b = right;
    if ((uintptr_t)a->base < (uintptr_t)b->base)
        return (uintptr_t)b->base - (uintptr_t)a->base < a->bytes ? 0 : -1;
    return (uintptr_t)a->base - (uintptr_t)b->base < b->bytes ? 0 : 1;
}

static struct chunk *find(const struct keel_direct *direct, const void *address)
{
    struct chunk **node =
        tfind(&(struct chunk){.base = (char *)address, .bytes = 1}, &direct->chunks, by_address);
    return node ? *node : NULL;
}

struct keel_pin *keel_pool_pin(struct keel_direct *direct, const void *base, size_t bytes)
{
    const struct chunk *chunk = find(direct, base);
    if (!chunk)
        return NULL;
    const size_t offset = (size_t)((const char *)base - chunk->base);
    const bool within_block = !(chunk->vacant >> offset / chunk->block_bytes & 1) &&
                              bytes <= chunk->block_bytes - offset % chunk->block_bytes;
    return within_block ? chunk->pin : NULL;
}

bool keel_pool_note_buffer(struct keel_direct *direct, const void *base, int change)
{
    if (!keel_pool_pin(direct, base, 1))
        return false;
    struct chunk *chunk = find(direct, base);
    chunk->buffers[(size_t)((const char *)base - chunk->base) / chunk->block_bytes] += (unsigned)change;
    return true;
}

static void destroy(struct keel_direct *direct, struct chunk *chunk)
{
    if (chunk->base)
        tdelete(chunk, &direct->chunks, by_address);
    if (chunk->pin)
        keel_pin_drop(direct, chunk->pin);
    free(chunk->base);
    keel_direct_give_back(chunk);
}

static struct chunk *create(struct keel_direct *direct, int size_class, size_t block_bytes)
{
    const size_t blocks = keel_max(1, keel_min(MOST_BLOCKS, KEEL_HUGE_PAGE_BYTES / block_bytes));
    const size_t bytes = blocks * block_bytes;
    const bool huge = bytes >= KEEL_HUGE_PAGE_BYTES;
    struct chunk *chunk = keel_direct_take(direct, sizeof *chunk);
    if (!chunk)
        return NULL;
    *chunk = (struct chunk){.base = aligned_alloc(huge ? KEEL_HUGE_PAGE_BYTES : 4 * KEEL_KIB, bytes),
                            .bytes = bytes,
                            .block_bytes = block_bytes,
                            .size_class = size_class,
                            .all = UINT64_MAX >> (MOST_BLOCKS - blocks)};
    if (!chunk->base || !(chunk->pin = keel_pin_create(direct, chunk->base, bytes)) ||
        !tsearch(chunk, &direct->chunks, by_address)) {
        destroy(direct, chunk);
        return NULL;
    }
    if (huge && direct->config.ops.make_huge)
        direct->config.ops.make_huge(direct->config.context, chunk->base, bytes);
    chunk->vacant = chunk->all;
    direct->idle_pool_bytes += bytes;
    keel_list_append(&direct->roomy_chunks[size_class], &chunk->among_roomy);
    return chunk;
}

static struct chunk *roomy_chunk(struct keel_direct *direct, size_t bytes)
{
    int size_class = 0;
    while (size_class < LARGE_CLASS && bytes > (size_t)1 << (LEAST_BLOCK_SHIFT + size_class))
        size_class++;
    const size_t block_bytes = size_class == LARGE_CLASS ? keel_round_up(bytes, KEEL_HUGE_PAGE_BYTES)
                                                         : (size_t)1 << (LEAST_BLOCK_SHIFT + size_class);
    KEEL_LIST_EACH(link, &direct->roomy_chunks[size_class]) {
        struct chunk *chunk = KEEL_CONTAINER_OF(link, struct chunk, among_roomy);
        if (chunk->block_bytes == block_bytes)
            return chunk;
    }
    return create(direct, size_class, block_bytes);
}

static uint64_t bit_of(const struct chunk *chunk, const void *block)
{
    return (uint64_t)1 << (size_t)((const char *)block - chunk->base) / chunk->block_bytes;
}

void *keel_pool_take(struct keel_direct *direct, size_t bytes)
{
    struct chunk *chunk = bytes <= PTRDIFF_MAX / 2 ? roomy_chunk(direct, bytes) : NULL;
    if (!chunk)
        return NULL;
    if (chunk->vacant == chunk->all)
        direct->idle_pool_bytes -= chunk->bytes;
    char *block = chunk->base + (size_t)__builtin_ctzll(chunk->vacant) * chunk->block_bytes;
    chunk->vacant &= chunk->vacant - 1;
    if (!chunk->vacant)
        keel_list_remove(&chunk->among_roomy);
    return block;
}

keel_result keel_direct_alloc(struct keel_direct *direct, size_t bytes, void **memory)
{
    void *block = keel_pool_take(direct, bytes);
    if (!block)
        return keel_direct_fail(direct, KEEL_E_NO_MEMORY, "no memory for %zu bytes", bytes);
    struct chunk *chunk = find(direct, block);
    chunk->allotted |= bit_of(chunk, block);
    *memory = block;
    return KEEL_SUCCESS;
}

/* Gives up empty chunks, the large and the long idle first, since each adds to every image. */
static void trim(struct keel_direct *direct)
{
    for (int size_class = LARGE_CLASS; size_class >= 0; size_class--)
        KEEL_LIST_EACH(link, &direct->roomy_chunks[size_class]) {
            struct chunk *chunk = KEEL_CONTAINER_OF(link, struct chunk, among_roomy);
            if (direct->idle_pool_bytes <= MOST_IDLE_BYTES)
                return;
            if (chunk->vacant != chunk->all)
                continue;
            direct->idle_pool_bytes -= chunk->bytes;
            keel_list_remove(link);
            destroy(direct, chunk);
        }
}

bool keel_pool_give_back(struct keel_direct *direct, void *block)
{
    struct chunk *chunk = find(direct, block);
    const uint64_t bit = bit_of(chunk, block);
    if (chunk->buffers[__builtin_ctzll(bit)])
        return false;
    if (!chunk->vacant)
        keel_list_append(&direct->roomy_chunks[chunk->size_class], &chunk->among_roomy);
    chunk->vacant |= bit;
    chunk->allotted &= ~bit;
    if (chunk->vacant == chunk->all)
        direct->idle_pool_bytes += chunk->bytes;
    if (direct->idle_pool_bytes > MOST_IDLE_BYTES)
        trim(direct);
    return true;
}

keel_result keel_direct_free(struct keel_direct *direct, void *memory)
{
    if (!memory)
        return KEEL_SUCCESS;
    const struct chunk *chunk = find(direct, memory);
    if (!chunk || (size_t)((char *)memory - chunk->base) % chunk->block_bytes ||
        !(chunk->allotted & bit_of(chunk, memory)))
        return keel_direct_fail(direct, KEEL_E_ARGUMENT,
                                "the memory is not from keel_alloc, or is free already");
    if (!keel_pool_give_back(direct, memory))
        return keel_direct_fail(direct, KEEL_E_STATE,
                                "the memory holds a buffer; call keel_deregister first");
    return KEEL_SUCCESS;
}

void keel_pool_clear(struct keel_direct *direct)
{
    while (direct->chunks)
        destroy(direct, *(struct chunk **)direct->chunks);
}
