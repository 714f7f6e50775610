#include "log/arena.h"

enum { SMALL_SHARE = 8, ALIASES_PER_LARGE_SLOT = 16 };

/* A huge page, 64 KiB, and a page or two of the table. */
static const uint32_t slots_per_step[KEEL_SLOT_SIZES] = {16, 16, 256};

void keel_arena_measure(struct keel_arena *arena, struct keel_shape shape)
{
    /* A page short of the limit, so that a full log is still under it. */
    const size_t usable = shape.log_limit_bytes - KEEL_PAGE_BYTES;
    const size_t large = keel_slot_bytes(KEEL_SLOT_LARGE), small = keel_slot_bytes(KEEL_SLOT_SMALL);
    arena->ranks = (int)shape.ranks;
    arena->slots[KEEL_SLOT_LARGE] = (uint32_t)((usable - usable / SMALL_SHARE) / large);
    arena->slots[KEEL_SLOT_SMALL] = (uint32_t)(usable / SMALL_SHARE / small);
    arena->slots[KEEL_SLOT_ALIAS] = ALIASES_PER_LARGE_SLOT * arena->slots[KEEL_SLOT_LARGE];

    const size_t caller_bytes = keel_round_up(shape.ranks, (uint64_t)8 * 2 * KEEL_LINE_BYTES) / 8;
    const size_t slots = keel_arena_first_slot(arena, KEEL_SLOT_SIZES);
    arena->heads_offset = sizeof(struct keel_ledger) + caller_bytes;
    arena->slots_offset =
        arena->heads_offset + (size_t)keel_arena_streams(arena) * sizeof(struct keel_stream_head);
    arena->tables_bytes =
        keel_round_up(arena->slots_offset + slots * sizeof(struct keel_slot), KEEL_PAGE_BYTES);
    arena->whereabouts_offset =
        keel_round_up(KEEL_BELLS_OFFSET + shape.ranks * sizeof(struct keel_bell), KEEL_PAGE_BYTES);
    arena->tables_offset = keel_round_up(
        arena->whereabouts_offset + shape.ranks * sizeof(struct keel_whereabouts), KEEL_PAGE_BYTES);
    arena->segments_offset =
        keel_round_up(arena->tables_offset + shape.ranks * arena->tables_bytes, KEEL_HUGE_PAGE_BYTES);
    arena->segments_bytes = keel_round_up(usable, KEEL_HUGE_PAGE_BYTES);
    arena->bytes = arena->segments_offset + shape.ranks * arena->segments_bytes;
}

static bool is_slot(const struct keel_arena *arena, uint32_t slot)
{
    return slot < keel_arena_first_slot(arena, KEEL_SLOT_SIZES);
}

static bool holds(const struct keel_arena *arena, int owner, uint32_t slot, uint64_t identity)
{
    return is_slot(arena, slot) && atomic_load_explicit(&keel_arena_slot(arena, owner, slot)->identity,
                                                        memory_order_acquire) == identity;
}

uint32_t keel_arena_find(const struct keel_arena *arena, int owner, int stream, uint64_t ordinal,
                         uint32_t hint)
{
    const uint64_t identity = keel_segment_identity(stream, ordinal);
    if (holds(arena, owner, hint, identity))
        return hint;
    if (is_slot(arena, hint))
        hint = atomic_load_explicit(&keel_arena_slot(arena, owner, hint)->next, memory_order_relaxed);
    if (holds(arena, owner, hint, identity))
        return hint;
    hint = atomic_load_explicit(&keel_arena_head(arena, owner, stream)->newest_slot, memory_order_relaxed);
    if (holds(arena, owner, hint, identity))
        return hint;
    for (enum keel_slot_size size = 0; size < KEEL_SLOT_SIZES; size++) {
        const uint32_t first = keel_arena_first_slot(arena, size);
        const uint32_t end = first + atomic_load(&keel_arena_ledger(arena, owner)->backed[size]);
        for (uint32_t slot = first; slot < end; slot++)
            if (holds(arena, owner, slot, identity))
                return slot;
    }
    return KEEL_NO_SLOT;
}

bool keel_arena_grow(const struct keel_arena *arena, int owner, enum keel_slot_size size)
{
    _Atomic uint32_t *backed = &keel_arena_ledger(arena, owner)->backed[size];
    const uint32_t had = atomic_load(backed);
    const uint32_t more = (uint32_t)keel_min(slots_per_step[size], arena->slots[size] - had);
    const uint32_t first = keel_arena_first_slot(arena, size) + had;
    if (!more ||
        !arena->ops->back(arena->context, (char *)keel_arena_slot(arena, owner, first),
                          more * sizeof(struct keel_slot)) ||
        (size != KEEL_SLOT_ALIAS && !arena->ops->back(arena->context, keel_arena_segment(arena, owner, first),
                                                      more * keel_slot_bytes(size))))
        return false;
    atomic_store(backed, had + more);
    return true;
}

void keel_arena_announce(const struct keel_arena *arena, int sender, int receiver)
{
    atomic_fetch_or(&keel_arena_callers(arena, receiver)[sender / 64], (uint64_t)1 << sender % 64);
    atomic_fetch_add(&keel_arena_bell(arena, receiver)->calls, 1);
}
