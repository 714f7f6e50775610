/* Which transports there are, and the choice between them. */
#include <stdio.h>
#include <string.h>

#include "transport/carrier.h"

static const struct candidate {
    const char *name;
    const char *headers;
    const struct keel_driver_ops *driver; /* NULL if the build had no headers */
} candidates[] = {
    {.name = "ucx",
     .headers = "libucx-dev",
#ifdef KEEL_HAVE_UCX
     .driver = &keel_ucx_driver
#endif
    },
    {.name = "ofi",
     .headers = "libfabric-dev",
#ifdef KEEL_HAVE_OFI
     .driver = &keel_ofi_driver
#endif
    },
};

static enum keel_status try_one(const struct candidate *candidate,
                                const struct keel_transport_options *options, struct keel_transport **made,
                                struct keel_error *why)
{
    if (!candidate->driver)
        return keel_fail(why, KEEL_ERR_UNSUPPORTED,
                         "Keel was built without it; install its headers (%s) and build Keel again",
                         candidate->headers);
    return keel_carrier_open(candidate->name, candidate->driver, options, made, why);
}

enum keel_status keel_transport_open(const char *name, const struct keel_transport_options *options,
                                     struct keel_transport **made, struct keel_error *why)
{
    char causes[KEEL_ERROR_TEXT_BYTES] = "";
    for (size_t i = 0; i < KEEL_COUNT_OF(candidates); i++) {
        struct keel_error cause;
        if (name && strcmp(name, candidates[i].name) != 0)
            continue;
        const enum keel_status status = try_one(&candidates[i], options, made, &cause);
        if (!status)
            return KEEL_OK;
        if (name || status == KEEL_ERR_ARGUMENT)
            return keel_fail(why, status, "cannot use the transport %s: %s", candidates[i].name, cause.text);
        const size_t used = strlen(causes);
        (void)snprintf(causes + used, sizeof causes - used, ". %s: %.240s", candidates[i].name, cause.text);
    }
    if (name)
        return keel_fail(why, KEEL_ERR_ARGUMENT, "there is no transport '%s'; choose ucx or ofi", name);
    return keel_fail(why, KEEL_ERR_UNSUPPORTED, "no transport works%s", causes);
}
