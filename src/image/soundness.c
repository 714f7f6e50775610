#include "image/soundness.h"

#include "image/sys.h"

static const size_t item_bytes[KEEL_IMAGE_TABLES] = {
    [KEEL_IMAGE_REGIONS] = sizeof(struct keel_image_region),
    [KEEL_IMAGE_FILES] = sizeof(struct keel_image_file),
    [KEEL_IMAGE_EXTENTS] = sizeof(struct keel_image_extent),
    [KEEL_IMAGE_DESCRIPTORS] = sizeof(struct keel_image_descriptor),
    [KEEL_IMAGE_WATCHES] = sizeof(struct keel_image_watch),
    [KEEL_IMAGE_LOCKS] = sizeof(struct keel_image_lock),
    [KEEL_IMAGE_TEXT] = 1,
};

static bool lies_within(uint64_t offset, uint64_t bytes, uint64_t whole_bytes)
{
    return offset <= whole_bytes && bytes <= whole_bytes - offset;
}

bool keel_image_header_is_sound(const struct keel_image_header *header)
{
    uint64_t offset = header->tables_offset;
    for (int i = 0; i < KEEL_IMAGE_TABLES; offset += header->table_bytes[i++])
        if (header->table_bytes[i] % item_bytes[i] ||
            !lies_within(offset, header->table_bytes[i], header->bytes))
            return false;
    return header->tables_offset >= KEEL_IMAGE_DATA_OFFSET && offset == header->bytes;
}

static size_t count_of(const struct keel_image *image, enum keel_image_table table)
{
    return image->tables[table].bytes / item_bytes[table];
}

static bool is_text(const struct keel_image *image, uint64_t offset)
{
    const size_t bytes = image->tables[KEEL_IMAGE_TEXT].bytes;
    return offset < bytes && memchr(keel_image_text(image, offset), 0, bytes - offset);
}

static bool files_are_sound(const struct keel_image *image)
{
    KEEL_TABLE_EACH(struct keel_image_file, file, &image->tables[KEEL_IMAGE_FILES])
        if (file->kind > KEEL_FILE_UNLINKED || !is_text(image, file->path))
            return false;
    return true;
}

static bool regions_are_sound(const struct keel_image *image)
{
    uint64_t end = 0;
    KEEL_TABLE_EACH(struct keel_image_region, region, &image->tables[KEEL_IMAGE_REGIONS]) {
        const bool of_file =
            region->kind == KEEL_REGION_PRIVATE_FILE || region->kind == KEEL_REGION_SHARED_FILE;
        if (region->kind > KEEL_REGION_KERNEL ||
            (of_file && region->file >= count_of(image, KEEL_IMAGE_FILES)) || region->start < end ||
            !region->bytes || (region->start | region->bytes) % KEEL_PAGE_BYTES ||
            !lies_within(region->start, region->bytes, KEEL_ADDRESS_END))
            return false;
        end = region->start + region->bytes;
    }
    return true;
}

/* Bytes for a shared mapping would go straight into the program's file. */
static bool has_room_for(const struct keel_image *image, const struct keel_image_extent *extent)
{
    if (extent->of_file)
        return extent->owner < count_of(image, KEEL_IMAGE_FILES) &&
               lies_within(extent->offset, extent->bytes, INT64_MAX);
    if (extent->owner >= count_of(image, KEEL_IMAGE_REGIONS))
        return false;
    const struct keel_image_region *region = keel_image_region(image, extent->owner);
    return region->stored_bytes && region->kind != KEEL_REGION_SHARED_FILE &&
           lies_within(extent->offset, extent->bytes, region->bytes);
}

static bool extents_are_sound(const struct keel_image *image)
{
    uint64_t offset = KEEL_IMAGE_DATA_OFFSET;
    KEEL_TABLE_EACH(struct keel_image_extent, extent, &image->tables[KEEL_IMAGE_EXTENTS]) {
        if (!has_room_for(image, extent) || !lies_within(offset, extent->bytes, image->header.tables_offset))
            return false;
        offset += extent->bytes;
    }
    return offset == image->header.tables_offset;
}

static bool holds_messages(const struct keel_image *image, const struct keel_image_descriptor *descriptor)
{
    if (!lies_within(descriptor->text, descriptor->text_bytes, image->tables[KEEL_IMAGE_TEXT].bytes))
        return false;
    uint32_t length;
    uint64_t at = 0;
    for (; at + sizeof length <= descriptor->text_bytes; at += sizeof length + length)
        memcpy(&length, keel_image_text(image, descriptor->text + at), sizeof length);
    return at == descriptor->text_bytes;
}

static bool descriptor_is_sound(const struct keel_image *image,
                                const struct keel_image_descriptor *descriptor, size_t index)
{
    switch (descriptor->kind) {
    case KEEL_DESCRIPTOR_STREAM:
        return descriptor->other < KEEL_IMAGE_STREAMS;
    case KEEL_DESCRIPTOR_DUPLICATE:
        return descriptor->other < index;
    case KEEL_DESCRIPTOR_NAMED:
        return is_text(image, descriptor->text);
    case KEEL_DESCRIPTOR_UNLINKED:
        return descriptor->other < count_of(image, KEEL_IMAGE_FILES);
    case KEEL_DESCRIPTOR_PIPE:
    case KEEL_DESCRIPTOR_SOCKET_PAIR:
        return (uint32_t)descriptor->channel.end <= 1 && holds_messages(image, descriptor);
    default:
        return (uint32_t)descriptor->kind <= KEEL_DESCRIPTOR_EPOLL;
    }
}

static bool descriptors_are_sound(const struct keel_image *image)
{
    const struct keel_image_descriptor *all = image->tables[KEEL_IMAGE_DESCRIPTORS].items;
    for (size_t i = 0; i < count_of(image, KEEL_IMAGE_DESCRIPTORS); i++)
        if (all[i].fd <= (i ? all[i - 1].fd : -1) || !descriptor_is_sound(image, &all[i], i))
            return false;
    return true;
}

/* Locks come in the order of their descriptors. */
static bool locks_are_sound(const struct keel_image *image)
{
    const struct keel_image_descriptor *holder = image->tables[KEEL_IMAGE_DESCRIPTORS].items,
                                       *end = holder + count_of(image, KEEL_IMAGE_DESCRIPTORS);
    KEEL_TABLE_EACH(struct keel_image_lock, lock, &image->tables[KEEL_IMAGE_LOCKS]) {
        while (holder < end && holder->fd != lock->fd)
            holder++;
        if (holder == end || holder->kind != KEEL_DESCRIPTOR_NAMED ||
            (lock->command && lock->command != F_SETLK && lock->command != F_OFD_SETLK))
            return false;
    }
    return true;
}

const char *keel_image_unsound_table(const struct keel_image *image)
{
    if (!is_text(image, image->header.executable) || !is_text(image, image->header.folder))
        return "paths";
    if (!files_are_sound(image))
        return "files";
    if (!regions_are_sound(image))
        return "regions";
    if (!extents_are_sound(image))
        return "extents";
    if (!descriptors_are_sound(image))
        return "descriptors";
    return locks_are_sound(image) ? NULL : "locks";
}
