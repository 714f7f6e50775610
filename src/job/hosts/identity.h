/* What tells builds of Keel apart, and machines. */
#ifndef KEEL_JOB_HOSTS_IDENTITY_H
#define KEEL_JOB_HOSTS_IDENTITY_H

#include <stdint.h>

#include "base/error.h"

enum { KEEL_BUILD_NAME_BYTES = 64 };

/* The version and a checksum of the command and the ranks' library, as one word. Only the same build can
 * restore a rank's image, or read an agent's notes. */
enum keel_status keel_build_name(char name[KEEL_BUILD_NAME_BYTES], struct keel_error *why);

/* The same for hosts that use the same processors, as containers on one machine may. 0 if unknown. */
uint64_t keel_machine_id(void);

#endif
