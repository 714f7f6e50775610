#include "mpi/core/handle.h"

#include <stdlib.h>

enum {
    INDEX_BITS = KEEL_HANDLE_INDEX_BITS,
    INDEX_MASK = (1 << INDEX_BITS) - 1,
    GENERATION_MASK = 0x1f << INDEX_BITS,
    PREFIX = 0x70000000,
    FIRST_SLOTS = 256,
    NO_SLOT = 0, /* slot 0 is never used */
};

static struct keel_slot first_slots[FIRST_SLOTS];
struct keel_handle_table keel_handles = {.mask = FIRST_SLOTS - 1, .slots = first_slots};

static uint32_t slots_used = 1;
static uint32_t first_free = NO_SLOT;

/* Only the thread inside Keel changes the table, so it needs no ordering to read it. */
static struct keel_slot *slot_at(uint32_t index)
{
    return &atomic_load_explicit(&keel_handles.slots, memory_order_relaxed)[index];
}

static bool grow(void)
{
    static struct keel_slot *arrays[INDEX_BITS]; /* keeps the outgrown ones reachable */
    if (slots_used > INDEX_MASK)
        return false;
    struct keel_slot *slots = calloc(2 * (size_t)slots_used, sizeof *slots);
    if (!slots)
        return false;
    arrays[__builtin_ctz(slots_used)] = slots;
    for (uint32_t i = 0; i < slots_used; i++) {
        atomic_init(&slots[i].seal, atomic_load_explicit(&slot_at(i)->seal, memory_order_relaxed));
        slots[i].object = slot_at(i)->object;
    }
    /* Both pair with the loads in keel_handle_find, which reads them in the other order. */
    atomic_store_explicit(&keel_handles.slots, arrays[__builtin_ctz(slots_used)], memory_order_release);
    atomic_store_explicit(&keel_handles.mask, 2 * slots_used - 1, memory_order_release);
    return true;
}

__attribute__((noinline)) static bool add_free_slot(void)
{
    if (slots_used > atomic_load_explicit(&keel_handles.mask, memory_order_relaxed) && !grow())
        return false;
    first_free = slots_used++;
    atomic_store_explicit(&slot_at(first_free)->seal, keel_seal(0, PREFIX | first_free),
                          memory_order_relaxed);
    return true;
}

/* A free slot's seal holds the handle that its next object gets. */
uint32_t keel_handle_add(enum keel_kind kind, void *object)
{
    if (KEEL_UNLIKELY(first_free == NO_SLOT) && !add_free_slot())
        return 0;
    struct keel_slot *slot = slot_at(first_free);
    uint64_t seal = atomic_load_explicit(&slot->seal, memory_order_relaxed) | kind;
    first_free = slot->next_free;
    slot->object = object;
    atomic_store_explicit(&slot->seal, seal, memory_order_release);
    return (uint32_t)(seal >> KEEL_KIND_BITS);
}

void keel_handle_remove(uint32_t handle)
{
    uint32_t index = handle & INDEX_MASK;
    uint32_t next = PREFIX | ((handle + INDEX_MASK + 1) & GENERATION_MASK) | index;
    struct keel_slot *slot = slot_at(index);
    atomic_store_explicit(&slot->seal, keel_seal(0, next), memory_order_relaxed);
    slot->next_free = first_free;
    first_free = index;
}
