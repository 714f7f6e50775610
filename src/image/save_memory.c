/* Turning the process's mappings into an image's regions. */
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/hidden.h"
#include "image/saver.h"
#include "image/sys.h"
#include "image/threads.h"

#define STACK_GUARD_BYTES KEEL_MIB

/* Addresses to leave out. They may be any part of a mapping, since the kernel merges neighbours. */
struct gap {
    uint64_t start, end;
    bool reserve; /* the caller's; the saver's own simply vanish */
};

enum backing { ANONYMOUS, NAMED_FILE, UNLINKED_FILE, DEVICE };

static void add_gap(struct keel_saver *saver, const void *start, size_t bytes, bool reserve)
{
    struct gap gap = {(uint64_t)start & ~(KEEL_PAGE_BYTES - 1),
                      keel_round_up((uint64_t)start + bytes, KEEL_PAGE_BYTES), reserve};
    if (bytes)
        keel_table_add(&saver->gaps, &gap, sizeof gap);
}

/* Nothing may be mapped or moved between listing the mappings and noting where the saver's own are. */
static long list_mappings(struct keel_saver *saver, struct keel_listing *listing)
{
    const struct keel_image_save *request = saver->request;
    size_t own = KEEL_IMAGE_TABLES + 4;
    if (!keel_table_reserve(&saver->gaps, (request->foreign_range_count + own) * sizeof(struct gap)) ||
        !keel_table_reserve(&saver->text, KEEL_MIB))
        return -ENOMEM;
    long result = keel_listing_read(listing, &saver->text);
    add_gap(saver, saver, sizeof *saver, false);
    add_gap(saver, saver->text.items, saver->text.capacity, false);
    add_gap(saver, saver->files.slots.items, saver->files.slots.capacity, false);
    add_gap(saver, saver->gaps.items, saver->gaps.capacity, false);
    for (int i = 0; i < KEEL_IMAGE_TABLES; i++)
        add_gap(saver, saver->image.tables[i].items, saver->image.tables[i].capacity, false);
    for (size_t i = 0; i < request->foreign_range_count; i++)
        add_gap(saver, request->foreign_ranges[i].start, request->foreign_ranges[i].bytes, true);
    return result;
}

static enum backing backing_of(const struct keel_mapping *mapping)
{
    if (mapping->device || keel_text_starts(mapping->name, "anon_inode:") ||
        keel_text_starts(mapping->name, "socket:") || keel_text_starts(mapping->name, "/[aio]"))
        return DEVICE;
    if (mapping->name[0] != '/')
        return mapping->shared ? UNLINKED_FILE : ANONYMOUS;
    struct stat status = {0};
    if (keel_path_is_of_removed_file(mapping->name) || KEEL_SYS(stat, mapping->name, &status) < 0)
        return UNLINKED_FILE;
    if (S_ISREG(status.st_mode))
        return NAMED_FILE;
    return strcmp(mapping->name, "/dev/zero") == 0 ? ANONYMOUS : DEVICE;
}

/* Whether a page of this unlinked file that is neither in memory nor in swap is a hole. */
static bool lives_in_memory(const char *name)
{
    return name[0] == '[' || keel_text_starts(name, "/dev/zero") || keel_text_starts(name, "/memfd:") ||
           keel_text_starts(name, "/SYSV");
}

/* Returns NULL if there is no memory. */
static struct keel_image_region *add_region(struct keel_saver *saver, struct keel_image_region region)
{
    struct keel_table *regions = &saver->image.tables[KEEL_IMAGE_REGIONS];
    uint64_t offset = keel_table_add(regions, &region, sizeof region);
    return regions->failed ? NULL : keel_image_region(&saver->image, offset / sizeof region);
}

static struct keel_image_extent whole_of(const struct keel_saver *saver,
                                         const struct keel_image_region *region)
{
    return (struct keel_image_extent){.address = region->start,
                                      .bytes = region->bytes,
                                      .owner = region - keel_image_region(&saver->image, 0)};
}

static void save_private_pages(struct keel_saver *saver, const struct keel_mapping *mapping,
                               const struct keel_image_region *region)
{
    if (region->flags & KEEL_REGION_GUARD)
        return;
    /* Finding a few untouched pages costs more than writing them. The count is the whole mapping's, so at
     * worst this stores as many zeroes as the parts that are left out hold. */
    if (region->kind == KEEL_REGION_ANONYMOUS && mapping->copied_bytes + region->bytes / 64 >= region->bytes)
        keel_save_extent(saver, whole_of(saver, region));
    else if (mapping->copied_bytes || mapping->protection & PROT_WRITE)
        keel_save_copied_pages(saver, whole_of(saver, region));
}

static void save_named_file(struct keel_saver *saver, const struct keel_mapping *mapping,
                            struct keel_image_region *region)
{
    region->kind = mapping->shared ? KEEL_REGION_SHARED_FILE : KEEL_REGION_PRIVATE_FILE;
    region->file = keel_save_file(saver, mapping->name, mapping->inode, KEEL_FILE_DATA);
    if (mapping->shared || saver->status != KEEL_OK)
        return;
    struct keel_image_file *file = keel_image_file(&saver->image, region->file);
    file->mapped_bytes = keel_max(file->mapped_bytes, region->file_offset + region->bytes);
    if (mapping->protection & PROT_EXEC)
        file->kind = KEEL_FILE_CODE;
    save_private_pages(saver, mapping, region);
}

static void save_shared_unlinked_file(struct keel_saver *saver, const struct keel_mapping *mapping,
                                      struct keel_image_region *region)
{
    if (keel_text_starts(mapping->name, "/SYSV"))
        keel_saver_warn(saver, "System V shared memory");
    region->kind = KEEL_REGION_SHARED_FILE;
    region->file = keel_save_file(saver, mapping->name, mapping->inode, KEEL_FILE_UNLINKED);
    if (saver->status != KEEL_OK)
        return;
    struct keel_image_file *file = keel_image_file(&saver->image, region->file);
    if (file->fd >= 0)
        return; /* saved through its descriptor */
    file->bytes = keel_max(file->bytes, region->file_offset + region->bytes);
    struct keel_image_extent whole = {.of_file = true,
                                      .owner = region->file,
                                      .offset = region->file_offset,
                                      .address = region->start,
                                      .bytes = region->bytes};
    if (!(region->flags & KEEL_REGION_GUARD))
        keel_save_readable_pages(saver, whole, lives_in_memory(mapping->name));
}

static void save_vdso(struct keel_saver *saver, struct keel_image_region *region)
{
    region->kind = KEEL_REGION_KERNEL;
    if (region->protection & PROT_EXEC)
        keel_save_extent(saver, whole_of(saver, region));
    for (const struct keel_thread *thread = keel_frozen_threads(); thread; thread = thread->next)
        saver->image.header.inside_vdso |= thread->interrupted_at - region->start < region->bytes;
}

static void save_region(struct keel_saver *saver, const struct keel_mapping *mapping, uint64_t start,
                        uint64_t end, uint32_t flags)
{
    struct keel_image_region *region = add_region(
        saver, (struct keel_image_region){.start = start,
                                          .bytes = end - start,
                                          .file_offset = mapping->file_offset + start - mapping->start,
                                          .protection = mapping->protection,
                                          .flags = mapping->flags | flags});
    if (!region)
        return;
    if (keel_mapping_is_kernels(mapping)) {
        save_vdso(saver, region);
        return;
    }
    switch (backing_of(mapping)) {
    case ANONYMOUS:
        save_private_pages(saver, mapping, region);
        break;
    case NAMED_FILE:
        save_named_file(saver, mapping, region);
        break;
    case UNLINKED_FILE:
        if (mapping->shared)
            save_shared_unlinked_file(saver, mapping, region);
        else if (!(flags & KEEL_REGION_GUARD))
            keel_save_readable_pages(saver, whole_of(saver, region), false);
        break;
    case DEVICE:
        /* Using it after a restore then faults, where zeroes would give a wrong result. */
        region->protection = PROT_NONE;
        if (strcmp(mapping->name, "[uprobes]") != 0)
            keel_saver_warn(saver, "a device's memory (%s)", mapping->name);
        break;
    }
}

/* Each run of guard pages is a region of its own. */
static void save_part(struct keel_saver *saver, const struct keel_mapping *mapping, uint64_t start,
                      uint64_t end)
{
    while (start < end) {
        const struct keel_range guard = keel_first_guard(saver, start, end);
        const uint64_t guard_start = (uint64_t)guard.start;
        if (start < guard_start)
            save_region(saver, mapping, start, guard_start, 0);
        start = guard_start + guard.bytes;
        if (guard.bytes)
            save_region(saver, mapping, guard_start, start, KEEL_REGION_GUARD);
    }
}

/* The first gap that overlaps these addresses, cut to them; an empty one at their end if there is none. */
static struct gap first_gap(const struct keel_saver *saver, uint64_t start, uint64_t end)
{
    struct gap first = {end, end, false};
    KEEL_TABLE_EACH(struct gap, gap, &saver->gaps)
        if (gap->end > start && gap->start < first.start)
            first = (struct gap){keel_max(gap->start, start), keel_min(gap->end, end), gap->reserve};
    return first;
}

static void save_mapping(struct keel_saver *saver, const struct keel_mapping *mapping)
{
    for (uint64_t at = mapping->start; at < mapping->end;) {
        struct gap gap = first_gap(saver, at, mapping->end);
        if (at < gap.start)
            save_part(saver, mapping, at, gap.start);
        if (gap.reserve)
            add_region(saver, (struct keel_image_region){.start = gap.start,
                                                         .bytes = gap.end - gap.start,
                                                         .flags = KEEL_REGION_NO_RESERVE});
        at = gap.end;
    }
}

static uint64_t soft_limit(int resource)
{
    struct rlimit limit = {0};
    KEEL_SYS(getrlimit, resource, &limit);
    return limit.rlim_cur;
}

void keel_save_memory(struct keel_saver *saver)
{
    struct keel_listing listing;
    long result = list_mappings(saver, &listing);
    if (result == 0)
        result = saver->pagemap_fd = keel_sys_open("/proc/thread-self/pagemap", O_RDONLY);
    if (result < 0) {
        keel_saver_fail(saver, result, "list", "the process's memory in /proc");
        return;
    }
    struct keel_image_header *header = &saver->image.header;
    header->stack_limit = soft_limit(RLIMIT_STACK);
    struct keel_mapping mapping;
    while (saver->status == KEEL_OK && keel_listing_next(&listing, &mapping)) {
        if (strcmp(mapping.name, "[vsyscall]") == 0)
            continue;
        if (mapping.end > KEEL_ADDRESS_END)
            keel_saver_fail(saver, -ENOTSUP, "save", "memory at addresses of more than 47 bits");
        if (strcmp(mapping.name, "[stack]") == 0)
            header->stack_floor =
                mapping.end - keel_min(header->stack_limit, mapping.end / 2) - STACK_GUARD_BYTES;
        keel_maps_track_top(&mapping, &header->mapping_top);
        keel_maps_track_vdso(&mapping, &header->vdso_hash);
        save_mapping(saver, &mapping);
    }
    if (saver->status == KEEL_OK && saver->scans)
        keel_listing_remember(&listing);
    if (soft_limit(RLIMIT_AS) != RLIM_INFINITY)
        header->mapping_top = 0; /* the reservation that a restore makes there would count against it */
    KEEL_SYS(close, saver->pagemap_fd);
}
