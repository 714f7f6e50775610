/* A library to preload under failing.c. It asks before each allocation that Keel makes: by itself, through
 * the C library, or through Jansson or libev. The program's and other libraries' are left alone. */
#include <errno.h>
#include <execinfo.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/bits.h"
#include "filter.h"

enum { MOST_FRAMES = 24, NAMING_FRAMES = 3 };
enum owner { OTHER, TRANSPARENT, KEEL };

void *__libc_malloc(size_t bytes);
void *__libc_calloc(size_t count, size_t bytes);
void *__libc_realloc(void *memory, size_t bytes);
void *__libc_memalign(size_t alignment, size_t bytes);

static char role[32];
static _Thread_local __attribute__((tls_model("initial-exec"))) bool asking;

/* The first backtrace loads a library. */
__attribute__((constructor)) static void start(void)
{
    void *frame;
    const char *rank = getenv("KEEL_RANK");
    backtrace(&frame, 1);
    snprintf(role, sizeof role, "%s%s", rank ? "rank" : "keel", rank ? rank : "");
}

static enum owner owner_of(const char *file)
{
    static const struct {
        const char *start;
        enum owner owner;
    } known[] = {{"keel", KEEL},
                 {"libkeel", KEEL},
                 {"libmpi", KEEL},
                 {"libc.", TRANSPARENT},
                 {"libjansson", TRANSPARENT},
                 {"libev.", TRANSPARENT},
                 {"liballocations", TRANSPARENT}};
    for (size_t i = 0; i < KEEL_COUNT_OF(known); i++)
        if (!strncmp(file, known[i].start, strlen(known[i].start)))
            return known[i].owner;
    return OTHER;
}

struct module {
    uintptr_t address, base;
    const char *name;
};

/* dladdr would look for the symbol too, which takes far longer. */
static int find_module(struct dl_phdr_info *info, size_t size, void *argument)
{
    struct module *module = argument;
    (void)size;
    for (int i = 0; i < info->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD &&
            module->address - info->dlpi_addr - segment->p_vaddr < segment->p_memsz) {
            module->base = info->dlpi_addr;
            module->name = *info->dlpi_name ? basename(info->dlpi_name) : program_invocation_short_name;
        }
    }
    return module->name != NULL;
}

/* Names the place by Keel's innermost frames, as addr2line takes them. Returns false if it is not Keel's. */
static bool name_place(char *name, size_t room)
{
    void *frames[MOST_FRAMES];
    const int count = backtrace(frames, MOST_FRAMES);
    int named = 0, length = snprintf(name, room, "%s", role);
    for (int i = 0; i < count && named < NAMING_FRAMES; i++) {
        struct module found = {.address = (uintptr_t)frames[i]};
        dl_iterate_phdr(find_module, &found);
        const char *file = found.name ? found.name : "";
        if (owner_of(file) == OTHER)
            break;
        if (owner_of(file) == KEEL && ++named)
            length += snprintf(name + length, room - (size_t)length, " %.30s+%tx", file,
                               (ptrdiff_t)(found.address - found.base - 1));
    }
    return named;
}

static bool must_fail(void)
{
    char name[256];
    if (asking || !*role)
        return false;
    const int before = errno;
    asking = true;
    const bool fails =
        name_place(name, sizeof name) && syscall(SYS_may_allocate, name) < 0 && errno == ENOMEM;
    asking = false;
    errno = fails ? ENOMEM : before;
    return fails;
}

void *malloc(size_t bytes)
{
    return must_fail() ? NULL : __libc_malloc(bytes);
}

void *calloc(size_t count, size_t bytes)
{
    return must_fail() ? NULL : __libc_calloc(count, bytes);
}

void *realloc(void *memory, size_t bytes)
{
    return bytes && must_fail() ? NULL : __libc_realloc(memory, bytes);
}

void *aligned_alloc(size_t alignment, size_t bytes)
{
    return must_fail() ? NULL : __libc_memalign(alignment, bytes);
}

int posix_memalign(void **memory, size_t alignment, size_t bytes)
{
    void *made = aligned_alloc(alignment, bytes);
    if (made)
        *memory = made;
    return made ? 0 : ENOMEM;
}
