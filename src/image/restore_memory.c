/* Building the image's regions on the stage. */
#include <sys/auxv.h>
#include <sys/mman.h>

#include "image/maps.h"
#include "image/reopen.h"
#include "image/restorer.h"
#include "image/sys.h"
#include "image/vdso.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

#ifndef MADV_GUARD_INSTALL
#define MADV_GUARD_INSTALL 102
#endif

#define FIRST_STAGE ((uint64_t)1 << 44) /* far from where the kernel puts anything by itself */

static const struct keel_table *regions_of(const struct keel_restorer *restorer)
{
    return &restorer->reader.image.tables[KEEL_IMAGE_REGIONS];
}

static uint64_t *place_of(const struct keel_restorer *restorer, const struct keel_image_region *region)
{
    return &restorer->staged[region - keel_image_region(&restorer->reader.image, 0)];
}

static uint64_t own_vdso_bytes(const struct keel_restorer *restorer)
{
    const struct keel_mapping *parts = restorer->reader.maps.items;
    size_t count = KEEL_TABLE_COUNT(&restorer->reader.maps, struct keel_mapping);
    return count ? parts[count - 1].end - parts[0].start : 0;
}

uint64_t keel_staged_vdso(const struct keel_restorer *restorer, uint64_t address)
{
    const struct keel_mapping *first = restorer->reader.maps.items;
    return restorer->stage + restorer->stage_bytes - own_vdso_bytes(restorer) + (address - first->start);
}

/* Gives each region its offset on the stage. Reservations, which can be vast, are made in place later. */
static uint64_t lay_out(struct keel_restorer *restorer, uint64_t bytes)
{
    KEEL_TABLE_EACH(struct keel_image_region, region, regions_of(restorer)) {
        if (region->kind == KEEL_REGION_ANONYMOUS && !region->stored_bytes &&
            region->protection == PROT_NONE && !(region->flags & KEEL_REGION_GUARD))
            continue;
        if (region->bytes >= KEEL_HUGE_PAGE_BYTES) /* so that huge pages survive the move */
            bytes += (region->start - bytes) % KEEL_HUGE_PAGE_BYTES;
        *place_of(restorer, region) = bytes;
        bytes += region->bytes + KEEL_PAGE_BYTES;
    }
    return bytes;
}

static long find_stage(const struct keel_restorer *restorer, uint64_t bytes)
{
    for (uint64_t start = FIRST_STAGE; start + bytes < KEEL_ADDRESS_END; start += FIRST_STAGE / 16) {
        KEEL_TABLE_EACH(struct keel_image_region, region, regions_of(restorer))
            if (region->start < start + bytes && start < region->start + region->bytes)
                start = keel_round_up(region->start + region->bytes, KEEL_HUGE_PAGE_BYTES);
        long got = KEEL_SYS(mmap, start, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
        if (got < 0)
            return got;
        /* Not kept: the space between regions would count against the limit on mappings. */
        KEEL_SYS(munmap, got, bytes);
        if ((uint64_t)got == start)
            return got;
    }
    return -ENOMEM;
}

static bool is_anonymous(const struct keel_image_region *region)
{
    return region->kind == KEEL_REGION_ANONYMOUS || region->kind == KEEL_REGION_KERNEL;
}

int keel_region_map_flags(const struct keel_image_region *region)
{
    return MAP_FIXED | (region->kind == KEEL_REGION_SHARED_FILE ? MAP_SHARED : MAP_PRIVATE) |
           (is_anonymous(region) ? MAP_ANONYMOUS : 0) |
           (region->flags & KEEL_REGION_GROWS_DOWN ? MAP_GROWSDOWN : 0) |
           (region->flags & KEEL_REGION_NO_RESERVE ? MAP_NORESERVE : 0);
}

static void advise(const struct keel_image_region *region, uint64_t place)
{
    static const struct {
        uint32_t flag;
        int advice;
    } kinds[] = {
        {KEEL_REGION_HUGE, MADV_HUGEPAGE},      {KEEL_REGION_NOT_HUGE, MADV_NOHUGEPAGE},
        {KEEL_REGION_DONT_FORK, MADV_DONTFORK}, {KEEL_REGION_WIPE_ON_FORK, MADV_WIPEONFORK},
        {KEEL_REGION_DONT_DUMP, MADV_DONTDUMP},
    };
    /* Huge pages fill several times faster, and where nearly all is used they waste nothing. */
    if (region->stored_bytes >= keel_max(KEEL_HUGE_PAGE_BYTES, region->bytes / 8 * 7))
        KEEL_SYS(madvise, place, region->bytes, MADV_HUGEPAGE);
    for (size_t i = 0; i < KEEL_COUNT_OF(kinds); i++)
        if (region->flags & kinds[i].flag)
            KEEL_SYS(madvise, place, region->bytes, kinds[i].advice);
    if (region->flags & KEEL_REGION_GUARD && KEEL_SYS(madvise, place, region->bytes, MADV_GUARD_INSTALL) < 0)
        KEEL_SYS(mprotect, place, region->bytes, PROT_NONE); /* under an older kernel */
}

static enum keel_status map_region(struct keel_restorer *restorer, const struct keel_image_region *region)
{
    const struct keel_image *image = &restorer->reader.image;
    bool anonymous = is_anonymous(region);
    const char *name =
        anonymous ? "the image's memory" : keel_image_text(image, keel_image_file(image, region->file)->path);
    int fd = anonymous ? -1 : restorer->file_fds[region->file];
    bool named = !anonymous && fd < 0;
    if (named) {
        bool writes = region->kind == KEEL_REGION_SHARED_FILE && region->flags & KEEL_REGION_MAY_WRITE;
        fd = keel_reopen_path(name, writes ? O_RDWR : O_RDONLY);
        if (fd < 0)
            return keel_reader_fail(&restorer->reader, fd, "open the mapped file", name);
    }
    uint64_t place = *place_of(restorer, region);
    long result = KEEL_SYS(mmap, place, region->bytes,
                           region->stored_bytes ? PROT_READ | PROT_WRITE : region->protection,
                           keel_region_map_flags(region), fd, anonymous ? 0 : region->file_offset);
    if (named)
        KEEL_SYS(close, fd);
    if (result < 0)
        return keel_reader_fail(&restorer->reader, result, "map", name);
    advise(region, place);
    return KEEL_OK;
}

static struct keel_destination destination_of(const struct keel_image_extent *extent, void *argument)
{
    const struct keel_restorer *restorer = argument;
    if (extent->of_file)
        return (struct keel_destination){.fd = restorer->file_fds[extent->owner]};
    char *memory = keel_pointer(restorer->staged[extent->owner] + extent->offset);
    KEEL_SYS(madvise, memory, extent->bytes, MADV_POPULATE_WRITE);
    return (struct keel_destination){.memory = memory, .fd = -1};
}

static enum keel_status forward_vdso(struct keel_restorer *restorer)
{
    uint64_t own = getauxval(AT_SYSINFO_EHDR);
    KEEL_TABLE_EACH(struct keel_image_region, region, regions_of(restorer)) {
        if (region->kind != KEEL_REGION_KERNEL || !region->stored_bytes)
            continue;
        if (!own || !keel_vdso_forward(keel_pointer(*place_of(restorer, region)), region->bytes,
                                       keel_pointer(own), keel_staged_vdso(restorer, own)))
            return keel_fail(
                restorer->reader.why, KEEL_ERR_UNSUPPORTED,
                "the image %s was taken under a kernel too unlike this one; restore it under that kernel",
                restorer->reader.path);
    }
    return KEEL_OK;
}

static enum keel_status protect_regions(struct keel_restorer *restorer)
{
    KEEL_TABLE_EACH(struct keel_image_region, region, regions_of(restorer)) {
        if (!region->stored_bytes || region->protection == (PROT_READ | PROT_WRITE))
            continue;
        long result = KEEL_SYS(mprotect, *place_of(restorer, region), region->bytes, region->protection);
        if (result < 0)
            return keel_reader_fail(&restorer->reader, result, "protect", "the image's memory");
    }
    return KEEL_OK;
}

enum keel_status keel_stage_memory(struct keel_restorer *restorer, uint64_t own_bytes)
{
    uint64_t bytes = lay_out(restorer, own_bytes) + own_vdso_bytes(restorer);
    long stage = find_stage(restorer, bytes);
    if (stage < 0)
        return keel_reader_fail(&restorer->reader, stage, "find room for", "the image's memory");
    restorer->stage = stage;
    restorer->stage_bytes = bytes;

    enum keel_status status = KEEL_OK;
    KEEL_TABLE_EACH(struct keel_image_region, region, regions_of(restorer)) {
        if (!*place_of(restorer, region))
            continue;
        *place_of(restorer, region) += stage;
        if (status == KEEL_OK)
            status = map_region(restorer, region);
    }
    if (status == KEEL_OK)
        status = keel_reader_read_data(&restorer->reader, destination_of, restorer);
    if (status == KEEL_OK && !restorer->reader.same_vdso)
        status = forward_vdso(restorer);
    return status == KEEL_OK ? protect_regions(restorer) : status;
}
