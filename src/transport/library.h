/* Network libraries: loading one at run time, and keeping it from changing the program's process. */
#ifndef KEEL_TRANSPORT_LIBRARY_H
#define KEEL_TRANSPORT_LIBRARY_H

#include <stddef.h>

#include "base/bits.h"
#include "base/error.h"

struct keel_symbol {
    const char *name;
    void *pointer; /* where its address goes */
};

struct keel_library {
    const char *title, *soname;
    const char *setting; /* the environment variable that names another file */
    const char *package;
    const char *const *family; /* how the names of its files, and its plug-ins', begin; ended by NULL */
    unsigned least_major, least_minor;
    void (*version)(unsigned *major, unsigned *minor); /* may use the first symbol only */
    const struct keel_symbol *symbols;
    size_t symbol_count;
};

extern const struct keel_library keel_libfabric; /* if built with it; its collectives load it too */

/* KEEL_SYMBOLS(LIST), where LIST(X) applies X to each function's name, defines `lib`, a structure with a
 * typed pointer of that name for each, and `symbols`, from which keel_library_load fills it. */
#define KEEL_SYMBOL_MEMBER(name) __typeof__(name) *(name);
#define KEEL_SYMBOL_ENTRY(name) {#name, &lib.name},
#ifdef KEEL_LINK_NETWORKS
#define KEEL_SYMBOL_VALUE(name) name,
#else
#define KEEL_SYMBOL_VALUE(name) NULL,
#endif
#define KEEL_SYMBOLS(list)             \
    static struct {                    \
        list(KEEL_SYMBOL_MEMBER)       \
    } lib = {list(KEEL_SYMBOL_VALUE)}; \
    static const struct keel_symbol symbols[] = {list(KEEL_SYMBOL_ENTRY)}

/* The library is never unloaded. Loading it again does nothing. */
enum keel_status keel_library_load(const struct keel_library *library, struct keel_error *why);

/* A rank serves its log until all ranks have finished, which is after its own destructors have run. This
 * keeps those of the library's family from running at all. Call it once the library has loaded its plug-ins.
 */
void keel_library_outlive_exit(const struct keel_library *library);

/* Between these calls the environment also holds `settings` ("NAME=value", ended by NULL), and new threads
 * take no signals. The user's value wins, unless the setting begins with '!'. Leaving puts back the
 * environment and every signal's action. One thread at a time. */
enum keel_status keel_shelter_enter(const char *const *settings, struct keel_error *why);
void keel_shelter_leave(void);

#endif
