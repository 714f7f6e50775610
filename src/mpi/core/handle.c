#include "mpi/core/handle.h"

#include <stdlib.h>

enum { FIRST_SLOTS = 256 };

static struct keel_slot first_slots[FIRST_SLOTS];
struct keel_handle_table keel_handles = {.mask = FIRST_SLOTS - 1, .slots = first_slots};

static uint32_t slots_used = 1;

static bool grow(void)
{
    static struct keel_slot *arrays[KEEL_HANDLE_INDEX_BITS]; /* keeps the outgrown ones reachable */
    if (slots_used > KEEL_MOST_HANDLES)
        return false;
    struct keel_slot *slots = calloc(2 * (size_t)slots_used, sizeof *slots);
    if (!slots)
        return false;
    arrays[__builtin_ctz(slots_used)] = slots;
    for (uint32_t i = 0; i < slots_used; i++) {
        atomic_init(&slots[i].seal, atomic_load_explicit(&keel_handle_slot(i)->seal, memory_order_relaxed));
        slots[i].object = keel_handle_slot(i)->object;
    }
    /* Both pair with the loads in keel_handle_find, which reads them in the other order. */
    atomic_store_explicit(&keel_handles.slots, arrays[__builtin_ctz(slots_used)], memory_order_release);
    atomic_store_explicit(&keel_handles.mask, 2 * slots_used - 1, memory_order_release);
    return true;
}

bool keel_handles_add_free_slot(void)
{
    if (slots_used > atomic_load_explicit(&keel_handles.mask, memory_order_relaxed) && !grow())
        return false;
    keel_handles.first_free = slots_used++;
    atomic_store_explicit(&keel_handle_slot(keel_handles.first_free)->seal,
                          keel_seal(0, KEEL_HANDLE_PREFIX | keel_handles.first_free), memory_order_relaxed);
    return true;
}
