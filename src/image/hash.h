/* Checksums: XXH3, with the widest vectors that the processor has. All widths give the same value. */
#ifndef KEEL_IMAGE_HASH_H
#define KEEL_IMAGE_HASH_H

#include <stddef.h>
#include <stdint.h>

/* For xxHash. The processor's own prefetching stops at the end of a page, and an image's pages are cold. */
#define XXH_PREFETCH_DIST 4096

#include "base/bits.h"

uint64_t keel_image_hash_piece(const void *data, size_t bytes);

/* The checksum of a sequence of pieces, given that of the earlier ones (0 for none) and that of the next. */
static inline uint64_t keel_image_hash_join(uint64_t earlier, uint64_t next)
{
    return keel_scramble(earlier) ^ next;
}

static inline uint64_t keel_image_hash(uint64_t earlier, const void *data, size_t bytes)
{
    return keel_image_hash_join(earlier, keel_image_hash_piece(data, bytes));
}

uint64_t keel_image_hash_avx2(const void *data, size_t bytes);
uint64_t keel_image_hash_avx512(const void *data, size_t bytes);

#endif
