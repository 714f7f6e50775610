/* Small arithmetic and compiler helpers. */
#ifndef KEEL_BASE_BITS_H
#define KEEL_BASE_BITS_H

#include <stddef.h>
#include <stdint.h>

#define KEEL_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define KEEL_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
/* For the path of a short message. */
#define KEEL_INLINE __attribute__((always_inline)) static inline
#define KEEL_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define KEEL_CONTAINER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

#define KEEL_KIB ((size_t)1 << 10)
#define KEEL_MIB ((size_t)1 << 20)
#define KEEL_GIB ((size_t)1 << 30)

enum { KEEL_LINE_BYTES = 64 };

static inline uint64_t keel_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t keel_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* `unit` is a power of two. */
static inline uint64_t keel_round_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) & ~(unit - 1);
}

/* A bijection in which every bit of the result depends on every bit of `value`. */
static inline uint64_t keel_scramble(uint64_t value)
{
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9U;
    value = (value ^ (value >> 27)) * 0x94d049bb133111ebU;
    return value ^ (value >> 31);
}

#endif
