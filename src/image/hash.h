/* Checksums: XXH3, with the widest vectors that the processor has. All widths give the same value. */
#ifndef KEEL_IMAGE_HASH_H
#define KEEL_IMAGE_HASH_H

#include <stddef.h>
#include <stdint.h>

/* The checksum of a sequence of pieces, given that of the earlier ones (0 for none) and the next. */
uint64_t keel_image_hash(uint64_t earlier, const void *data, size_t bytes);

uint64_t keel_image_hash_avx2(const void *data, size_t bytes);
uint64_t keel_image_hash_avx512(const void *data, size_t bytes);

#endif
