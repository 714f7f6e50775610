/* Layouts as bytes: 64-bit words, one record for each distinct layout, children before their parents.
 *
 *     record:  REPEAT extent count stride block  |  LIST extent count block...
 *     block:   place count child                    (0 for plain bytes, else the child's record, from 1)
 *
 * Decoding goes through the ordinary constructors, and so has all their checks. */
#include <stdlib.h>

#include "base/bits.h"
#include "datatype/blocks.h"

enum { REPEAT = 1, LIST = 2, HEAD_WORDS = 3, BLOCK_WORDS = 3, WORD = sizeof(uint64_t), FIRST_SLOTS = 8 };

struct slot {
    const struct keel_layout *layout;
    uint64_t record;
};

/* A child may be shared along exponentially many paths, so each is written once and looked up after. */
struct encoder {
    uint64_t *words;
    size_t used;
    struct slot *slots; /* an open hash table, at most half full */
    size_t slot_count, records;
};

static struct slot *find_slot(struct slot *slots, size_t count, const struct keel_layout *layout)
{
    size_t index = keel_scramble((uintptr_t)layout) & (count - 1);
    while (slots[index].layout && slots[index].layout != layout)
        index = (index + 1) & (count - 1);
    return &slots[index];
}

/* 0 if the layout is NULL or has not been written. */
static uint64_t record_of(const struct encoder *encoder, const struct keel_layout *layout)
{
    return layout && encoder->slots ? find_slot(encoder->slots, encoder->slot_count, layout)->record : 0;
}

static bool remember(struct encoder *encoder, const struct keel_layout *layout)
{
    if (2 * ++encoder->records > encoder->slot_count) {
        size_t count = keel_max(2 * encoder->slot_count, FIRST_SLOTS);
        struct slot *slots = calloc(count, sizeof *slots);
        if (!slots)
            return false;
        for (size_t i = 0; i < encoder->slot_count; i++)
            if (encoder->slots[i].layout)
                *find_slot(slots, count, encoder->slots[i].layout) = encoder->slots[i];
        free(encoder->slots);
        encoder->slots = slots;
        encoder->slot_count = count;
    }
    *find_slot(encoder->slots, encoder->slot_count, layout) = (struct slot){layout, encoder->records};
    return true;
}

static bool encode(struct encoder *encoder, const struct keel_layout *layout)
{
    bool regular = layout->count > 0 && keel_blocks_regular(layout);
    size_t blocks = regular ? 1 : layout->count;
    for (size_t i = 0; i < blocks; i++) {
        const struct keel_layout *child = keel_block_child(layout, i);
        if (child && !record_of(encoder, child) && !encode(encoder, child))
            return false;
    }
    size_t used = encoder->used + HEAD_WORDS + regular + blocks * BLOCK_WORDS;
    uint64_t *words = realloc(encoder->words, used * WORD);
    if (!words)
        return false;
    encoder->words = words;
    words += encoder->used;
    encoder->used = used;

    *words++ = regular ? REPEAT : LIST;
    *words++ = (uint64_t)layout->extent;
    *words++ = layout->count;
    if (regular)
        *words++ = (uint64_t)layout->stride;
    for (size_t i = 0; i < blocks; i++) {
        struct keel_block block = keel_block_at(layout, i);
        *words++ = (uint64_t)block.place;
        *words++ = block.count;
        *words++ = record_of(encoder, block.layout);
    }
    return remember(encoder, layout);
}

enum keel_status keel_layout_encode(const struct keel_layout *layout, void **encoded, size_t *bytes,
                                    struct keel_error *why)
{
    struct encoder encoder = {0};
    bool done = encode(&encoder, layout);
    free(encoder.slots);
    if (!done) {
        free(encoder.words);
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "no memory is left to encode a datatype");
    }
    *encoded = encoder.words;
    *bytes = encoder.used * WORD;
    return KEEL_OK;
}

struct decoder {
    const char *next;
    size_t words_left;
    const struct keel_layout **records;
    size_t count;
    struct keel_block *blocks; /* room for the longest record that the bytes could hold */
    bool corrupt;
};

static uint64_t take(struct decoder *decoder)
{
    uint64_t word = 0;
    if (decoder->words_left == 0) {
        decoder->corrupt = true;
    } else {
        memcpy(&word, decoder->next, WORD);
        decoder->next += WORD;
        decoder->words_left--;
    }
    return word;
}

static struct keel_block take_block(struct decoder *decoder)
{
    struct keel_block block = {.place = (ptrdiff_t)take(decoder)};
    block.count = take(decoder);
    uint64_t record = take(decoder);
    if (record > decoder->count)
        decoder->corrupt = true;
    else if (record > 0)
        block.layout = decoder->records[record - 1];
    return block;
}

static enum keel_status take_record(struct decoder *decoder, const struct keel_layout **made)
{
    uint64_t kind = take(decoder);
    ptrdiff_t extent = (ptrdiff_t)take(decoder);
    size_t count = take(decoder);
    if (kind == REPEAT) {
        ptrdiff_t stride = (ptrdiff_t)take(decoder);
        struct keel_block block = take_block(decoder);
        return decoder->corrupt ? KEEL_ERR_CORRUPT
                                : keel_layout_repeat(block, count, stride, extent, made, NULL);
    }
    if (kind != LIST || count > decoder->words_left / BLOCK_WORDS)
        return KEEL_ERR_CORRUPT;
    for (size_t i = 0; i < count; i++)
        decoder->blocks[i] = take_block(decoder);
    return decoder->corrupt ? KEEL_ERR_CORRUPT : keel_layout_list(decoder->blocks, count, extent, made, NULL);
}

static enum keel_status decode(struct decoder *decoder, const struct keel_layout **made)
{
    enum keel_status status;
    do {
        status = take_record(decoder, &decoder->records[decoder->count]);
        decoder->count += status == KEEL_OK;
    } while (status == KEEL_OK && decoder->words_left > 0);
    if (status == KEEL_OK)
        *made = decoder->records[--decoder->count];
    while (decoder->count > 0)
        keel_layout_release(decoder->records[--decoder->count]);
    return status;
}

enum keel_status keel_layout_decode(const void *encoded, size_t bytes, const struct keel_layout **made,
                                    struct keel_error *why)
{
    struct decoder decoder = {
        .next = encoded,
        .words_left = bytes / WORD,
        .records = calloc(bytes / WORD / HEAD_WORDS + 1, sizeof(void *)),
        .blocks = calloc(bytes / WORD / BLOCK_WORDS + 1, sizeof(struct keel_block)),
        .corrupt = bytes % WORD != 0,
    };
    enum keel_status status = decoder.records && decoder.blocks ? decode(&decoder, made) : KEEL_ERR_NO_MEMORY;
    free((void *)decoder.records);
    free(decoder.blocks);
    if (status == KEEL_ERR_NO_MEMORY)
        return keel_fail(why, status, "no memory is left to decode a datatype");
    if (status != KEEL_OK)
        return keel_fail(why, KEEL_ERR_CORRUPT, "%zu bytes that should describe a datatype do not", bytes);
    return KEEL_OK;
}
