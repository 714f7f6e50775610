/* Who has sent how much to whom. The work is in proportion to the channels in use, but for a bit for each
 * pair. */
#include "log/keeper.h"

/* Where the newest segment's records end, looking from the record at `offset`; 0 if it has been sealed, and
 * so counts as that. The rank may be writing to it, or have used its slot again: marks tell. */
static uint64_t measure_open(const struct keel_arena *arena, int rank, int channel, uint64_t offset)
{
    const struct keel_stream_head *head = keel_arena_head(arena, rank, channel);
    const uint64_t opened = atomic_load(&head->opened);
    const uint32_t slot = atomic_load(&head->newest_slot);
    if (!opened || slot >= keel_arena_first_slot(arena, KEEL_SLOT_ALIAS))
        return 0;
    const char *segment = keel_arena_segment(arena, rank, slot);
    const uint64_t key = keel_segment_key(channel, opened - 1);
    const size_t last = keel_slot_bytes(keel_arena_slot_size(arena, slot)) - KEEL_SEAL_BYTES;
    while (offset <= last && offset % KEEL_CHANNEL_UNIT == 0) {
        const struct keel_record *frame = (const struct keel_record *)(segment + offset);
        if (atomic_load(&frame->mark) != key + offset)
            return offset;
        if (frame->kind == KEEL_RECORD_SEAL)
            break;
        offset += keel_record_stride(frame->size, KEEL_CHANNEL_UNIT);
    }
    return 0;
}

/* What a race hides now is told the next time. */
static uint64_t take_news(const struct keel_arena *arena, int rank, int channel)
{
    struct keel_stream_head *head = keel_arena_head(arena, rank, channel);
    const uint64_t told = head->told_bytes, sealed = atomic_load(&head->sealed_bytes);
    const uint64_t open = measure_open(arena, rank, channel, told > sealed ? told - sealed : 0);
    const uint64_t sealed_now = atomic_load(&head->sealed_bytes);
    head->told_bytes = keel_max(told, sealed_now == sealed ? sealed + open : sealed_now);
    return head->told_bytes - told;
}

void keel_keeper_traffic(struct keel_keeper *keeper, void (*tell)(void *context, struct keel_flow flow),
                         void *context)
{
    const struct keel_arena *arena = keeper->arena;
    for (int to = 0; to < arena->ranks; to++) {
        const _Atomic uint64_t *callers = keel_arena_callers(arena, to);
        for (int first = 0; first < arena->ranks; first += 64) {
            for (uint64_t bits = atomic_load(&callers[first / 64]); bits; bits &= bits - 1) {
                const int from = first + __builtin_ctzll(bits);
                const bool here = from < arena->ranks && !keel_arena_bell(arena, from)->far;
                const uint64_t bytes = here ? take_news(arena, from, to) : 0;
                if (bytes)
                    tell(context, (struct keel_flow){from, to, bytes});
            }
        }
    }
}
