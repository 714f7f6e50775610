/* Whether an image's tables fit together. A checksum shows only that they are as they were written. */
#ifndef KEEL_IMAGE_SOUNDNESS_H
#define KEEL_IMAGE_SOUNDNESS_H

#include "image/format.h"

/* Whether the tables that the header describes are whole items, and fill the end of the file. */
bool keel_image_header_is_sound(const struct keel_image_header *header);

/* The name of a table with an index, an offset or a size that leads astray, or NULL. A restore relies on all
 * that this checks, and on nothing else in the tables. */
const char *keel_image_unsound_table(const struct keel_image *image);

#endif
