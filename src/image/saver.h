/* The parts of saving. They describe the process in the image's tables; save.c then writes it. */
#ifndef KEEL_IMAGE_SAVER_H
#define KEEL_IMAGE_SAVER_H

#include "image/format.h"
#include "image/lookup.h"
#include "image/maps.h"

/* It lies in a mapping of its own, which the image leaves out, as it does the tables. */
struct keel_saver {
    _Alignas(4096) char buffer[KEEL_IMAGE_PIECE_BYTES];
    struct keel_image image;
    struct keel_table text;                /* the file of /proc that was read last */
    struct keel_table gaps;                /* what to leave out: see save_memory.c */
    struct keel_lookup descriptors, files; /* by inode */
    struct keel_image_streams streams;
    struct keel_image_save *request;
    struct keel_error *why;
    enum keel_status status; /* the first failure */
    bool restless;           /* something outside the process may write to its memory */
    bool scans;              /* the kernel finds copied pages quickly */
    int pagemap_fd;
    _Alignas(16) char stack[128 * 1024];
};

/* Notes a failed system call, unless something failed before, as "cannot DEED OBJECT: cause". */
void keel_saver_fail(struct keel_saver *saver, long result, const char *deed, const char *object);
void keel_saver_warn(struct keel_saver *saver, const char *format, ...) __attribute__((format(printf, 2, 3)));
uint64_t keel_saver_add_text(struct keel_saver *saver, const char *text);

/* save_descriptors.c */
void keel_save_descriptors(struct keel_saver *saver);

/* save_channels.c: each returns false if the other end is in another process. */
bool keel_save_pipe(struct keel_saver *saver, struct keel_image_descriptor *descriptor);
bool keel_save_socket_pair(struct keel_saver *saver, struct keel_image_descriptor *descriptor);

/* save_files.c */

/* Finds or adds a file, and returns its index. After a failure there may be none. */
uint32_t keel_save_file(struct keel_saver *saver, const char *path, uint64_t inode, enum keel_file_kind kind);

/* Adds the file that `fd` has open, with its contents. */
uint32_t keel_save_unlinked_file(struct keel_saver *saver, int fd, const char *path);

/* Takes the checksums of the program and its libraries, once all mappings are known. */
void keel_save_code_identities(struct keel_saver *saver);

/* pieces.c: between begin and end, note the checksum of each whole piece of the file in turn. The result says
 * whether it must be written. End only once all has been. A restored process must forget, since its image
 * caught the record changing. */
void keel_pieces_begin(int fd);
bool keel_pieces_note(uint64_t hash);
void keel_pieces_end(int fd, uint64_t header_hash);
void keel_pieces_forget(void);
bool keel_pieces_lie_in(uint64_t address, uint64_t bytes); /* whether noting may change this memory */

/* listing.c */
struct keel_listing {
    char *rest; /* of the text */
    size_t count;
    uint64_t hash;
    bool remembered;
};

/* Reads the mappings into `text`. Returns 0 or a negated error number. */
long keel_listing_read(struct keel_listing *listing, struct keel_table *text);
bool keel_listing_next(struct keel_listing *listing, struct keel_mapping *mapping);

/* After the last mapping: lets the next listing do without smaps. Its `copied_bytes` are then old, and never
 * 0. */
void keel_listing_remember(const struct keel_listing *listing);

/* save_memory.c */
void keel_save_memory(struct keel_saver *saver);

/* save_pages.c: these add extents. `whole` is the extent that would hold everything. */

/* The pages of a private mapping that are neither untouched nor a file's own. */
void keel_save_copied_pages(struct keel_saver *saver, struct keel_image_extent whole);

/* The pages of a mapping of a file that cannot be opened again, up to the file's end. */
void keel_save_readable_pages(struct keel_saver *saver, struct keel_image_extent whole, bool in_memory);

/* The first run of guard pages among these addresses; an empty one at their end if there is none. They lie
 * within mappings, whose listing does not show them, and reading one raises SIGSEGV. */
struct keel_range keel_first_guard(struct keel_saver *saver, uint64_t start, uint64_t end);

void keel_save_extent(struct keel_saver *saver, struct keel_image_extent extent);

#endif
