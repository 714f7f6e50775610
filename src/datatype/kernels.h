/* The table of predefined kernels. Private to this layer and its tests. */
#ifndef KEEL_DATATYPE_KERNELS_H
#define KEEL_DATATYPE_KERNELS_H

#include "datatype/reduce.h"

enum keel_width { KEEL_WIDTH_BASE, KEEL_WIDTH_256, KEEL_WIDTH_512, KEEL_WIDTHS };

/* The widest vectors that this processor has. */
enum keel_width keel_widest(void);

/* NULL if there is none. Replacing and keeping are not in the table. */
keel_kernel_fn *keel_kernel(enum keel_operation operation, enum keel_element element, enum keel_width width);

#endif
