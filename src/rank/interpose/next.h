/* Reaching the function that an interposer stands in front of. */
#ifndef KEEL_RANK_INTERPOSE_NEXT_H
#define KEEL_RANK_INTERPOSE_NEXT_H

#include <dlfcn.h>
#include <stdatomic.h>

struct keel_next_place {
    void *_Atomic found;
    const char *name;
};

/* KEEL_NEXT(open)(path, flags) calls the next `open` after this library's, normally the C library's. A
 * constructor looks all of them up, since a signal handler or a forked child could not do so safely; a call
 * that comes before it, from another library's constructor, looks its own up. */
#define KEEL_NEXT(function)                                                                              \
    __extension__({                                                                                      \
        static struct keel_next_place keel_next_place                                                    \
            __attribute__((section("keel_next_places"), aligned(sizeof(void *)))) = {.name = #function}; \
        (__typeof__(&(function)))keel_next(&keel_next_place.found, #function);                           \
    })

static inline void *keel_next(void *_Atomic *found, const char *name)
{
    void *function = atomic_load_explicit(found, memory_order_relaxed);
    if (__builtin_expect(!function, 0)) {
        function = dlsym(RTLD_NEXT, name);
        if (!function) /* loaded after the C library, so only Keel's own calls come here */
            function = dlsym(RTLD_DEFAULT, name);
        atomic_store_explicit(found, function, memory_order_relaxed);
    }
    return function;
}

#endif
