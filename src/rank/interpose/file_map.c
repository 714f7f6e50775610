/* Mappings: shared ones of files, and the flags that an image must have. These go straight to the kernel:
 * allocators call them, and looking up the next definition may allocate. */
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "image/image.h"
#include "rank/files/deed.h"

void *mmap(void *address, size_t bytes, int protection, int flags, int fd, off_t offset)
{
    struct keel_deed deed = {0};
    if ((flags & MAP_TYPE) != MAP_PRIVATE && !(flags & MAP_ANONYMOUS))
        deed = keel_deed_map(fd, offset, bytes, protection & PROT_WRITE);
    void *mapping = (void *)syscall(SYS_mmap, address, bytes, protection, flags, fd, offset);
    keel_image_note_remapping();
    keel_deed_end(&deed, mapping == MAP_FAILED);
    return mapping;
}

void *mmap64(void *address, size_t bytes, int protection, int flags, int fd, off64_t offset)
{
    return mmap(address, bytes, protection, flags, fd, offset);
}

int madvise(void *address, size_t bytes, int advice)
{
    const int result = (int)syscall(SYS_madvise, address, bytes, advice);
    keel_image_note_remapping();
    return result;
}

int mprotect(void *address, size_t bytes, int protection)
{
    struct keel_deed deed = protection & PROT_WRITE ? keel_deed_remap() : (struct keel_deed){0};
    const int result = (int)syscall(SYS_mprotect, address, bytes, protection);
    keel_deed_remapped(&deed);
    return result;
}

void *mremap(void *address, size_t old_bytes, size_t bytes, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    void *wanted = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? va_arg(rest, void *) : NULL;
    va_end(rest);
    struct keel_deed deed = keel_deed_remap();
    void *mapping = (void *)syscall(SYS_mremap, address, old_bytes, bytes, flags, wanted);
    keel_deed_remapped(&deed);
    return mapping;
}
