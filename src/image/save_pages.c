/* Choosing the pages that an image must hold. */
#include <sys/ioctl.h>
#include <sys/sysinfo.h>

#include "image/saver.h"
#include "image/sys.h"

/* PAGEMAP_SCAN, of Linux 6.7, which older headers lack. */
struct scan {
    uint64_t size, flags, start, end, walk_end, runs, run_count, most_pages;
    uint64_t inverted, all_of, any_of, reported;
};

struct run {
    uint64_t start, end, categories;
};

#define SCAN_PAGEMAP _IOWR('f', 16, struct scan)

enum { SCAN_FILE = 1 << 2, SCAN_PRESENT = 1 << 3, SCAN_SWAPPED = 1 << 4, SCAN_ZERO_PAGE = 1 << 5 };
enum { ENTRY_FILE_BIT = 61, ENTRY_SWAPPED_BIT = 62, ENTRY_PRESENT_BIT = 63 };

void keel_save_extent(struct keel_saver *saver, struct keel_image_extent extent)
{
    struct keel_table *extents = &saver->image.tables[KEEL_IMAGE_EXTENTS];
    if (!extent.of_file)
        keel_image_region(&saver->image, extent.owner)->stored_bytes += extent.bytes;
    if (extents->bytes) {
        struct keel_image_extent *last =
            (struct keel_image_extent *)((char *)extents->items + extents->bytes) - 1;
        if (last->of_file == extent.of_file && last->owner == extent.owner &&
            last->offset + last->bytes == extent.offset && last->address + last->bytes == extent.address) {
            last->bytes += extent.bytes;
            return;
        }
    }
    keel_table_add(extents, &extent, sizeof extent);
}

static void save_part(struct keel_saver *saver, struct keel_image_extent whole, uint64_t address,
                      uint64_t bytes)
{
    whole.offset += address - whole.address;
    whole.address = address;
    whole.bytes = bytes;
    keel_save_extent(saver, whole);
}

/* Returns the address up to which it got, which is the start on a kernel without the call. */
static uint64_t scan_pages(struct keel_saver *saver, struct keel_image_extent whole)
{
    const struct run *runs = (const struct run *)saver->buffer;
    struct scan scan = {.size = sizeof scan,
                        .start = whole.address,
                        .end = whole.address + whole.bytes,
                        .runs = (uint64_t)runs,
                        .run_count = sizeof saver->buffer / sizeof *runs,
                        .inverted = SCAN_FILE | SCAN_ZERO_PAGE,
                        .all_of = SCAN_FILE | SCAN_ZERO_PAGE,
                        .any_of = SCAN_PRESENT | SCAN_SWAPPED};
    while (scan.start < scan.end) {
        long count = KEEL_SYS(ioctl, saver->pagemap_fd, SCAN_PAGEMAP, &scan);
        if (count < 0)
            break;
        saver->scans = true;
        for (long i = 0; i < count; i++)
            save_part(saver, whole, runs[i].start, runs[i].end - runs[i].start);
        /* The kernel's own mark can lag behind the runs that it returned. */
        scan.start = keel_max(scan.walk_end, count ? runs[count - 1].end : 0);
    }
    return scan.start;
}

void keel_save_copied_pages(struct keel_saver *saver, struct keel_image_extent whole)
{
    const uint64_t *entries = (const uint64_t *)saver->buffer;
    uint64_t end = whole.address + whole.bytes;
    for (uint64_t address = scan_pages(saver, whole); address < end;) {
        uint64_t count = keel_min((end - address) / KEEL_PAGE_BYTES, sizeof saver->buffer / sizeof *entries);
        long result = keel_sys_transfer(SYS_pread64, saver->pagemap_fd, entries, count * sizeof *entries,
                                        address / KEEL_PAGE_BYTES * sizeof *entries);
        if (result < 0) {
            keel_saver_fail(saver, result, "read", "/proc/thread-self/pagemap");
            return;
        }
        for (uint64_t i = 0; i < count; i++, address += KEEL_PAGE_BYTES) {
            bool used = (entries[i] >> ENTRY_PRESENT_BIT | entries[i] >> ENTRY_SWAPPED_BIT) & 1;
            if (used && !(entries[i] >> ENTRY_FILE_BIT & 1))
                save_part(saver, whole, address, KEEL_PAGE_BYTES);
        }
    }
}

/* Through this the kernel reads in our place, whatever the protection, and fails where we would get a signal.
 */
static int open_memory(struct keel_saver *saver)
{
    int memory = keel_sys_open("/proc/thread-self/mem", O_RDONLY);
    if (memory < 0)
        keel_saver_fail(saver, memory, "open", "/proc/thread-self/mem");
    return memory;
}

static bool is_readable(int memory, uint64_t address)
{
    char byte;
    return KEEL_SYS(pread64, memory, &byte, 1, address) == 1;
}

static struct keel_range first_unreadable(struct keel_saver *saver, struct run run)
{
    int memory = open_memory(saver);
    if (memory < 0)
        return (struct keel_range){0};
    while (run.start < run.end && is_readable(memory, run.start))
        run.start += KEEL_PAGE_BYTES;
    uint64_t end = run.start;
    while (end < run.end && !is_readable(memory, end))
        end += KEEL_PAGE_BYTES;
    KEEL_SYS(close, memory);
    return (struct keel_range){keel_pointer(run.start), end - run.start};
}

/* The first kernels that have guards show them as swapped pages and as nothing else. */
struct keel_range keel_first_guard(struct keel_saver *saver, uint64_t start, uint64_t end)
{
    struct run run = {0};
    struct scan scan = {.size = sizeof scan,
                        .start = start,
                        .end = end,
                        .runs = (uint64_t)&run,
                        .run_count = 1,
                        .all_of = SCAN_SWAPPED};
    for (; scan.start < end && KEEL_SYS(ioctl, saver->pagemap_fd, SCAN_PAGEMAP, &scan) == 1;
         scan.start = run.end) {
        const struct keel_range guard = first_unreadable(saver, run);
        if (guard.bytes)
            return guard;
    }
    return (struct keel_range){keel_pointer(end), 0};
}

/* A page beyond the end of a mapped file raises SIGBUS. */
static uint64_t readable_bytes(struct keel_saver *saver, struct keel_image_extent whole)
{
    int memory = open_memory(saver);
    if (memory < 0)
        return 0;
    uint64_t good = 0; /* pages */
    uint64_t most = whole.bytes / KEEL_PAGE_BYTES;
    for (uint64_t tried = most; good < most; tried = (good + most + 1) / 2) {
        if (is_readable(memory, whole.address + (tried - 1) * KEEL_PAGE_BYTES))
            good = tried;
        else
            most = tried - 1;
    }
    KEEL_SYS(close, memory);
    return good * KEEL_PAGE_BYTES;
}

static bool anything_swapped(void)
{
    struct sysinfo system = {0};
    return KEEL_SYS(sysinfo, &system) < 0 || system.freeswap != system.totalswap;
}

/* Returns false if it cannot tell holes from data. */
static bool save_resident_pages(struct keel_saver *saver, struct keel_image_extent whole)
{
    uint64_t end = whole.address + whole.bytes;
    for (uint64_t address = whole.address; address < end;) {
        uint64_t count = keel_min((end - address) / KEEL_PAGE_BYTES, sizeof saver->buffer);
        if (KEEL_SYS(mincore, address, count * KEEL_PAGE_BYTES, saver->buffer) < 0 || anything_swapped())
            return false;
        for (uint64_t i = 0; i < count; i++, address += KEEL_PAGE_BYTES)
            if (saver->buffer[i] & 1)
                save_part(saver, whole, address, KEEL_PAGE_BYTES);
    }
    return true;
}

void keel_save_readable_pages(struct keel_saver *saver, struct keel_image_extent whole, bool in_memory)
{
    whole.bytes = readable_bytes(saver, whole);
    if (whole.bytes && !(in_memory && save_resident_pages(saver, whole)))
        keel_save_extent(saver, whole);
}
