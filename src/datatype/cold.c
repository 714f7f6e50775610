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

enum { STRANDS = 4, AHEAD_BYTES = 768, LEAST_STRANDED_BYTES = 4096 };

/* A core has more lines under way if it works on several pages at once. Near its end, each strand fetches
 * for the same strand of the next copy, taking that to follow this one. */
__attribute__((target("avx2"))) static void copy_in_strands(char *to, const char *from, size_t bytes)
{
    const size_t lead = -(uintptr_t)to % KEEL_LINE_BYTES;
    const size_t length = (bytes - lead) / KEEL_LINE_BYTES / STRANDS * KEEL_LINE_BYTES;
    const size_t end = lead + STRANDS * length;
    for (size_t done = 0; done < length; done += KEEL_LINE_BYTES) {
        const size_t ahead = AHEAD_BYTES + (done + AHEAD_BYTES < length ? 0 : (STRANDS - 1) * length);
        for (size_t at = lead + done; at < end; at += length) {
            keel_prefetch_for_writing(to + at + ahead);
            for (size_t half = at; half < at + KEEL_LINE_BYTES; half += sizeof(__m256i))
                _mm256_store_si256((void *)(to + half), _mm256_loadu_si256((const void *)(from + half)));
        }
    }
    memcpy(to + end, from + end, bytes - end);
    memcpy(to, from, lead);
}

/* Intel's string instruction, which memcpy uses, is a fifth slower into such memory. AMD's is not. */
void keel_copy_to_cold(void *to, const void *from, size_t bytes)
{
    if (bytes >= LEAST_STRANDED_BYTES && __builtin_cpu_is("intel") && __builtin_cpu_supports("avx2"))
        copy_in_strands(to, from, bytes);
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
