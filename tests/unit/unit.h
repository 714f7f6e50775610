/* cmocka, with the headers that it needs first, and a seeded source of numbers. */
#ifndef KEEL_TESTS_UNIT_H
#define KEEL_TESTS_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/bits.h"

/* The next number below `bound` in the sequence that `seed` began. */
static inline uint64_t draw(uint64_t *seed, uint64_t bound)
{
    return keel_scramble(++*seed) % bound;
}

#endif
