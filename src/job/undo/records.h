/* The undo records in the store; docs/files.md describes the format. A record says what one name or one
 * part of a file was, so applying it is right whether or not the change was made, and however often. */
#ifndef KEEL_JOB_UNDO_RECORDS_H
#define KEEL_JOB_UNDO_RECORDS_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "rank/files/protocol.h"

enum keel_undo_record_kind {
    KEEL_UNDO_RECORD_ABSENT = 1, /* there was nothing at the path */
    KEEL_UNDO_RECORD_MOVED,      /* what is at the other path was at this one */
    KEEL_UNDO_RECORD_KEPT,       /* the file to which the other path, in the store, is a hard link */
    KEEL_UNDO_RECORD_NODE, /* of `mode`: a folder, a pipe, a link to the other path, or the file `inode` */
    KEEL_UNDO_RECORD_MODE,
    KEEL_UNDO_RECORD_SIZE,  /* `end`, and the time of the last change */
    KEEL_UNDO_RECORD_BYTES, /* from `start` to `end`, saved at `copy_offset` */
    KEEL_UNDO_RECORD_ZEROS,
};

/* Stored as it is, followed by its paths. */
struct keel_undo_record {
    uint64_t standing; /* rewritten in place when the record has been applied or withdrawn */
    uint64_t checksum; /* of all that follows, seeded with the series and the record's number */
    uint32_t kind, mode;
    int32_t rank;
    uint32_t paths_bytes;
    uint64_t inode;
    uint64_t start, end;
    uint64_t copy_offset, copy_checksum;
    int64_t changed_s, changed_ns;
    char paths[2 * PATH_MAX]; /* two, each with its NUL; a relative one is in the undo folder */
};

struct keel_records_state {
    char magic[8];
    uint32_t version, unused;
    uint64_t checksum;
    uint64_t checkpoint; /* that the records lead back to */
    uint64_t series;     /* changes whenever the records are cleared */
    uint64_t count;      /* there are at least so many */
    uint64_t scattered;  /* not 0 if other hosts held records of their own, which are gone with the job */
    char address[KEEL_FILES_ADDRESS_BYTES];
    char lost[408]; /* why the records do not suffice, if they do not */
};

struct keel_undo_record_place {
    uint64_t offset;
    int rank;
    bool live;
};

struct keel_records {
    int folder, state_fd, records_fd, copies_fd;
    bool durable;
    bool stale; /* the folder holds an earlier series than `state` describes */
    struct keel_records_state state;
    struct keel_undo_record_place *places;
    uint64_t count, records_bytes, copies_bytes;
};

/* Makes the files if there are none yet; else verifies them, and changes nothing. */
enum keel_status keel_records_init(struct keel_records *records, int folder, uint64_t checkpoint,
                                   bool durable, struct keel_error *why);
void keel_records_fini(struct keel_records *records);

/* Those that return bool leave the cause in errno. */

/* Drops all records, copies and kept links; later ones lead back to this checkpoint. */
void keel_records_clear(struct keel_records *records, uint64_t checkpoint);

/* Copies the record's range of `fd` into the store, and notes where. */
bool keel_records_copy(struct keel_records *records, int fd, struct keel_undo_record *record);
bool keel_records_copy_intact(const struct keel_records *records, const struct keel_undo_record *record);

/* Makes a hard link to a file in the store, and gives its name there. */
enum { KEEL_KEPT_NAME_BYTES = 32 };
bool keel_records_keep(struct keel_records *records, const char *path, char name[KEEL_KEPT_NAME_BYTES]);

bool keel_records_add(struct keel_records *records, struct keel_undo_record *record, const char *path,
                      const char *other);

/* Before the change that the new records are for. */
bool keel_records_settle(struct keel_records *records);

bool keel_records_read(const struct keel_records *records, uint64_t number, struct keel_undo_record *record);
bool keel_records_retire(struct keel_records *records, uint64_t number);

/* Notes a change for which there is no record. Few file systems need free space for that. If it fails, the
 * job must end at once; it can then be resumed, unless the change was `made_already`. */
bool keel_records_lose(struct keel_records *records, const char *text, bool made_already);

/* Notes, until the next checkpoint, that another host is about to make a record of its own. */
bool keel_records_scatter(struct keel_records *records);

/* The second of two paths that are stored together. */
const char *keel_other_path(const char *paths);

#endif
