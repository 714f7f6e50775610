/* Aliases: the same frames on several channels of a host, kept once.
 *
 * The first channel gets them as an ordinary large segment, the *original*. Each further one gets a segment
 * that is only an entry in the table of slots, and that is published whole. Its reader takes the frames from
 * the original, which stays until the last of them is released. The spill keeps them once too. A checkpoint
 * and a record hold each channel's frames as if they had been written to it. */
#ifndef KEEL_LOG_ALIAS_H
#define KEEL_LOG_ALIAS_H

#include "log/arena.h"

/* Room for any segment. */
struct keel_segment_copy {
    alignas(struct keel_record) char bytes[KEEL_LARGE_SLOT_BYTES];
};

/* Where an alias's frames are; NULL if its entry is damaged. */
static inline const char *keel_alias_original(const struct keel_arena *arena, int owner, uint32_t alias)
{
    const uint32_t original = keel_arena_slot(arena, owner, alias)->original;
    return original < arena->slots[KEEL_SLOT_LARGE] ? keel_arena_segment(arena, owner, original) : NULL;
}

/* Copies a sealed segment of a channel as another one, whose frames all have this stamp. NULL if `used_bytes`
 * is too much for one. */
const char *keel_segment_relabel(const char *segment, size_t used_bytes, uint64_t identity, uint32_t stamp,
                                 struct keel_segment_copy *copy);

/* The segment in any slot, with its own marks and stamps: in place, or for an alias in `copy`. NULL if the
 * arena is damaged. */
const char *keel_alias_unfold(const struct keel_arena *arena, int owner, uint32_t slot,
                              struct keel_segment_copy *copy);

#endif
