/* The kernel's list of this process's mappings. */
#ifndef KEEL_IMAGE_MAPS_H
#define KEEL_IMAGE_MAPS_H

#include <stdbool.h>
#include <stdint.h>

struct keel_mapping {
    uint64_t start, end, file_offset, inode;
    int protection;
    bool shared;
    const char *name; /* a path, a word in brackets, or empty */

    /* From smaps only. */
    uint32_t flags;        /* enum keel_region_flag */
    uint64_t copied_bytes; /* in memory or in swap, and not a file's own pages */
    bool device;
};

/* Parses the next entry of the text of maps or smaps, which it alters, and moves past it. */
bool keel_maps_next(char **text, struct keel_mapping *mapping);

/* The vDSO and its data. */
bool keel_mapping_is_kernels(const struct keel_mapping *mapping);

/* Finds the address below which the kernel places mappings. It put the dynamic loader there first. Give it
 * each mapping in order, starting with `*top` at 0. */
void keel_maps_track_top(const struct keel_mapping *mapping, uint64_t *top);

/* Extends a checksum of the vDSO's code and layout, likewise. */
void keel_maps_track_vdso(const struct keel_mapping *mapping, uint64_t *hash);

#endif
