/* Memory of every kind comes back. */
#include <dlfcn.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

#include "image_rig.h"

#define PAGE ((size_t)4096)

static char *map(size_t bytes, int flags, int fd)
{
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
    EXPECT(memory != MAP_FAILED);
    return memory;
}

static void heap_and_break(void)
{
    size_t count = 3 * KEEL_MIB;
    uint64_t *large = malloc(count * sizeof *large);
    char *small = strdup("on the heap");
    for (size_t i = 0; i < count; i++)
        large[i] = keel_scramble(i);
    char *old_break = sbrk(0);
    checkpoint();
    EXPECT(syscall(SYS_brk, 0) == (long)old_break && sbrk(KEEL_MIB) == old_break);
    memset(old_break, 1, KEEL_MIB);
    uint64_t *larger = realloc(large, 2 * count * sizeof *large);
    for (size_t i = 0; i < count; i++)
        EXPECT(larger[i] == keel_scramble(i));
    EXPECT(strcmp(small, "on the heap") == 0);
    free(larger);
    free(small);
}

static void sparse_memory_stays_small(void)
{
    size_t bytes = 16 * KEEL_GIB;
    char *sparse = map(bytes, MAP_PRIVATE | MAP_NORESERVE, -1);
    madvise(sparse, bytes, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < 1500; i++)
        sparse[2 * i * PAGE] = (char)(i | 1);
    sparse[bytes - 1] = 7;
    checkpoint();
    EXPECT(saving.bytes < 1500 * PAGE + KEEL_MIB);
    for (size_t i = 0; i < 1500; i++)
        EXPECT(sparse[2 * i * PAGE] == (char)(i | 1) && sparse[(2 * i + 1) * PAGE] == 0);
    EXPECT(sparse[bytes - 1] == 7);
}

static void without_pagemap_scan(void)
{
    forbid(SYS_ioctl, ENOTTY);
    sparse_memory_stays_small();
}

static bool readable(const void *address)
{
    return access(address, F_OK) == 0 || errno != EFAULT;
}

static void protections_and_many_mappings(void)
{
    size_t pages = 12000;
    char *memory = map(pages * PAGE, MAP_PRIVATE, -1);
    for (size_t i = 0; i < pages; i += 2) {
        memory[i * PAGE] = i % 100 ? 0 : 5;
        EXPECT(mprotect(memory + i * PAGE, PAGE, PROT_NONE) == 0);
    }
    checkpoint();
    EXPECT(!readable(memory) && readable(memory + PAGE) && mprotect(memory, pages * PAGE, PROT_READ) == 0);
    for (size_t i = 0; i < pages; i++)
        EXPECT(memory[i * PAGE] == (i % 100 ? 0 : 5));
}

/* From 2.42 on, the C library puts such a page below each thread's stack. */
static void guard_pages_within_mappings(void)
{
    enum { PAGES = 256, INSTALL = 102, REMOVE = 103 };
    char *full = map(PAGES * PAGE, MAP_PRIVATE, -1), *sparse = map(PAGES * PAGE, MAP_PRIVATE, -1);
    char *shared = map(3 * PAGE, MAP_SHARED, -1);
    memset(full, 1, PAGES * PAGE);
    memset(shared, 3, 3 * PAGE);
    sparse[PAGE] = 2;
    char *const guards[] = {full + 5 * PAGE, full + 6 * PAGE, sparse, sparse + 9 * PAGE, shared + PAGE};
    bool guarded[KEEL_COUNT_OF(guards)];
    for (size_t i = 0; i < KEEL_COUNT_OF(guards); i++)
        guarded[i] = madvise(guards[i], PAGE, INSTALL) == 0;
    checkpoint();
    checkpoint();
    for (size_t i = 0; i < KEEL_COUNT_OF(guards); i++) {
        EXPECT(readable(guards[i]) == !guarded[i]);
        EXPECT(!guarded[i] || madvise(guards[i], PAGE, REMOVE) == 0);
        *guards[i] = 4;
    }
    EXPECT(full[5 * PAGE - 1] == 1 && full[7 * PAGE] == 1 && sparse[PAGE] == 2 && shared[2 * PAGE] == 3);
}

static void shared_memory_stays_shared(void)
{
    char *shared = map(KEEL_GIB, MAP_SHARED | MAP_NORESERVE, -1);
    int fd = memfd_create("ring", 0);
    EXPECT(ftruncate(fd, PAGE) == 0);
    char *first = map(3 * PAGE, MAP_SHARED, fd); /* mostly beyond the file's end */
    char *second = map(PAGE, MAP_SHARED, fd);
    char *copy = map(2 * PAGE, MAP_PRIVATE, fd);
    close(fd);
    shared[5 * PAGE] = first[0] = 1;
    copy[1] = 2;
    checkpoint();
    EXPECT(shared[5 * PAGE] == 1 && second[0] == 1 && copy[0] == 1 && copy[1] == 2 && first[1] == 0);
    first[2] = 3;
    if (fork() == 0) {
        shared[0] = 4;
        _exit(0);
    }
    EXPECT(wait(NULL) > 0 && shared[0] == 4 && second[2] == 3);
}

static void mapped_files(void)
{
    int fd = open("mapped", O_RDWR | O_CREAT, 0600);
    EXPECT(ftruncate(fd, 2 * PAGE) == 0 && pwrite(fd, "b", 1, PAGE) == 1);
    char *shared = map(PAGE, MAP_SHARED, fd);
    char *copy = map(2 * PAGE, MAP_PRIVATE, fd);
    copy[0] = 'p';
    checkpoint();
    shared[0] = (char)('0' + generation); /* which also changes the file's times */
    char first;
    EXPECT(pread(fd, &first, 1, 0) == 1 && first == '0' + generation && copy[0] == 'p' && copy[PAGE] == 'b');
}

static void foreign_ranges_are_reserved(void)
{
    char *memory = map(3 * PAGE, MAP_PRIVATE, -1);
    memset(memory, 1, 3 * PAGE);
    struct keel_range middle = {memory + PAGE, PAGE};
    saving.foreign_ranges = &middle;
    saving.foreign_range_count = 1;
    checkpoint();
    EXPECT(memory[0] == 1 && memory[2 * PAGE] == 1 && readable(middle.start) == (generation == 0));
    EXPECT(mprotect(middle.start, PAGE, PROT_READ) == 0 && memory[PAGE] == (generation == 0));
}

static int descend(int depth) /* NOLINT(misc-no-recursion): it is to use the stack */
{
    volatile char frame[4096] = {1};
    return depth ? descend(depth - 1) + frame[0] : 0;
}

static void stack_clock_and_libraries_work(void)
{
    size_t (*early)(void) = (size_t(*)(void))dlsym(dlopen("libm.so.6", RTLD_NOW), "fegetround");
    checkpoint();
    struct timespec now;
    EXPECT(descend(1500) == 1500 && clock_gettime(CLOCK_REALTIME, &now) == 0 && now.tv_sec > 0);
    EXPECT(early() == 0 && dlopen("libresolv.so.2", RTLD_NOW));
}

static void later_mappings_get_the_same_addresses(void)
{
    checkpoint();
    char *addresses[2] = {map(PAGE, MAP_PRIVATE, -1), map(64 * KEEL_MIB, MAP_PRIVATE, -1)};
    char *first_time[2];
    int fd = open("addresses", O_RDWR | O_CREAT, 0600);
    EXPECT(generation > 0 || pwrite(fd, addresses, sizeof addresses, 0) > 0);
    EXPECT(read(fd, first_time, sizeof first_time) > 0 &&
           memcmp(addresses, first_time, sizeof addresses) == 0);
}

/* The first images leave the list of mappings as the last one finds it. */
static void settle_mappings(void)
{
    for (int i = 0; i < 3; i++)
        EXPECT(save_once(NULL) == KEEL_OK);
}

static void pages_change_behind_the_same_mappings(void)
{
    char *hidden = map(PAGE, MAP_PRIVATE, -1);
    EXPECT(mprotect(hidden, PAGE, PROT_NONE) == 0);
    settle_mappings();
    EXPECT(mprotect(hidden, PAGE, PROT_WRITE) == 0);
    *hidden = 7;
    EXPECT(mprotect(hidden, PAGE, PROT_NONE) == 0);
    checkpoint();
    EXPECT(mprotect(hidden, PAGE, PROT_READ) == 0 && *hidden == 7);
}

static void flags_change_behind_the_same_mappings(void)
{
    char *secret = map(3 * PAGE, MAP_PRIVATE, -1) + PAGE;
    *secret = 7;
    EXPECT(mprotect(secret, PAGE, PROT_READ) == 0);
    settle_mappings();
    EXPECT(madvise(secret, PAGE, MADV_WIPEONFORK) == 0);
    keel_image_note_remapping();
    settle_mappings();
    checkpoint();
    int status;
    const pid_t child = fork();
    if (child == 0)
        _exit(*secret);
    EXPECT(waitpid(child, &status, 0) == child && status == 0 && *secret == 7);
}

static uint64_t written_by_a_save(void)
{
    char before[256] = "", after[256] = "";
    const int counts = open("/proc/self/io", O_RDONLY);
    EXPECT(pread(counts, before, sizeof before - 1, 0) > 0);
    EXPECT(save_once(NULL) == KEEL_OK && pread(counts, after, sizeof after - 1, 0) > 0);
    close(counts);
    return strtoull(strstr(after, "wchar:") + 6, NULL, 10) - strtoull(strstr(before, "wchar:") + 6, NULL, 10);
}

/* At offset 0, as the coordinator of several hosts does before each checkpoint. */
static void overwrite(off_t offset)
{
    const int fd = open("image", O_WRONLY);
    struct stat before, after;
    EXPECT(fstat(fd, &before) == 0);
    do
        EXPECT(pwrite(fd, "a token", 8, offset) == 8 && fstat(fd, &after) == 0);
    while (memcmp(&before.st_ctim, &after.st_ctim, sizeof after.st_ctim) == 0);
    close(fd);
}

static void only_what_has_changed_is_written_again(void)
{
    const size_t bytes = 16 * KEEL_MIB;
    char *data = map(bytes, MAP_PRIVATE, -1);
    memset(data, 1, bytes);
    EXPECT(prctl(PR_SET_DUMPABLE, 1) == 0);
    settle_mappings();
    data[bytes / 2] = 2;
    EXPECT(written_by_a_save() < bytes / 4);
    overwrite(0);
    EXPECT(written_by_a_save() < bytes / 4);
    overwrite(bytes / 2);
    EXPECT(written_by_a_save() > bytes);
    EXPECT(truncate("image", 0) == 0 && truncate("image", (off_t)saving.bytes) == 0);
    EXPECT(written_by_a_save() > bytes);
    data[bytes / 4] = 3;
    checkpoint();
    for (size_t i = 0; i < bytes; i += PAGE)
        EXPECT(data[i] == (i == bytes / 2 ? 2 : i == bytes / 4 ? 3 : 1));
}

int main(int count, char **arguments)
{
    (void)count;
    static const struct CMUnitTest tests[] = {
        SCENARIO(heap_and_break),
        SCENARIO(sparse_memory_stays_small),
        SCENARIO(without_pagemap_scan),
        SCENARIO(protections_and_many_mappings),
        SCENARIO(guard_pages_within_mappings),
        SCENARIO(pages_change_behind_the_same_mappings),
        SCENARIO(flags_change_behind_the_same_mappings),
        SCENARIO(only_what_has_changed_is_written_again),
        SCENARIO(shared_memory_stays_shared),
        SCENARIO(mapped_files),
        SCENARIO(foreign_ranges_are_reserved),
        SCENARIO(stack_clock_and_libraries_work),
        SCENARIO(later_mappings_get_the_same_addresses),
    };
    return run_rig(arguments, tests, KEEL_COUNT_OF(tests));
}
