#include "image/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t keel_image_hash_piece(const void *data, size_t bytes)
{
    __builtin_cpu_init(); /* a restore may run before the constructor that does this */
    if (__builtin_cpu_supports("avx512f"))
        return keel_image_hash_avx512(data, bytes);
    if (__builtin_cpu_supports("avx2"))
        return keel_image_hash_avx2(data, bytes);
    return XXH3_64bits(data, bytes);
}
