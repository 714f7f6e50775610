#include "log/keeper.h"

#include <string.h>

void keel_keeper_init(struct keel_keeper *keeper, struct keel_arena *arena, struct keel_sink spill,
                      uint64_t spill_limit_bytes)
{
    keeper->arena = arena;
    keeper->spill = spill;
    keeper->spill_limit_bytes = spill_limit_bytes;
    keeper->spill_end = 0; /* so that all is cleared */
    keel_keeper_empty_spill(keeper);
}

static void wake(const struct keel_keeper *keeper, int rank)
{
    atomic_thread_fence(memory_order_seq_cst);
    keel_arena_ring(keeper->arena, keel_arena_bell(keeper->arena, rank));
}

void keel_keeper_relieve(const struct keel_keeper *keeper, int rank)
{
    atomic_store(&keel_arena_ledger(keeper->arena, rank)->starved, false);
    wake(keeper, rank);
}

static bool is_far(const struct keel_keeper *keeper, int rank)
{
    return keel_arena_bell(keeper->arena, rank)->far;
}

void keel_keeper_place(struct keel_keeper *keeper, const int *hosts, int here, uint64_t password)
{
    keel_arena_shape(keeper->arena)->password = password;
    for (int rank = 0; rank < keeper->arena->ranks; rank++) {
        keel_arena_bell(keeper->arena, rank)->host = hosts[rank];
        keel_arena_bell(keeper->arena, rank)->far = hosts[rank] != here;
    }
}

void keel_keeper_publish(struct keel_keeper *keeper, int rank, const void *address, size_t bytes)
{
    struct keel_whereabouts *entry = keel_arena_whereabouts(keeper->arena, rank);
    atomic_fetch_add(&entry->version, 1);
    entry->bytes = keel_min(bytes, sizeof entry->address);
    memcpy(entry->address, address, entry->bytes);
    atomic_fetch_add(&entry->version, 1);
    for (int near = 0; near < keeper->arena->ranks; near++)
        if (!is_far(keeper, near)) {
            atomic_fetch_add(&keel_arena_bell(keeper->arena, near)->moves, 1);
            wake(keeper, near);
        }
}

void keel_keeper_set_logging(struct keel_keeper *keeper, bool logging)
{
    for (int rank = 0; rank < keeper->arena->ranks; rank++) {
        if (is_far(keeper, rank))
            continue;
        atomic_store(&keel_arena_bell(keeper->arena, rank)->logging, logging);
        keel_keeper_relieve(keeper, rank);
    }
}

void keel_keeper_arm(struct keel_keeper *keeper, int rank, uint64_t alarm_bytes)
{
    atomic_store(&keel_arena_ledger(keeper->arena, rank)->alarm_bytes, keel_max(alarm_bytes, 1));
    wake(keeper, rank);
}

void keel_keeper_call(struct keel_keeper *keeper, int rank, uint32_t attention)
{
    atomic_store(&keel_arena_bell(keeper->arena, rank)->attention, attention);
    wake(keeper, rank);
}

static bool is_held(const struct keel_arena *arena, int rank, uint32_t slot)
{
    const uint64_t identity =
        atomic_load_explicit(&keel_arena_slot(arena, rank, slot)->identity, memory_order_relaxed);
    const int stream = keel_identity_stream(identity);
    if (stream < 0 || stream >= keel_arena_streams(arena))
        return false;
    const struct keel_stream_head *head = keel_arena_head(arena, rank, stream);
    const bool logging = atomic_load_explicit(&keel_arena_bell(arena, rank)->logging, memory_order_relaxed);
    return keel_identity_ordinal(identity) >=
           atomic_load_explicit(logging ? &head->released : &head->read, memory_order_relaxed);
}

/* An original that its own channel has given up is shared out among its aliases. Until the rank has noticed
 * a release, it counts too many holders, and this is too little; it has noticed before any alarm. */
static uint64_t held_bytes(const struct keel_arena *arena, int rank, uint32_t slot)
{
    const enum keel_slot_size size = keel_arena_slot_size(arena, slot);
    if (!is_held(arena, rank, slot))
        return 0;
    if (size != KEEL_SLOT_ALIAS)
        return keel_slot_bytes(size);
    const uint32_t original = keel_arena_slot(arena, rank, slot)->original;
    if (original >= arena->slots[KEEL_SLOT_LARGE] || is_held(arena, rank, original))
        return 0;
    const uint64_t holders = keel_max(atomic_load(&keel_arena_slot(arena, rank, original)->holders), 1);
    return (KEEL_LARGE_SLOT_BYTES + holders - 1) / holders;
}

struct keel_log_usage keel_keeper_usage(const struct keel_keeper *keeper, int rank)
{
    const struct keel_arena *arena = keeper->arena;
    const struct keel_ledger *ledger = keel_arena_ledger(arena, rank);
    struct keel_log_usage usage = {.spilt_bytes = ledger->spilt_bytes,
                                   .growth_ns = atomic_load(&ledger->growth_ns),
                                   .records = atomic_load(&ledger->records),
                                   .starved = atomic_load(&ledger->starved)};
    for (enum keel_slot_size size = 0; size < KEEL_SLOT_SIZES; size++) {
        const uint32_t first = keel_arena_first_slot(arena, size),
                       backed = atomic_load(&ledger->backed[size]);
        usage.capacity_bytes += arena->slots[size] * keel_slot_bytes(size);
        usage.peak_bytes += backed * keel_slot_bytes(size);
        usage.large_bytes += size == KEEL_SLOT_LARGE ? backed * KEEL_LARGE_SLOT_BYTES : 0;
        for (uint32_t slot = first; slot < first + backed; slot++)
            usage.held_bytes += held_bytes(arena, rank, slot);
    }
    return usage;
}

void keel_keeper_trim(struct keel_keeper *keeper)
{
    const struct keel_arena *arena = keeper->arena;
    for (int rank = 0; rank < arena->ranks; rank++) {
        if (is_far(keeper, rank))
            continue;
        for (int stream = 0; stream < keel_arena_streams(arena); stream++) {
            struct keel_stream_head *head = keel_arena_head(arena, rank, stream);
            atomic_store(&head->released, atomic_load(&head->read));
            head->first_spilt = 0;
            head->trimmed_offset = head->read_offset;
        }
        keel_arena_ledger(arena, rank)->spilt_bytes = 0;
        atomic_store(&keel_arena_ledger(arena, rank)->starved, false);
    }
    keel_keeper_empty_spill(keeper);
}
