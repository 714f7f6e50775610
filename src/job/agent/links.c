/* The agent's side of the conversation in rank/link.h. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "job/agent/internal.h"
#include "job/memory.h"

void keel_link_tell(const struct keel_connection *connection, const struct keel_link_message *message,
                    const int *fds, size_t fd_count)
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(KEEL_LINK_MAX_FDS * sizeof(int))];
    } control = {0};
    struct iovec body = {.iov_base = (void *)message, .iov_len = sizeof *message};
    struct msghdr packet = {.msg_iov = &body, .msg_iovlen = 1};
    if (fd_count) {
        packet.msg_control = &control;
        packet.msg_controllen = CMSG_SPACE(fd_count * sizeof *fds);
        control.header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(fd_count * sizeof *fds), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(&control.header), fds, fd_count * sizeof *fds);
    }
    /* Only answers are sent, so there is room. A rank that cannot be answered must not wait for ever. */
    if (sendmsg(connection->readable.fd, &packet, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
        shutdown(connection->readable.fd, SHUT_WR);
}

void keel_link_close(struct keel_connection **connection)
{
    struct keel_connection *closing = *connection;
    if (!closing)
        return;
    *connection = NULL;
    if (!closing->seat)
        keel_list_remove(&closing->in_agent);
    ev_io_stop(closing->agent->loop, &closing->readable);
    close(closing->readable.fd);
    free(closing);
}

static void refuse(const struct keel_connection *connection, const char *reason)
{
    struct keel_link_message message = {.kind = KEEL_LINK_REFUSED};
    snprintf(message.text, sizeof message.text, "%s", reason);
    keel_link_tell(connection, &message, NULL, 0);
    /* It may be one that waits to be killed. */
    shutdown(connection->readable.fd, SHUT_WR);
}

static void welcome(struct keel_connection *connection, struct keel_seat *seat)
{
    const struct keel_agent *agent = seat->agent;
    const int fds[KEEL_LINK_MAX_FDS] = {[KEEL_FD_ARENA] = agent->shm.fd,
                                        [KEEL_FD_COMMONS] = agent->commons,
                                        [KEEL_FD_SPILL] = agent->config.spill_fd};
    struct keel_link_message message = {.kind = KEEL_LINK_WELCOME,
                                        .rank = seat->rank,
                                        .incarnation = seat->incarnation,
                                        .aggregators = agent->config.aggregators,
                                        .protect = agent->config.protect,
                                        .stop_now = agent->stop_now,
                                        .ranks_per_core = agent->binding.ranks_per_core,
                                        .bind = agent->config.bind,
                                        .networked = agent->local_ranks < agent->config.ranks};
    snprintf(message.interface, sizeof message.interface, "%s", agent->interface);
    snprintf(message.text, sizeof message.text, "%s", agent->config.transport ? agent->config.transport : "");
    keel_list_remove(&connection->in_agent);
    connection->seat = seat;
    seat->link = connection;
    keel_seat_joined(seat, connection->pid);
    keel_link_tell(connection, &message, fds, fds[KEEL_FD_SPILL] < 0 ? KEEL_FD_SPILL : KEEL_LINK_MAX_FDS);
    keel_agent_report(agent, (struct keel_event){.kind = KEEL_EVENT_JOINED, .rank = seat->rank});
}

/* The seat of which a stranger says that it is the present incarnation, or NULL. */
static struct keel_seat *claimed_seat(const struct keel_agent *agent, const struct keel_link_message *message)
{
    if (message->rank < 0 || message->rank >= agent->config.ranks)
        return NULL;
    struct keel_seat *seat = &agent->seats[message->rank];
    return seat->occupied && (!message->incarnation || message->incarnation == seat->incarnation) ? seat
                                                                                                  : NULL;
}

static void hear_stranger(struct keel_connection *connection, const struct keel_link_message *message)
{
    struct keel_agent *agent = connection->agent;
    struct keel_seat *seat = claimed_seat(agent, message);
    struct keel_event event = {.rank = message->rank, .status = message->status, .text = message->text};
    if (!seat) {
        refuse(connection, "this process is not one of the job's ranks");
    } else if (message->kind == KEEL_LINK_ABORT) {
        event.kind = KEEL_EVENT_ABORTED;
        keel_agent_report(agent, event);
    } else if (message->kind == KEEL_LINK_UNRESTORABLE) {
        char text[2 * KEEL_ERROR_TEXT_BYTES];
        snprintf(text, sizeof text, "cannot be restored: %s", message->text);
        keel_agent_report(
            agent,
            (struct keel_event){.kind = KEEL_EVENT_FAILED, .rank = seat->rank, .status = 1, .text = text});
    } else if (message->kind != KEEL_LINK_HELLO || strcmp(message->text, KEEL_VERSION) != 0) {
        refuse(connection, "the program has loaded another version of Keel than keel run's, " KEEL_VERSION);
    } else if (seat->joined || !seat->child.pid) {
        refuse(connection,
               "another process has already called MPI_Init as this rank; give each MPI program its "
               "own keel run");
    } else {
        welcome(connection, seat);
    }
}

static void hear_rank(struct keel_seat *seat, const struct keel_link_message *message)
{
    static const enum keel_event_kind events[] = {
        [KEEL_LINK_CAUGHT_UP] = KEEL_EVENT_CAUGHT_UP, [KEEL_LINK_DIVERGED] = KEEL_EVENT_DIVERGED,
        [KEEL_LINK_LOG_ALARM] = KEEL_EVENT_LOG,       [KEEL_LINK_UNCOVERED] = KEEL_EVENT_UNCOVERED,
        [KEEL_LINK_STOPPED] = KEEL_EVENT_STOPPED,     [KEEL_LINK_SAVED] = KEEL_EVENT_SAVED,
        [KEEL_LINK_MAY_EXIT] = KEEL_EVENT_MAY_EXIT,   [KEEL_LINK_PARKED] = KEEL_EVENT_PARKED,
        [KEEL_LINK_ABORT] = KEEL_EVENT_ABORTED,       [KEEL_LINK_STALLED] = KEEL_EVENT_STALLED,
    };
    struct keel_agent *agent = seat->agent;
    struct keel_event event = {.kind = message->kind < KEEL_COUNT_OF(events) ? events[message->kind]
                                                                             : KEEL_EVENT_BEGIN,
                               .rank = seat->rank,
                               .status = message->status,
                               .bytes = message->bytes,
                               .text = *message->text ? message->text : NULL};
    if (message->kind == KEEL_LINK_WARNING) {
        char text[2 * KEEL_ERROR_TEXT_BYTES];
        snprintf(
            text, sizeof text,
            "no checkpoint can hold %s; messages, memory and files stay protected, but after a recovery the "
            "rank finds that gone",
            message->text);
        seat->unholdable = true;
        keel_seat_warn(seat, text);
    } else if (event.kind == KEEL_EVENT_STOPPED || event.kind == KEEL_EVENT_SAVED) {
        keel_pause_heard(seat, event);
    } else if (event.kind != KEEL_EVENT_BEGIN) {
        if (event.kind == KEEL_EVENT_CAUGHT_UP)
            agent->replaying[seat->rank] = false;
        if (event.kind == KEEL_EVENT_PARKED)
            seat->parked_status = event.status;
        if (event.kind == KEEL_EVENT_CAUGHT_UP || event.kind == KEEL_EVENT_LOG)
            event.log = keel_keeper_usage(&agent->keeper, seat->rank);
        keel_agent_report(agent, event);
    }
}

static void hear_address(const struct keel_seat *seat, const struct keel_link_address *told)
{
    const struct keel_agent_hooks *hooks = &seat->agent->config.hooks;
    if (hooks->address)
        hooks->address(hooks->context, seat->rank, told->message.text, told->address,
                       keel_min(told->message.bytes, sizeof told->address));
}

static void hang_up(struct keel_connection *connection)
{
    struct keel_seat *seat = connection->seat;
    if (!seat) {
        keel_link_close(&connection);
        return;
    }
    const bool stand_in = connection == seat->stand_in;
    keel_link_close(stand_in ? &seat->stand_in : &seat->link);
    keel_seat_hung_up(seat, stand_in);
}

/* Nothing that a message leads to closes the connection on which it came. */
static void read_messages(struct keel_connection *connection)
{
    for (;;) {
        struct keel_link_address packet = {0};
        struct keel_link_message *message = &packet.message;
        const ssize_t got = recv(connection->readable.fd, &packet, sizeof packet, MSG_DONTWAIT);
        /* A reset, of a peer that died with an answer unread, comes before its last messages. */
        if (got < 0 && (errno == EINTR || errno == ECONNRESET))
            continue;
        if (got < 0 && errno == EAGAIN)
            return;
        if (got <= 0) {
            hang_up(connection);
            return;
        }
        message->text[sizeof message->text - 1] = '\0';
        if (!connection->seat)
            hear_stranger(connection, message);
        else if (connection == connection->seat->link && message->kind == KEEL_LINK_ADDRESS)
            hear_address(connection->seat, &packet);
        else if (connection == connection->seat->link)
            hear_rank(connection->seat, message);
    }
}

static void on_readable(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    read_messages(KEEL_CONTAINER_OF(watcher, struct keel_connection, readable));
}

static void accept_all(struct keel_agent *agent)
{
    pid_t pid;
    for (int fd; (fd = keel_local_accept(agent->listener.fd, &pid)) >= 0;) {
        struct keel_connection *connection = keel_needed(malloc(sizeof *connection));
        *connection = (struct keel_connection){.agent = agent, .pid = pid};
        keel_list_append(&agent->strangers, &connection->in_agent);
        ev_io_init(&connection->readable, on_readable, fd, EV_READ);
        ev_io_start(agent->loop, &connection->readable);
    }
    if (errno == EMFILE || errno == ENFILE)
        keel_agent_report(agent,
                          (struct keel_event){.kind = KEEL_EVENT_FAILED,
                                              .rank = KEEL_ALL_RANKS,
                                              .status = 1,
                                              .text = "too many open files for the ranks; raise ulimit -Hn"});
}

static void on_listener(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    accept_all(KEEL_CONTAINER_OF(watcher, struct keel_agent, listener));
}

void keel_links_drain(struct keel_agent *agent, struct keel_seat *seat)
{
    accept_all(agent);
    KEEL_LIST_EACH(link, &agent->strangers)
        read_messages(KEEL_CONTAINER_OF(link, struct keel_connection, in_agent));
    for (int rank = seat ? seat->rank : 0; rank < (seat ? seat->rank + 1 : agent->config.ranks); rank++)
        if (agent->seats[rank].link)
            read_messages(agent->seats[rank].link);
}

enum keel_status keel_links_listen(struct keel_agent *agent, struct keel_error *why)
{
    int fd;
    const enum keel_status status =
        keel_local_listen(SOCK_SEQPACKET, "keel-agent-", agent->address, &fd, why);
    if (!status) {
        ev_io_init(&agent->listener, on_listener, fd, EV_READ);
        ev_io_start(agent->loop, &agent->listener);
    }
    return status;
}

void keel_links_close(struct keel_agent *agent)
{
    KEEL_LIST_EACH(link, &agent->strangers) {
        struct keel_connection *stranger = KEEL_CONTAINER_OF(link, struct keel_connection, in_agent);
        keel_link_close(&stranger);
    }
    if (agent->listener.fd >= 0) {
        ev_io_stop(agent->loop, &agent->listener);
        close(agent->listener.fd);
    }
}
