#include "rank/interpose/next.h"

/* The linker gathers the places, and marks their beginning and their end. */
extern struct keel_next_place first_place[] __asm__("__start_keel_next_places")
    __attribute__((visibility("hidden")));
extern struct keel_next_place end_of_places[] __asm__("__stop_keel_next_places")
    __attribute__((visibility("hidden")));

__attribute__((constructor)) static void find_all(void)
{
    for (struct keel_next_place *place = first_place; place < end_of_places; place++)
        keel_next(&place->found, place->name);
    dlerror(); /* a function that this C library lacks is no error of the program's */
}
