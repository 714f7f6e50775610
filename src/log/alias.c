#include "log/alias.h"

const char *keel_segment_relabel(const char *segment, size_t used_bytes, uint64_t identity, uint32_t stamp,
                                 struct keel_segment_copy *copy)
{
    const uint64_t key = keel_segment_key(keel_identity_stream(identity), keel_identity_ordinal(identity));
    if (used_bytes > sizeof copy->bytes)
        return NULL;
    memcpy(copy->bytes, segment, used_bytes);
    for (size_t at = 0; at + KEEL_SEAL_BYTES <= used_bytes;) {
        struct keel_record_header record = keel_record_header(copy->bytes + at);
        record.mark = key + at;
        record.stamp = record.kind == KEEL_RECORD_SEAL ? 0 : stamp;
        memcpy(copy->bytes + at, &record, sizeof record);
        at += keel_record_stride(record.size, KEEL_CHANNEL_UNIT);
    }
    return copy->bytes;
}

const char *keel_alias_unfold(const struct keel_arena *arena, int owner, uint32_t slot,
                              struct keel_segment_copy *copy)
{
    if (keel_arena_slot_size(arena, slot) != KEEL_SLOT_ALIAS)
        return keel_arena_segment(arena, owner, slot);
    const struct keel_slot *alias = keel_arena_slot(arena, owner, slot);
    const char *original = keel_alias_original(arena, owner, slot);
    return original ? keel_segment_relabel(original, alias->used_bytes, atomic_load(&alias->identity),
                                           alias->stamp, copy)
                    : NULL;
}
