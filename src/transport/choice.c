#include "transport/transport.h"

enum keel_status keel_transport_open(const char *name, const struct keel_transport_options *options,
                                     struct keel_transport **made, struct keel_error *why)
{
    (void)options, (void)made;
    return keel_fail(why, KEEL_ERR_UNSUPPORTED, "this build has no transport %s",
                     name ? name : "between hosts");
}
