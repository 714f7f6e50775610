/* What the last two image files hold, piece by piece, so that a piece that has not changed need not be
 * written again. A store writes over the older of two checkpoints, and a checksum costs a fraction of a
 * write. */
#include "image/saver.h"
#include "image/sys.h"

enum { MOST_PIECES = 64 * 1024 }; /* 16 GiB; any more are always written */

struct file {
    struct stat status; /* as the last write left it */
    uint64_t header_hash;
    size_t count; /* 0 if nothing is known */
    uint64_t hashes[MOST_PIECES];
};

/* Static, since a save must leave the process's mappings as they were. Only the used part takes memory. */
static struct {
    int current;         /* the file that is being written, or was last */
    size_t known, noted; /* of its pieces */
    struct file files[2];
} record;

/* On several hosts, the coordinator puts a token in place of the magic before each checkpoint. Whoever writes
 * another image begins with the header, so the rest of that tells that nothing else has changed. */
static bool is_only_marked(const struct file *file, int fd)
{
    struct keel_image_header header = {0};
    return KEEL_SYS(pread64, fd, &header, sizeof header, 0) == sizeof header &&
           memcmp(header.magic, KEEL_IMAGE_MAGIC, sizeof header.magic) != 0 &&
           header.header_hash == file->header_hash;
}

static bool is_untouched(const struct file *file, int fd, const struct stat *now)
{
    const struct stat *then = &file->status;
    if (then->st_dev != now->st_dev || then->st_ino != now->st_ino || then->st_size != now->st_size)
        return false;
    return (then->st_ctim.tv_sec == now->st_ctim.tv_sec && then->st_ctim.tv_nsec == now->st_ctim.tv_nsec) ||
           is_only_marked(file, fd);
}

void keel_pieces_begin(int fd)
{
    struct stat now = {0};
    KEEL_SYS(fstat, fd, &now);
    if (now.st_ino != record.files[record.current].status.st_ino)
        record.current = !record.current;
    struct file *file = &record.files[record.current];
    record.known = is_untouched(file, fd, &now) ? file->count : 0;
    file->count = record.noted = 0;
}

bool keel_pieces_note(uint64_t hash)
{
    if (record.noted == MOST_PIECES)
        return true;
    const size_t index = record.noted++;
    const uint64_t old = record.files[record.current].hashes[index];
    record.files[record.current].hashes[index] = hash;
    /* The first piece takes away the older image's header. */
    return index == 0 || index >= record.known || hash != old;
}

void keel_pieces_end(int fd, uint64_t header_hash)
{
    struct file *file = &record.files[record.current];
    file->header_hash = header_hash;
    if (KEEL_SYS(fstat, fd, &file->status) == 0)
        file->count = record.noted;
}

void keel_pieces_forget(void)
{
    record.files[0].count = record.files[1].count = 0;
}

bool keel_pieces_lie_in(uint64_t address, uint64_t bytes)
{
    return address < (uint64_t)(&record + 1) && (uint64_t)&record < address + bytes;
}
