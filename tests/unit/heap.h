/* A heap for each simulated process, so that copying it makes an image. The test is linked with the C
 * library's allocator wrapped: see CMakeLists.txt. */
#ifndef KEEL_TESTS_HEAP_H
#define KEEL_TESTS_HEAP_H

#include <string.h>

#include "unit.h"

enum { HEAP_BYTES = 64 << 20, HEAP_CLASSES = 27 };

struct block {
    size_t size_class; /* it takes 2 to this power */
    struct block *next_free;
};

struct heap {
    size_t used;
    struct block *free[HEAP_CLASSES];
    _Alignas(16) char bytes[HEAP_BYTES]; /* last, so that a copy can end with what is used */
};

/* That of the process which is running, or NULL for the C library's. */
static struct heap *current_heap;

void *__real_malloc(size_t bytes);
void __real_free(void *memory);
void *__wrap_malloc(size_t bytes);
void *__wrap_calloc(size_t count, size_t bytes);
void *__wrap_realloc(void *memory, size_t bytes);
void __wrap_free(void *memory);

void *__wrap_malloc(size_t bytes)
{
    struct heap *heap = current_heap;
    if (!heap)
        return __real_malloc(bytes);
    const size_t size_class = 64 - (size_t)__builtin_clzll(bytes + sizeof(struct block));
    struct block *block = heap->free[size_class];
    if (block) {
        heap->free[size_class] = block->next_free;
    } else {
        block = (struct block *)(heap->bytes + heap->used);
        heap->used += (size_t)1 << size_class;
        assert_true(heap->used <= HEAP_BYTES);
    }
    block->size_class = size_class;
    return block + 1;
}

void *__wrap_calloc(size_t count, size_t bytes)
{
    return memset(__wrap_malloc(count * bytes), 0, count * bytes);
}

void __wrap_free(void *memory)
{
    if (!current_heap || !memory) {
        __real_free(memory);
        return;
    }
    struct block *block = (struct block *)memory - 1;
    block->next_free = current_heap->free[block->size_class];
    current_heap->free[block->size_class] = block;
}

/* Only processes use it. */
void *__wrap_realloc(void *memory, size_t bytes)
{
    void *moved = __wrap_malloc(bytes);
    if (memory) {
        const struct block *block = (const struct block *)memory - 1;
        memcpy(moved, memory, keel_min(bytes, ((size_t)1 << block->size_class) - sizeof *block));
    }
    __wrap_free(memory);
    return moved;
}

#endif
