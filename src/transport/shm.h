/* The transport within a host: an arena (log/arena.h) in a memfd, and futexes to sleep on. The memory
 * has no name, so no other user can open it and it goes with the last process that holds it. */
#ifndef KEEL_TRANSPORT_SHM_H
#define KEEL_TRANSPORT_SHM_H

#include "base/error.h"
#include "transport/backing.h"

/* Must stay in place while open: the arena points back to it. */
struct keel_shm {
    struct keel_arena arena;
    int fd;
    int doorbell_fd; /* a socket, for waking and being woken; -1 until it is needed */
    bool doorbell_bound;
    struct keel_backing backing;
};

/* Makes a new arena, all writable. Memory is taken only as logs grow. `log_limit_bytes` is at least
 * KEEL_LOG_LEAST_BYTES. */
enum keel_status keel_shm_create(struct keel_shm *shm, int ranks, uint64_t log_limit_bytes,
                                 struct keel_error *why);

/* Maps an arena for one rank, with the other ranks' logs read-only, and owns `fd` from then on. If `shm`
 * comes from an image, the arena takes the address that it had. Allocates nothing. */
enum keel_status keel_shm_attach(struct keel_shm *shm, int fd, int rank, struct keel_error *why);

/* Gives memory to the first `bytes` of the rank's log, or to as much as can be had within `patience_ns`. */
void keel_shm_prefault(struct keel_shm *shm, int rank, size_t bytes, uint64_t patience_ns);

void keel_shm_close(struct keel_shm *shm);

/* Sleeps while the bell's `asleep` is KEEL_ASLEEP_ON_BELL, for `timeout_ns` at most. */
void keel_shm_sleep(struct keel_bell *bell, uint64_t timeout_ns);

/* The same for KEEL_ASLEEP_ON_SOCKET, and only until `fd` is readable. */
void keel_shm_sleep_beside(struct keel_shm *shm, struct keel_bell *bell, int fd, uint64_t timeout_ns);

#endif
