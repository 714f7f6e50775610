/* The rank's transport: opening it when the rank is live, and keeping it moving outside waits. */
#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "rank/process.h"

#define LINGER_NS (20 * KEEL_MS)
#define BACKLOG_SLEEP_NS KEEL_MS

/* The libraries do not say which sockets are theirs, and accept and close some on threads of their own. So
 * each carries a mark, which the sockets accepted from it inherit: a time to linger, with lingering off. */
enum { MARK_SECONDS = 0x4b65 };

void keel_network_claim(int fd)
{
    for (int on = 1; on >= 0; on--)
        syscall(SYS_setsockopt, fd, SOL_SOCKET, SO_LINGER, &(struct linger){on, MARK_SECONDS},
                sizeof(struct linger));
}

/* What a restore has put in the place of one: a Unix datagram socket with neither name nor peer. */
static bool is_stand_in(int fd)
{
    struct sockaddr_storage address = {0};
    socklen_t address_bytes = sizeof address, type_bytes = sizeof(int);
    int type;
    return keel_process.restores && keel_gate.uses_network &&
           !syscall(SYS_getsockopt, fd, SOL_SOCKET, SO_TYPE, &type, &type_bytes) && type == SOCK_DGRAM &&
           !syscall(SYS_getsockname, fd, &address, &address_bytes) && address.ss_family == AF_UNIX &&
           address_bytes == sizeof address.ss_family &&
           syscall(SYS_getpeername, fd, &address, &address_bytes);
}

bool keel_network_owns(int fd)
{
    struct linger linger;
    socklen_t bytes = sizeof linger;
    return !syscall(SYS_getsockopt, fd, SOL_SOCKET, SO_LINGER, &linger, &bytes) &&
           (linger.l_linger == MARK_SECONDS || is_stand_in(fd));
}

static void open_transport(void)
{
    const struct keel_arena *arena = &keel_process.shm.arena;
    const struct keel_transport_options options = {
        .rank = keel_self.rank,
        .ranks = arena->ranks,
        .interface = *keel_process.interface ? keel_process.interface : NULL,
        .log = keel_arena_segment(arena, keel_self.rank, 0),
        .log_bytes = arena->segments_bytes};
    struct keel_transport *transport;
    struct keel_error why;
    keel_process.opening_transport = true;
    if (keel_transport_open(*keel_process.transport_name ? keel_process.transport_name : NULL, &options,
                            &transport, &why))
        keel_rank_abort(EXIT_FAILURE, why.text);
    keel_process.opening_transport = false;

    struct keel_link_address told = {.message.kind = KEEL_LINK_ADDRESS};
    told.message.bytes = transport->ops->address(transport, told.address);
    memcpy(told.message.text, transport->name, strlen(transport->name));
    keel_agent_send_bytes(&told, sizeof told);
    keel_wire_connect(&keel_process.engine, transport, keel_now_ns);
}

/* Not part of a restore, which may run in a signal handler; and a replay has no use for the network. */
void keel_network_attend(void)
{
    const int kept_errno = errno;
    if (!keel_process.caught_up)
        return;
    if (keel_process.engine.wire.transport) {
        keel_process.engine.wire.transport->restored = true;
        keel_wire_disconnect(&keel_process.engine);
    }
    keel_gate.uses_network = keel_process.networked;
    if (keel_process.networked)
        open_transport();
    errno = kept_errno;
}

/* A send is complete once it is logged, but its receiver should not have to wait for this rank's next call.
 * So a call stays until its frames have left, for as long as they keep moving. After one has given up, the
 * next ones only try once, until the transport has caught up. */
void keel_network_linger(void)
{
    static bool gave_up;
    struct keel_wire *wire = &keel_process.engine.wire;
    uint64_t moved = 0, since_ns = 0;
    size_t unsent = 0;
    const int kept_errno = errno;
    wire->wrote = false;
    while (wire->online && (wire->backlog || wire->transport->unsent)) {
        keel_wire_pump(&keel_process.engine);
        const uint64_t now_ns = keel_now_ns();
        if (!since_ns || moved != wire->moved || unsent != wire->transport->unsent)
            since_ns = now_ns;
        moved = wire->moved;
        unsent = wire->transport->unsent;
        gave_up |= now_ns - since_ns > LINGER_NS;
        if (gave_up || keel_process.engine.unsettled || keel_attention_is(KEEL_ATTENTION_STOP)) {
            errno = kept_errno;
            return;
        }
        if (keel_process.crowded)
            sched_yield();
    }
    gave_up = false;
    errno = kept_errno;
}

/* A process that ends by _exit takes with it what the library and the kernel have yet to deliver. This takes
 * no input, so a replay need not repeat it. */
void keel_network_deliver(void)
{
    struct keel_engine *engine = &keel_process.engine;
    const int kept_errno = errno;
    keel_process_attend();
    while (engine->wire.online && !keel_wire_delivered(engine)) {
        keel_wire_pump(engine);
        keel_network_sleep(BACKLOG_SLEEP_NS);
        keel_process_attend();
    }
    errno = kept_errno;
}

void keel_network_sleep(uint64_t timeout_ns)
{
    const struct keel_wire *wire = &keel_process.engine.wire;
    keel_wire_check(&keel_process.engine);
    const int fd = wire->transport->ops->arm(wire->transport);
    if (wire->backlog || wire->transport->unsent)
        timeout_ns = keel_min(timeout_ns, BACKLOG_SLEEP_NS);
    if (fd >= 0)
        keel_shm_sleep_beside(&keel_process.shm, keel_process.engine.log.bell, fd, timeout_ns);
    else
        sched_yield();
}
