/* Getting a cache line ahead of time. */
#ifndef KEEL_BASE_PREFETCH_H
#define KEEL_BASE_PREFETCH_H

/* `address` may be anything, NULL too. For plain x86-64, the compiler's own form would only fetch it to read.
 */
static inline void keel_prefetch_for_writing(const void *address)
{
#if defined(__x86_64__)
    __asm__ volatile("prefetchw (%0)" : : "r"(address));
#else
    __builtin_prefetch(address, 1);
#endif
}

#endif
