/* Copying into memory that is not in the writer's cache, such as a log. */
#include <stdint.h>

#include "base/bits.h"
#include "base/prefetch.h"
#include "datatype/data.h"

#if defined(__x86_64__)
#include <immintrin.h>

/* One store for a whole line is a fifth faster than four. */
__attribute__((target("avx512f"))) static void store_lines_512(char *to, const char *from, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += sizeof(__m512i))
        _mm512_stream_si512((void *)(to + at), _mm512_loadu_si512(from + at));
}

static void store_lines_128(char *to, const char *from, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += sizeof(__m128i))
        _mm_stream_si128((void *)(to + at), _mm_loadu_si128((const void *)(from + at)));
}

void keel_copy_uncached(void *to, const void *from, size_t bytes)
{
    const size_t lead = keel_min(-(uintptr_t)to % KEEL_LINE_BYTES, bytes);
    const size_t lines_bytes = (bytes - lead) / KEEL_LINE_BYTES * KEEL_LINE_BYTES;
    char *lines = (char *)to + lead;
    const char *source = (const char *)from + lead;
    if (__builtin_cpu_supports("avx512f"))
        store_lines_512(lines, source, lines_bytes);
    else
        store_lines_128(lines, source, lines_bytes);
    memcpy(lines + lines_bytes, source + lines_bytes, bytes - lead - lines_bytes);
    _mm_sfence(); /* a later release store would not wait for these */
    memcpy(to, from, lead);
}

enum { AHEAD_BYTES = 2048 };

__attribute__((target("avx2"))) static void copy_fetching_ahead(char *to, const char *from, size_t bytes)
{
    const size_t lead = keel_min(-(uintptr_t)to % KEEL_LINE_BYTES, bytes);
    size_t at = lead;
    for (; at + KEEL_LINE_BYTES <= bytes; at += KEEL_LINE_BYTES) {
        keel_prefetch_for_writing(to + at + AHEAD_BYTES);
        _mm256_store_si256((void *)(to + at), _mm256_loadu_si256((const void *)(from + at)));
        _mm256_store_si256((void *)(to + at + 32), _mm256_loadu_si256((const void *)(from + at + 32)));
    }
    memcpy(to + at, from + at, bytes - at);
    memcpy(to, from, lead);
}

/* Intel's string instruction, which memcpy uses, is a sixth slower into such memory. AMD's is not. */
void keel_copy_to_cold(void *to, const void *from, size_t bytes)
{
    if (bytes >= 2 * AHEAD_BYTES && __builtin_cpu_is("intel") && __builtin_cpu_supports("avx2"))
        copy_fetching_ahead(to, from, bytes);
    else
        memcpy(to, from, bytes);
}

#else

void keel_copy_uncached(void *to, const void *from, size_t bytes)
{
    memcpy(to, from, bytes);
}

void keel_copy_to_cold(void *to, const void *from, size_t bytes)
{
    memcpy(to, from, bytes);
}

#endif
