/* The allocator of the whole program, the C library's own calls included: a running rank has its heap, and
 * all others have the usual one. */
#include "heap.h"

#include "task.h"
#include "trace.h"

void *__libc_malloc(size_t bytes);
void *__libc_calloc(size_t count, size_t bytes);
void *__libc_memalign(size_t alignment, size_t bytes);
void __libc_free(void *memory);

/* Just before the memory that it describes, which starts on a cache line. */
struct block {
    uint32_t size_class, bytes;
    struct block *next_unused;
};

static struct heap *current_heap(void)
{
    return sim_current ? sim_current->heap : NULL;
}

static void *allocate(struct heap *heap, size_t bytes)
{
    if (bytes + bytes / 4 + 2 * KEEL_LINE_BYTES > HEAP_BYTES - heap->used)
        sim_fail(PROMISE_BOUNDED, "a rank has taken more than %d MiB of memory", HEAP_BYTES >> 20);
    /* Four sizes to each power of two. */
    const unsigned shift = 61 - (unsigned)__builtin_clzll(bytes | 32);
    const size_t steps = ((bytes | (bytes < 32 ? 32 : 0)) >> shift) + 1, size_class = 4 * shift + steps - 5;
    struct block *block = heap->unused[size_class];
    if (block) {
        heap->unused[size_class] = block->next_unused;
        return block + 1;
    }
    const size_t start = keel_round_up(heap->used + sizeof *block, KEEL_LINE_BYTES);
    block = (struct block *)(heap->bytes + start) - 1;
    *block = (struct block){.size_class = (uint32_t)size_class, .bytes = (uint32_t)(steps << shift)};
    heap->used = start + block->bytes;
    return block + 1;
}

void *malloc(size_t bytes)
{
    return current_heap() ? allocate(current_heap(), bytes) : __libc_malloc(bytes);
}

/* Only speed depends on more than a cache line. */
void *aligned_alloc(size_t alignment, size_t bytes)
{
    return current_heap() ? allocate(current_heap(), bytes) : __libc_memalign(alignment, bytes);
}

void *calloc(size_t count, size_t bytes)
{
    struct heap *heap = current_heap();
    return heap ? memset(allocate(heap, count * bytes), 0, count * bytes) : __libc_calloc(count, bytes);
}

void free(void *memory)
{
    struct heap *heap = current_heap();
    if (!heap || !memory) {
        __libc_free(memory);
        return;
    }
    struct block *block = (struct block *)memory - 1;
    memset(memory, 0xdd, 32); /* so that a use after this shows */
    block->next_unused = heap->unused[block->size_class];
    heap->unused[block->size_class] = block;
}

void *realloc(void *memory, size_t bytes)
{
    if (!current_heap())
        return __libc_realloc(memory, bytes);
    void *moved = allocate(current_heap(), bytes);
    if (memory)
        memcpy(moved, memory, keel_min(bytes, ((const struct block *)memory - 1)->bytes));
    free(memory);
    return moved;
}
