/* The vDSO is the kernel's code in each process, and the C library has noted the addresses of its functions.
 * Under the same kernel a restore moves the new process's vDSO there. Under another, the image's copy goes
 * there, with each function turned into a jump to the new one. */
#ifndef KEEL_IMAGE_VDSO_H
#define KEEL_IMAGE_VDSO_H

#include <stdbool.h>
#include <stdint.h>

/* Makes each function in `copy` jump to its namesake in `own` as that will lie at `own_place`; one without a
 * namesake fails with ENOSYS. Returns false if there is no room for the jumps, or no table of symbols. */
bool keel_vdso_forward(char *copy, uint64_t copy_bytes, const char *own, uint64_t own_place);

#endif
