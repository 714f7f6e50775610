/* Compiled for this instruction set, which makes xxHash choose it. */
#include "image/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t keel_image_hash_avx512(const void *data, size_t bytes)
{
    return XXH3_64bits(data, bytes);
}
