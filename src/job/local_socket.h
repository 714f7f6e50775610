/* Unix sockets in the abstract namespace, for one user's processes. They have no file, so nothing is left
 * behind, and no permissions, so each side checks who the other is. */
#ifndef KEEL_JOB_LOCAL_SOCKET_H
#define KEEL_JOB_LOCAL_SOCKET_H

#include <sys/types.h>

#include "base/error.h"

enum { KEEL_SOCKET_NAME_BYTES = 107 };

/* Listens, without blocking, on `prefix` followed by random digits; gives that `name`. */
enum keel_status keel_local_listen(int type, const char *prefix, char name[KEEL_SOCKET_NAME_BYTES], int *fd,
                                   struct keel_error *why);

/* The next connection from this user, or -1. It blocks, and is close-on-exec. */
int keel_local_accept(int listener, pid_t *peer);

/* -1 unless this user listens there. */
int keel_local_connect(int type, const char *name);

#endif
