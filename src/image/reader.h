/* Reading an image, and every check that needs no more than that. */
#ifndef KEEL_IMAGE_READER_H
#define KEEL_IMAGE_READER_H

#include "image/format.h"

struct keel_reader {
    struct keel_image image; /* a file that has a stand-in has that one's path */
    const char *path;
    int fd;
    struct keel_table buffer; /* room for a piece */
    struct keel_table maps;   /* this process's own, of struct keel_mapping: the vDSO and its data */
    uint64_t mapping_top;     /* this process's own */
    bool same_vdso;
    struct keel_error *why;
};

/* Reads the header and the tables, and checks them, the machine, the program and its libraries. Close the
 * reader whatever the result. */
enum keel_status keel_reader_open(struct keel_reader *reader, const char *path, const char *stand_ins,
                                  struct keel_error *why);
void keel_reader_close(struct keel_reader *reader);

/* Where an extent's bytes go: to memory, to a file at the extent's offset, or with neither, nowhere. */
struct keel_destination {
    char *memory;
    int fd;
};

typedef struct keel_destination keel_destination_fn(const struct keel_image_extent *extent, void *argument);

/* Reads all extents and checks their checksum. */
enum keel_status keel_reader_read_data(struct keel_reader *reader, keel_destination_fn *destination_of,
                                       void *argument);

/* Fails with "cannot DEED OBJECT: cause". */
enum keel_status keel_reader_fail(const struct keel_reader *reader, long result, const char *deed,
                                  const char *object);

#endif
