/* What a process holds open or mapped, it can use with no further call. So all of it is announced anew after
 * each checkpoint and each restore, before the program goes on. Raw system calls only. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "image/maps.h"
#include "rank/files.h"
#include "rank/files/announce.h"

static __attribute__((noinline)) void enter_use(struct keel_deed *deed, int fd, const char *name, int how)
{
    struct keel_file_question question;
    keel_look_up(deed->ledger, fd, name, how, &question);
}

/* By descriptor. A folder with a higher one counts as being listed, which is safe. */
static atomic_bool listings[4096];

void keel_files_note_listing(int fd, bool is_open)
{
    if ((size_t)fd < KEEL_COUNT_OF(listings))
        listings[fd] = is_open;
}

static void survey_descriptor(struct keel_deed *deed, int fd)
{
    const struct keel_found found = keel_look_at(fd, "", 0);
    if (!found.named || (found.type != S_IFREG && found.type != S_IFDIR))
        return;
    const long access = syscall(SYS_fcntl, fd, F_GETFL) & O_ACCMODE;
    const bool reads = access == O_RDONLY || (access == O_RDWR && !keel_files_ranged(fd));
    if (found.type == S_IFDIR && ((size_t)fd >= KEEL_COUNT_OF(listings) || listings[fd]))
        keel_announce_look(deed, fd, "", true);
    else
        enter_use(deed, fd, "", reads ? KEEL_LOOK_READ : 0);
}

static __attribute__((noinline)) void survey_descriptors(struct keel_deed *deed)
{
    enter_use(deed, AT_FDCWD, "", 0);
    const long folder = syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/fd", O_RDONLY | O_CLOEXEC);
    if (folder < 0) {
        deed->ledger->full = true;
        return;
    }
    alignas(struct dirent64) char entries[1024];
    for (long got; (got = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;)
        for (long at = 0; at < got; at += ((struct dirent64 *)(entries + at))->d_reclen) {
            const char *name = entries + at + offsetof(struct dirent64, d_name);
            int fd = 0;
            while (*name >= '0' && *name <= '9')
                fd = 10 * fd + (*name++ - '0');
            if (!*name && fd != folder)
                survey_descriptor(deed, fd);
        }
    syscall(SYS_close, folder);
}

static void survey_mapping(struct keel_deed *deed, const struct keel_mapping *mapping)
{
    if (!mapping->shared || mapping->name[0] != '/' ||
        keel_look_at(AT_FDCWD, mapping->name, 0).type != S_IFREG)
        return;
    enter_use(deed, AT_FDCWD, mapping->name, KEEL_LOOK_READ);
    const struct keel_access range = {.deed = KEEL_FILE_WRITE,
                                      .start = mapping->file_offset,
                                      .end = mapping->file_offset + (mapping->end - mapping->start),
                                      .mapped = true};
    if (mapping->protection & PROT_WRITE)
        keel_announce_access(deed, AT_FDCWD, mapping->name, range);
}

static __attribute__((noinline)) void survey_mappings(struct keel_deed *deed)
{
    const long maps = syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
    if (maps < 0) {
        keel_deed_unannounced(deed);
        return;
    }
    char text[PATH_MAX + 256];
    size_t held = 0;
    for (long got; (got = syscall(SYS_read, maps, text + held, sizeof text - held)) > 0;) {
        held += (size_t)got;
        char *last = memrchr(text, '\n', held);
        if (!last)
            continue;
        *last++ = '\0';
        struct keel_mapping mapping;
        for (char *line = text; keel_maps_next(&line, &mapping);)
            survey_mapping(deed, &mapping);
        held -= (size_t)(last - text);
        memmove(text, last, held);
    }
    syscall(SYS_close, maps);
}

struct keel_deed keel_deed_remap(void)
{
    struct keel_deed deed = {0};
    if (keel_files_mapped)
        keel_deed_begin(&deed, KEEL_BY_PROGRAM);
    return deed;
}

void keel_deed_remapped(struct keel_deed *deed)
{
    if (!deed->ledger)
        return;
    deed->saved_errno = errno;
    survey_mappings(deed);
    keel_deed_dismiss(deed);
}

static bool has_spare_descriptor(void)
{
    const long fd = syscall(SYS_openat, AT_FDCWD, "/", O_PATH | O_CLOEXEC);
    return fd >= 0 ? syscall(SYS_close, fd) == 0 : errno != EMFILE;
}

/* The image's descriptor will be the second that getting the ledger back takes. Without a first, the save
 * fails too. */
void keel_files_before_save(void)
{
    const int saved_errno = errno;
    if (has_spare_descriptor())
        keel_files_drop_ledger();
    errno = saved_errno;
}

void keel_files_go_on(void)
{
    struct keel_deed deed = {.saved_errno = errno};
    deed.ledger = keel_files_ledger();
    if (deed.ledger) {
        /* A resumed job counts its epochs from the start again. */
        keel_forget_answers();
        if (deed.ledger->wanted)
            survey_descriptors(&deed);
        if (keel_files_mapped)
            survey_mappings(&deed);
    }
    keel_deed_ready(&deed);
}
