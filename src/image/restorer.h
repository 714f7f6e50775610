/* The parts of restoring. All that can fail is first prepared out of the way, where it can be given up:
 * memory on a stage at addresses that neither process uses, and descriptors under free numbers. */
#ifndef KEEL_IMAGE_RESTORER_H
#define KEEL_IMAGE_RESTORER_H

#include "image/lookup.h"
#include "image/reader.h"

struct keel_restorer {
    struct keel_reader reader;
    uint64_t stage, stage_bytes;
    uint64_t *staged; /* for each region, its place on the stage, or 0 if it needs none */
    int *file_fds;    /* for each file, the new one if it was unlinked, or -1 */
    int *spare_fds;   /* for each descriptor, the one that will take its number, or -1 */
    int folder_fd;
    int first_unused_fd;         /* spares are put from here on */
    struct keel_lookup channels; /* the descriptors of each pipe or pair, by their `other` */
    struct keel_table arrays;    /* holds the three arrays */
};

/* restore_memory.c */

/* Finds a stage whose first `own_bytes` are left to the caller, and maps and fills the regions on it. */
enum keel_status keel_stage_memory(struct keel_restorer *restorer, uint64_t own_bytes);

/* Where an address in this process's vDSO, or in its data, has its place: at the end of the stage. */
uint64_t keel_staged_vdso(const struct keel_restorer *restorer, uint64_t address);

int keel_region_map_flags(const struct keel_image_region *region);

/* restore_descriptors.c */
enum keel_status keel_make_unlinked_files(struct keel_restorer *restorer);
enum keel_status keel_stage_descriptors(struct keel_restorer *restorer);

/* Gives the staged descriptors their numbers, and closes all others. */
void keel_commit_descriptors(struct keel_restorer *restorer);

#endif
