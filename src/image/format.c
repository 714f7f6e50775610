#include "image/format.h"

#include "base/clock.h"
#include "image/hash.h"
#include "image/sys.h"

uint64_t keel_image_header_hash(const struct keel_image_header *header)
{
    return keel_image_hash(0, header, offsetof(struct keel_image_header, header_hash));
}

uint64_t keel_image_tables_hash(const struct keel_image *image)
{
    uint64_t hash = 0;
    for (int i = 0; i < KEEL_IMAGE_TABLES; i++)
        hash = keel_image_hash(hash, image->tables[i].items, image->tables[i].bytes);
    return hash;
}

uint64_t keel_image_stamp(const struct stat *status)
{
    uint64_t facts[] = {status->st_dev, status->st_ino, status->st_size, keel_timespec_ns(status->st_mtim),
                        keel_timespec_ns(status->st_ctim)};
    return keel_image_hash(0, facts, sizeof facts);
}

long keel_image_hash_file(const char *path, uint64_t bytes, void *buffer, uint64_t *hash)
{
    int fd = keel_sys_open(path, O_RDONLY);
    if (fd < 0)
        return fd;
    long result = 0;
    *hash = 0;
    for (uint64_t at = 0; at < bytes && result == 0; at += KEEL_IMAGE_PIECE_BYTES) {
        uint64_t piece = keel_image_piece_bytes(at, bytes - at);
        result = keel_sys_transfer(SYS_pread64, fd, buffer, piece, at);
        *hash = keel_image_hash(*hash, buffer, piece);
    }
    KEEL_SYS(close, fd);
    return result;
}

struct keel_image_streams keel_image_present_streams(void)
{
    struct keel_image_streams streams;
    for (int fd = 0; fd < KEEL_IMAGE_STREAMS; fd++) {
        struct stat status = {0};
        KEEL_SYS(fstat, fd, &status);
        streams.devices[fd] = status.st_dev;
        streams.inodes[fd] = status.st_ino;
    }
    return streams;
}

void keel_image_fini(struct keel_image *image)
{
    for (int i = 0; i < KEEL_IMAGE_TABLES; i++)
        keel_table_fini(&image->tables[i]);
}
