/* Reaching the function that an interposer stands in front of. */
#ifndef KEEL_RANK_INTERPOSE_NEXT_H
#define KEEL_RANK_INTERPOSE_NEXT_H

#include <dlfcn.h>
#include <stdatomic.h>

/* KEEL_NEXT(open)(path, flags) calls the next `open` after this library's, normally the C library's. Each
 * place looks it up on first use, since other libraries' constructors may call before Keel's has run. */
#define KEEL_NEXT(name)                                          \
    __extension__({                                              \
        static void *_Atomic keel_next_found;                    \
        (__typeof__(&(name)))keel_next(&keel_next_found, #name); \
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
