/* The sizes of pages on x86-64. Where pages are larger, these are still good units for laying memory out. */
#ifndef KEEL_BASE_PAGE_H
#define KEEL_BASE_PAGE_H

#include <stddef.h>

#define KEEL_PAGE_BYTES ((size_t)4096)
#define KEEL_HUGE_PAGE_BYTES ((size_t)2 << 20)

#endif
