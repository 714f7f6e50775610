/* How keel status, checkpoint, suspend and evacuate talk with a running job. The coordinator listens on a
 * local socket whose name says which job it is. A client sends one byte, with the host to evacuate if any,
 * and reads one JSON object until the end: with "error" if the request failed. */
#ifndef KEEL_JOB_CONTROL_H
#define KEEL_JOB_CONTROL_H

#include <jansson.h>
#include <sys/types.h>

#include "base/error.h"
#include "job/local_socket.h"

enum keel_request_kind {
    KEEL_REQUEST_STATUS = '?',
    KEEL_REQUEST_CHECKPOINT = 'c',
    KEEL_REQUEST_SUSPEND = 's',
    KEEL_REQUEST_EVACUATE = 'e'
};

/* The start of the name of this process's socket. `store` may be NULL. */
void keel_control_prefix(const char *store, char prefix[KEEL_SOCKET_NAME_BYTES]);

/* `job` is a store, a coordinator's pid, or NULL for this user's only job. `host` may be "". Waits for the
 * answer, which the caller releases. */
enum keel_status keel_control_ask(const char *job, enum keel_request_kind request, const char *host,
                                  json_t **answer, struct keel_error *why);

#endif
