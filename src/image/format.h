/* An image file: the header, in a page of its own; the extents' bytes, one after another; the tables.
 * Whatever the saved process can put back by itself (threads, signals, timers) is simply in its memory. */
#ifndef KEEL_IMAGE_FORMAT_H
#define KEEL_IMAGE_FORMAT_H

#include <stdint.h>
#include <sys/stat.h>

#include "base/bits.h"
#include "image/image.h"
#include "image/table.h"

#define KEEL_IMAGE_MAGIC "KEELIMG"

enum {
    KEEL_IMAGE_VERSION = 1, /* of everything in this file */
    KEEL_IMAGE_STREAMS = 3,
    KEEL_IMAGE_DATA_OFFSET = 4096,
    KEEL_IMAGE_PIECE_BYTES = 256 * 1024, /* stays in the second-level cache from copy to checksum */
};

enum keel_image_table {
    KEEL_IMAGE_REGIONS,
    KEEL_IMAGE_FILES,
    KEEL_IMAGE_EXTENTS,
    KEEL_IMAGE_DESCRIPTORS,
    KEEL_IMAGE_WATCHES,
    KEEL_IMAGE_LOCKS,
    KEEL_IMAGE_TEXT, /* paths, each ending in NUL, and queued bytes; others give offsets into it */
    KEEL_IMAGE_TABLES,
};

struct keel_image_header {
    char magic[8]; /* these two stay where they are in every version */
    uint64_t version;
    uint64_t bytes; /* of the whole file */
    uint64_t tables_offset, table_bytes[KEEL_IMAGE_TABLES];
    uint64_t data_hash, tables_hash;
    uint64_t register_layout;          /* see keel_machine_register_layout */
    uint64_t vdso_hash, inside_vdso;   /* a thread was stopped in it, so no other will do */
    uint64_t executable, folder;       /* text; the working folder is empty if it had been removed */
    uint64_t mapping_top;              /* the kernel placed new mappings below this; 0 to ignore that */
    uint64_t stack_floor, stack_limit; /* the main stack may grow down to this address, by this limit */
    uint64_t entry, thread_pointer;    /* where the new process goes on, given a struct keel_image_handover */
    uint64_t header_hash;              /* of all the above */
};

/* What a process was given as its standard streams, by which they are known later under any number. */
struct keel_image_streams {
    uint64_t devices[KEEL_IMAGE_STREAMS], inodes[KEEL_IMAGE_STREAMS];
};

/* From the new process to the saved one. It lies in the stage, which the receiver unmaps. */
struct keel_image_handover {
    uint64_t stage, stage_bytes;
    struct keel_image_streams streams;
    char note[KEEL_IMAGE_NOTE_BYTES];
};

enum keel_region_kind {
    KEEL_REGION_ANONYMOUS,
    KEEL_REGION_PRIVATE_FILE,
    KEEL_REGION_SHARED_FILE,
    KEEL_REGION_KERNEL, /* the vDSO, whose bytes are stored, or its data: see vdso.h */
};

enum keel_region_flag {
    KEEL_REGION_GROWS_DOWN = 1 << 0,
    KEEL_REGION_NO_RESERVE = 1 << 1,
    KEEL_REGION_HUGE = 1 << 2,
    KEEL_REGION_NOT_HUGE = 1 << 3,
    KEEL_REGION_DONT_FORK = 1 << 4,
    KEEL_REGION_WIPE_ON_FORK = 1 << 5,
    KEEL_REGION_DONT_DUMP = 1 << 6,
    KEEL_REGION_MAY_WRITE = 1 << 7,
    KEEL_REGION_GUARD = 1 << 8, /* of MADV_GUARD_INSTALL, so it has no extents */
};

/* In order of address. */
struct keel_image_region {
    uint64_t start, bytes;
    uint64_t stored_bytes; /* in its extents */
    uint64_t file_offset;
    uint32_t kind, file, protection, flags;
};

enum keel_file_kind {
    KEEL_FILE_DATA,     /* found again by its path, and taken as it is */
    KEEL_FILE_CODE,     /* likewise, but it must be unchanged */
    KEEL_FILE_UNLINKED, /* made anew from its extents; shared anonymous memory is one too */
};

struct keel_image_file {
    uint64_t path, inode, bytes;
    uint64_t stamp, modified_ns; /* code */
    uint64_t mapped_bytes;       /* code: how far into it mappings reach */
    uint64_t hashed_bytes, hash; /* code: of its start */
    uint32_t kind, mode, seals;
    int32_t fd; /* unlinked: a descriptor of the saved process, or -1 */
};

/* Bytes of a region or of an unlinked file. */
struct keel_image_extent {
    uint64_t offset, bytes; /* within the owner */
    uint64_t address;       /* where the saved process had them; 0 if only behind the file's descriptor */
    uint32_t of_file, owner;
};

enum keel_descriptor_kind {
    KEEL_DESCRIPTOR_LOST,  /* becomes a socket that is connected to nothing, to keep the number taken */
    KEEL_DESCRIPTOR_QUIET, /* lost too, as its owner expects: see is_expendable */
    KEEL_DESCRIPTOR_STREAM,
    KEEL_DESCRIPTOR_DUPLICATE,
    KEEL_DESCRIPTOR_NAMED,
    KEEL_DESCRIPTOR_UNLINKED,
    KEEL_DESCRIPTOR_PIPE,
    KEEL_DESCRIPTOR_SOCKET_PAIR,
    KEEL_DESCRIPTOR_EVENT,
    KEEL_DESCRIPTOR_TIMER,
    KEEL_DESCRIPTOR_SIGNAL,
    KEEL_DESCRIPTOR_EPOLL,
};

/* In order of number. */
struct keel_image_descriptor {
    int32_t fd, kind, flags, close_on_exec;
    uint64_t device, inode, position;
    uint64_t text, text_bytes; /* the path, or what waits to be read: messages, each after a 32-bit length */
    uint32_t mode;
    /* The standard stream's number, the file's index, or the index of the descriptor that this duplicates or
     * that is the first of its pipe or pair. */
    uint32_t other;
    union {
        struct {
            int32_t end, capacity, type, shutdown;
        } channel;
        struct {
            uint64_t count, semaphore;
        } event;
        struct {
            int64_t clock, ticks;
            uint64_t left_ns, interval_ns;
        } timer;
        uint64_t signals;
    };
};

struct keel_image_watch {
    int32_t epoll_fd, fd;
    uint64_t events, data;
};

struct keel_image_lock {
    int32_t fd;
    int32_t command; /* F_SETLK, F_OFD_SETLK, or 0 for flock */
    uint64_t exclusive, start, bytes;
};

/* All of an image but its extents' bytes. */
struct keel_image {
    struct keel_image_header header;
    struct keel_table tables[KEEL_IMAGE_TABLES];
};

static inline const char *keel_image_text(const struct keel_image *image, uint64_t offset)
{
    return (const char *)image->tables[KEEL_IMAGE_TEXT].items + offset;
}

static inline struct keel_image_file *keel_image_file(const struct keel_image *image, size_t index)
{
    return (struct keel_image_file *)image->tables[KEEL_IMAGE_FILES].items + index;
}

static inline struct keel_image_region *keel_image_region(const struct keel_image *image, size_t index)
{
    return (struct keel_image_region *)image->tables[KEEL_IMAGE_REGIONS].items + index;
}

/* Data is hashed in pieces, which end with their extent or at a round offset in the file. */
static inline uint64_t keel_image_piece_bytes(uint64_t file_offset, uint64_t left_in_extent)
{
    return keel_min(left_in_extent, KEEL_IMAGE_PIECE_BYTES - file_offset % KEEL_IMAGE_PIECE_BYTES);
}

uint64_t keel_image_header_hash(const struct keel_image_header *header);
uint64_t keel_image_tables_hash(const struct keel_image *image);

/* Changes whenever the file is replaced, written or touched. */
uint64_t keel_image_stamp(const struct stat *status);

/* The checksum of a file's first `bytes`; `buffer` holds a piece. Returns 0 or a negated error number. */
long keel_image_hash_file(const char *path, uint64_t bytes, void *buffer, uint64_t *hash);

struct keel_image_streams keel_image_present_streams(void);

void keel_image_fini(struct keel_image *image);

#endif
