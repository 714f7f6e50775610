#include "log/inspect.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

enum keel_stretch keel_inspect_stretch(const struct keel_arena *arena, const char *segment, int stream,
                                       uint64_t ordinal, size_t from, size_t to)
{
    const size_t unit = keel_arena_unit(arena, stream);
    const uint64_t key = keel_segment_key(stream, ordinal);
    size_t at = from;
    while (at % unit == 0 && at + sizeof(struct keel_record) <= to) {
        const struct keel_record_header record = keel_record_header(segment + at);
        if (record.mark != key + at)
            return KEEL_STRETCH_DAMAGED;
        if (record.kind == KEEL_RECORD_SEAL)
            return !record.size && at + KEEL_SEAL_BYTES == to ? KEEL_STRETCH_SEALED : KEEL_STRETCH_DAMAGED;
        at += keel_record_stride(record.size, unit);
    }
    return at == to && at % unit == 0 ? KEEL_STRETCH_OPEN : KEEL_STRETCH_DAMAGED;
}

uint64_t keel_spilt_checksum(const void *segment, size_t used_bytes)
{
    return XXH3_64bits(segment, used_bytes);
}

uint64_t keel_spilt_alias_checksum(const struct keel_spilt *label)
{
    const uint64_t words[] = {label->identity, label->original, label->stamp};
    return XXH3_64bits(words, sizeof words);
}
