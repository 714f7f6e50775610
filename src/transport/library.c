#include "transport/library.h"

#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static enum keel_status refuse(const struct keel_library *library, const struct keel_error *cause,
                               struct keel_error *why)
{
    return keel_fail(why, KEEL_ERR_UNSUPPORTED, "%s; install %s %u.%u or later (%s), or set %s to its file",
                     cause->text, library->title, library->least_major, library->least_minor,
                     library->package, library->setting);
}

static enum keel_status check_version(const struct keel_library *library, const char *file,
                                      struct keel_error *why)
{
    unsigned major, minor;
    library->version(&major, &minor);
    if (major > library->least_major || (major == library->least_major && minor >= library->least_minor))
        return KEEL_OK;
    return keel_fail(why, KEEL_ERR_UNSUPPORTED, "%s is version %u.%u, which is too old", file, major, minor);
}

#ifdef KEEL_LINK_NETWORKS

static enum keel_status load(const struct keel_library *library, struct keel_error *why)
{
    return check_version(library, library->soname, why);
}

#else

static enum keel_status load(const struct keel_library *library, struct keel_error *why)
{
    void *last;
    memcpy(&last, library->symbols[library->symbol_count - 1].pointer, sizeof last);
    if (last) /* once the process has begun to exit, dlopen would run the library's constructors again */
        return KEEL_OK;
    const char *chosen = getenv(library->setting);
    const char *file = chosen && *chosen ? chosen : library->soname;
    void *handle = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        return keel_fail(why, KEEL_ERR_UNSUPPORTED, "%s", dlerror());
    for (size_t i = 0; i < library->symbol_count; i++) {
        void *address = dlsym(handle, library->symbols[i].name);
        if (!address)
            return keel_fail(why, KEEL_ERR_UNSUPPORTED, "%s has no symbol %s", file,
                             library->symbols[i].name);
        memcpy(library->symbols[i].pointer, &address, sizeof address);
        /* An old library lacks symbols too, but its age is the better explanation. */
        if (i == 0 && check_version(library, file, why))
            return KEEL_ERR_UNSUPPORTED;
    }
    return KEEL_OK;
}

#endif

enum keel_status keel_library_load(const struct keel_library *library, struct keel_error *why)
{
    struct keel_error cause;
    return load(library, &cause) ? refuse(library, &cause, why) : KEEL_OK;
}

static bool is_in_family(const struct keel_library *library, const char *path)
{
    const char *slash = strrchr(path, '/');
    for (const char *const *start = library->family; slash && *start; start++)
        if (strncmp(slash + 1, *start, strlen(*start)) == 0)
            return true;
    return false;
}

static const ElfW(Phdr) * find_segment(const struct dl_phdr_info *object, ElfW(Word) type)
{
    for (int i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == type)
            return &object->dlpi_phdr[i];
    return NULL;
}

/* The loader learns how many destructors an object has from its dynamic section, at exit. */
static int drop_destructors(struct dl_phdr_info *object, size_t size, void *library)
{
    (void)size;
    const ElfW(Phdr) *dynamic = find_segment(object, PT_DYNAMIC),
                     *sealed = find_segment(object, PT_GNU_RELRO);
    if (!is_in_family(library, object->dlpi_name) || !dynamic || !(dynamic->p_flags & PF_W))
        return 0;
    ElfW(Dyn) *entry = (ElfW(Dyn) *)(object->dlpi_addr + dynamic->p_vaddr);
    while (entry->d_tag != DT_NULL && entry->d_tag != DT_FINI_ARRAYSZ)
        entry++;
    const uintptr_t page_bytes = (uintptr_t)getpagesize(), page = (uintptr_t)entry & -page_bytes;
    if (entry->d_tag == DT_NULL || mprotect((void *)page, page_bytes, PROT_READ | PROT_WRITE))
        return 0;
    entry->d_un.d_val = 0;
    if (sealed && page + page_bytes <= object->dlpi_addr + sealed->p_vaddr + sealed->p_memsz)
        mprotect((void *)page, page_bytes, PROT_READ);
    return 0;
}

void keel_library_outlive_exit(const struct keel_library *library)
{
    dl_iterate_phdr(drop_destructors, (void *)library);
}

/* The libraries read their settings only from the environment, some as they are loaded. It is swapped whole
 * rather than changed by setenv, so that the program's other threads can go on reading it. */
static struct {
    char **original;
    char **copy; /* of the original, followed by the extended one; freed only at the next entry */
    char **extended;
    sigset_t mask;
    struct sigaction actions[NSIG];
} shelter;

static size_t count_strings(const char *const *strings)
{
    size_t count = 0;
    while (strings && strings[count])
        count++;
    return count;
}

static bool is_set(const char *setting)
{
    const size_t name_bytes = strcspn(setting, "=") + 1;
    for (char **entry = environ; entry && *entry; entry++)
        if (strncmp(*entry, setting, name_bytes) == 0)
            return true;
    return false;
}

enum keel_status keel_shelter_enter(const char *const *settings, struct keel_error *why)
{
    const size_t count = count_strings((const char *const *)environ);
    char **copy = calloc(2 * (count + 1) + count_strings(settings), sizeof *copy);
    if (!copy)
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "out of memory");
    free(shelter.copy);
    shelter.original = environ;
    shelter.copy = copy;
    shelter.extended = copy + count + 1;
    char **end = shelter.extended;
    for (; *settings; settings++)
        if (**settings == '!' || !is_set(*settings))
            *end++ = (char *)*settings + (**settings == '!');
    for (size_t i = 0; i < count; i++)
        copy[i] = end[i] = environ[i];
    environ = shelter.extended;

    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &shelter.mask);
    for (int signal = 1; signal < NSIG; signal++)
        sigaction(signal, NULL, &shelter.actions[signal]);
    return KEEL_OK;
}

void keel_shelter_leave(void)
{
    if (environ == shelter.extended) {
        environ = shelter.original;
    } else { /* the library has called setenv, which may have freed the original */
        environ = shelter.copy;
        shelter.copy = NULL;
    }
    for (int signal = 1; signal < NSIG; signal++) {
        struct sigaction now;
        if (!sigaction(signal, NULL, &now) && now.sa_handler != shelter.actions[signal].sa_handler)
            sigaction(signal, &shelter.actions[signal], NULL);
    }
    pthread_sigmask(SIG_SETMASK, &shelter.mask, NULL);
}
