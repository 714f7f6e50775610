#include "image/reader.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "base/clock.h"
#include "image/hash.h"
#include "image/machine.h"
#include "image/maps.h"
#include "image/soundness.h"
#include "image/sys.h"

enum keel_status keel_reader_fail(const struct keel_reader *reader, long result, const char *deed,
                                  const char *object)
{
    return keel_fail(reader->why, result == -ENOMEM ? KEEL_ERR_NO_MEMORY : KEEL_ERR_SYSTEM,
                     "cannot %s %s: %s", deed, object, keel_sys_error(result));
}

static enum keel_status corrupt(const struct keel_reader *reader, const char *part)
{
    return keel_fail(reader->why, KEEL_ERR_CORRUPT,
                     "the image %s is corrupt: the checksum of its %s is wrong", reader->path, part);
}

static enum keel_status unsound(const struct keel_reader *reader, const char *part)
{
    return keel_fail(reader->why, KEEL_ERR_CORRUPT, "the image %s is corrupt: its %s make no sense",
                     reader->path, part);
}

static enum keel_status read_header(struct keel_reader *reader)
{
    struct keel_image_header *header = &reader->image.header;
    struct stat status = {0};
    long result = KEEL_SYS(fstat, reader->fd, &status);
    if (result == 0)
        result = keel_sys_transfer(SYS_pread64, reader->fd, reader->buffer.items, KEEL_IMAGE_DATA_OFFSET, 0);
    if (result == -ENODATA)
        return keel_fail(reader->why, KEEL_ERR_CORRUPT, "the image %s is truncated: it has only %ld bytes",
                         reader->path, status.st_size);
    if (result < 0)
        return keel_reader_fail(reader, result, "read the image", reader->path);
    memcpy(header, reader->buffer.items, sizeof *header);
    if (memcmp(header->magic, KEEL_IMAGE_MAGIC, sizeof header->magic) != 0)
        return keel_fail(reader->why, KEEL_ERR_CORRUPT, "%s is corrupt, unfinished or not a Keel image",
                         reader->path);
    if (header->version != KEEL_IMAGE_VERSION)
        return keel_fail(reader->why, KEEL_ERR_UNSUPPORTED,
                         "the image %s has format version %" PRIu64
                         ", and this Keel reads version %d; use the "
                         "Keel that wrote it",
                         reader->path, header->version, KEEL_IMAGE_VERSION);
    bool padding_is_zero = true;
    for (size_t at = sizeof *header; at < KEEL_IMAGE_DATA_OFFSET; at++)
        padding_is_zero &= !((const char *)reader->buffer.items)[at];
    if (header->header_hash != keel_image_header_hash(header) || !padding_is_zero)
        return corrupt(reader, "header");
    if ((uint64_t)status.st_size != header->bytes)
        return keel_fail(reader->why, KEEL_ERR_CORRUPT, "the image %s is %s: it has %ld bytes, not %" PRIu64,
                         reader->path, (uint64_t)status.st_size < header->bytes ? "truncated" : "corrupt",
                         status.st_size, header->bytes);
    return keel_image_header_is_sound(header) ? KEEL_OK : unsound(reader, "sizes");
}

static enum keel_status read_tables(struct keel_reader *reader)
{
    struct keel_image *image = &reader->image;
    uint64_t offset = image->header.tables_offset;
    for (int i = 0; i < KEEL_IMAGE_TABLES; i++) {
        uint64_t bytes = image->header.table_bytes[i];
        void *items = keel_table_reserve(&image->tables[i], bytes);
        long result = items ? keel_sys_transfer(SYS_pread64, reader->fd, items, bytes, offset) : -ENOMEM;
        if (result < 0)
            return keel_reader_fail(reader, result, "read the image", reader->path);
        image->tables[i].bytes = bytes;
        offset += bytes;
    }
    if (keel_image_tables_hash(image) != image->header.tables_hash)
        return corrupt(reader, "tables");
    const char *table = keel_image_unsound_table(image);
    return table ? unsound(reader, table) : KEEL_OK;
}

static long read_own_maps(struct keel_reader *reader, uint64_t *vdso_hash)
{
    struct keel_table maps = {0};
    long result = keel_table_read(&maps, "/proc/thread-self/maps");
    struct keel_mapping mapping;
    for (char *text = maps.items; result == 0 && keel_maps_next(&text, &mapping);) {
        keel_maps_track_top(&mapping, &reader->mapping_top);
        keel_maps_track_vdso(&mapping, vdso_hash);
        if (keel_mapping_is_kernels(&mapping))
            keel_table_add(&reader->maps, &mapping, sizeof mapping);
    }
    keel_table_fini(&maps);
    return reader->maps.failed ? -ENOMEM : result;
}

static bool has_as_many_kernel_regions(const struct keel_reader *reader)
{
    size_t count = 0;
    KEEL_TABLE_EACH(struct keel_image_region, region, &reader->image.tables[KEEL_IMAGE_REGIONS])
        count += region->kind == KEEL_REGION_KERNEL;
    return count == KEEL_TABLE_COUNT(&reader->maps, struct keel_mapping);
}

static enum keel_status check_machine(struct keel_reader *reader)
{
    const struct keel_image_header *header = &reader->image.header;
    uint64_t vdso_hash = 0;
    long result = read_own_maps(reader, &vdso_hash);
    if (result < 0)
        return keel_reader_fail(reader, result, "read", "/proc/thread-self/maps");
    if (header->register_layout != keel_machine_register_layout())
        return keel_fail(
            reader->why, KEEL_ERR_UNSUPPORTED,
            "the image %s was taken on a processor with other registers; restore it on one like that",
            reader->path);
    reader->same_vdso = vdso_hash == header->vdso_hash && has_as_many_kernel_regions(reader);
    if (!reader->same_vdso && header->inside_vdso)
        return keel_fail(reader->why, KEEL_ERR_UNSUPPORTED,
                         "the image %s was taken under another kernel while a thread read the clock; restore "
                         "it under that kernel",
                         reader->path);
    unsigned layout_bytes;
    if (KEEL_SYS(prctl, PR_SET_MM, PR_SET_MM_MAP_SIZE, &layout_bytes) < 0)
        return keel_fail(reader->why, KEEL_ERR_UNSUPPORTED,
                         "this kernel cannot restore images: it needs CONFIG_CHECKPOINT_RESTORE");
    return KEEL_OK;
}

/* Returns 0 if the file at `path` has the saved one's contents, 1 if it differs, or a negated error number.
 */
static long compare_code(struct keel_reader *reader, const struct keel_image_file *file, const char *path)
{
    struct stat status = {0};
    long result = KEEL_SYS(stat, path, &status);
    if (result < 0 || keel_image_stamp(&status) == file->stamp)
        return result;
    if ((uint64_t)status.st_size != file->bytes ||
        (file->hashed_bytes < file->mapped_bytes && keel_timespec_ns(status.st_mtim) != file->modified_ns))
        return 1;
    uint64_t hash;
    result = keel_image_hash_file(path, file->hashed_bytes, reader->buffer.items, &hash);
    return result < 0 ? result : hash != file->hash;
}

static enum keel_status check_code(struct keel_reader *reader, struct keel_image_file *file,
                                   const char *stand_ins)
{
    struct keel_image *image = &reader->image;
    const char *path = keel_image_text(image, file->path);
    long result = compare_code(reader, file, path);
    if (result == 0)
        return KEEL_OK;

    bool program = strcmp(path, keel_image_text(image, image->header.executable)) == 0;
    char stand_in[PATH_MAX];
    for (const char *tail = path; stand_ins && tail; tail = strchr(tail + 1, '/')) {
        if (snprintf(stand_in, sizeof stand_in, "%s%s", stand_ins, tail) >= PATH_MAX ||
            compare_code(reader, file, stand_in) != 0)
            continue;
        file->path = keel_table_add(&image->tables[KEEL_IMAGE_TEXT], stand_in, strlen(stand_in) + 1);
        if (program)
            image->header.executable = file->path;
        return image->tables[KEEL_IMAGE_TEXT].failed ? keel_reader_fail(reader, -ENOMEM, "use", stand_in)
                                                     : KEEL_OK;
    }
    const char *role = program ? "program" : "library";
    if (result < 0)
        return keel_fail(reader->why, KEEL_ERR_SYSTEM,
                         "cannot read the %s %s, which the checkpoint needs: %s", role, path,
                         keel_sys_error(result));
    return keel_fail(reader->why, KEEL_ERR_CORRUPT,
                     "the %s %s has changed since the checkpoint; put the old one back", role, path);
}

enum keel_status keel_reader_open(struct keel_reader *reader, const char *path, const char *stand_ins,
                                  struct keel_error *why)
{
    *reader =
        (struct keel_reader){.path = path, .fd = keel_sys_open(path, O_RDONLY | O_NONBLOCK), .why = why};
    if (reader->fd < 0)
        return keel_reader_fail(reader, reader->fd, "open the image", path);
    if (!keel_table_reserve(&reader->buffer, KEEL_IMAGE_PIECE_BYTES))
        return keel_reader_fail(reader, -ENOMEM, "read the image", path);
    enum keel_status status = read_header(reader);
    if (status == KEEL_OK)
        status = read_tables(reader);
    if (status == KEEL_OK)
        status = check_machine(reader);
    KEEL_TABLE_EACH(struct keel_image_file, file, &reader->image.tables[KEEL_IMAGE_FILES])
        if (status == KEEL_OK && file->kind == KEEL_FILE_CODE)
            status = check_code(reader, file, stand_ins);
    return status;
}

void keel_reader_close(struct keel_reader *reader)
{
    if (reader->fd >= 0)
        KEEL_SYS(close, reader->fd);
    keel_image_fini(&reader->image);
    keel_table_fini(&reader->buffer);
    keel_table_fini(&reader->maps);
}

enum keel_status keel_reader_read_data(struct keel_reader *reader, keel_destination_fn *destination_of,
                                       void *argument)
{
    uint64_t offset = KEEL_IMAGE_DATA_OFFSET;
    uint64_t hash = 0;
    KEEL_TABLE_EACH(struct keel_image_extent, extent, &reader->image.tables[KEEL_IMAGE_EXTENTS]) {
        struct keel_destination to = destination_of(extent, argument);
        for (uint64_t done = 0; done < extent->bytes;) {
            uint64_t bytes = keel_image_piece_bytes(offset, extent->bytes - done);
            char *piece = to.memory ? to.memory + done : reader->buffer.items;
            long result = keel_sys_transfer(SYS_pread64, reader->fd, piece, bytes, offset);
            if (result < 0)
                return keel_reader_fail(reader, result, "read the image", reader->path);
            hash = keel_image_hash(hash, piece, bytes);
            if (to.fd >= 0 &&
                (result = keel_sys_transfer(SYS_pwrite64, to.fd, piece, bytes, extent->offset + done)) < 0)
                return keel_reader_fail(reader, result, "fill", "an unlinked file");
            offset += bytes;
            done += bytes;
        }
    }
    return hash == reader->image.header.data_hash ? KEEL_OK : corrupt(reader, "memory");
}

static struct keel_destination nowhere(const struct keel_image_extent *extent, void *argument)
{
    (void)extent, (void)argument;
    return (struct keel_destination){.fd = -1};
}

enum keel_status keel_image_check(const char *path, const char *stand_ins, char *executable,
                                  size_t executable_bytes, struct keel_error *why)
{
    struct keel_reader reader;
    enum keel_status status = keel_reader_open(&reader, path, stand_ins, why);
    if (status == KEEL_OK)
        status = keel_reader_read_data(&reader, nowhere, NULL);
    if (status == KEEL_OK && executable) {
        const char *program = keel_image_text(&reader.image, reader.image.header.executable);
        if ((size_t)snprintf(executable, executable_bytes, "%s", program) >= executable_bytes)
            status = keel_reader_fail(&reader, -ENAMETOOLONG, "start", program);
    }
    keel_reader_close(&reader);
    return status;
}

enum keel_status keel_image_each_written(const char *path, const char *stand_ins,
                                         void (*visit)(void *context, const char *file), void *context,
                                         struct keel_error *why)
{
    struct keel_reader reader;
    const struct keel_image *image = &reader.image;
    const enum keel_status status = keel_reader_open(&reader, path, stand_ins, why);
    if (status == KEEL_OK) {
        KEEL_TABLE_EACH(struct keel_image_descriptor, descriptor, &image->tables[KEEL_IMAGE_DESCRIPTORS])
            if (descriptor->kind == KEEL_DESCRIPTOR_NAMED && (descriptor->flags & O_ACCMODE) != O_RDONLY)
                visit(context, keel_image_text(image, descriptor->text));
        KEEL_TABLE_EACH(struct keel_image_region, region, &image->tables[KEEL_IMAGE_REGIONS])
            if (region->kind == KEEL_REGION_SHARED_FILE && region->flags & KEEL_REGION_MAY_WRITE &&
                keel_image_file(image, region->file)->kind != KEEL_FILE_UNLINKED)
                visit(context, keel_image_text(image, keel_image_file(image, region->file)->path));
    }
    keel_reader_close(&reader);
    return status;
}
