/* The pipes through which ranks write. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "job/agent/internal.h"
#include "job/descriptor.h"

enum { PIECE_BYTES = 64 << 10 };

#define LAST_WORDS_NS (500 * KEEL_MS)

static ssize_t read_piece(struct keel_pipe *pipe)
{
    const struct keel_agent_hooks *hooks = &pipe->seat->agent->config.hooks;
    char piece[PIECE_BYTES];
    const ssize_t got = read(pipe->readable.fd, piece, sizeof piece);
    if (got > 0)
        hooks->output(hooks->context, pipe->seat->rank, (enum keel_stream)(pipe - pipe->seat->pipes), piece,
                      (size_t)got);
    return got;
}

static void on_readable(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)loop, (void)events;
    read_piece(KEEL_CONTAINER_OF(watcher, struct keel_pipe, readable));
}

enum keel_status keel_pipes_open(struct keel_seat *seat, struct keel_error *why)
{
    for (struct keel_pipe *pipe = seat->pipes; pipe < seat->pipes + KEEL_STREAMS; pipe++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC))
            return keel_fail(why, KEEL_ERR_SYSTEM, "cannot make a pipe for rank %d: %s", seat->rank,
                             strerror(errno));
        fcntl(ends[0], F_SETFL, O_NONBLOCK);
        *pipe = (struct keel_pipe){.seat = seat, .write_end = ends[1]};
        ev_io_init(&pipe->readable, on_readable, ends[0], EV_READ);
        if (!seat->agent->output_paused)
            ev_io_start(seat->agent->loop, &pipe->readable);
    }
    return KEEL_OK;
}

void keel_pipes_close(struct keel_seat *seat)
{
    for (struct keel_pipe *pipe = seat->pipes; pipe < seat->pipes + KEEL_STREAMS && pipe->seat; pipe++) {
        ev_io_stop(seat->agent->loop, &pipe->readable);
        close(pipe->readable.fd);
        keel_close(&pipe->write_end);
    }
}

/* Only what is there now: a child of the rank may write for ever. */
void keel_pipes_drain(struct keel_seat *seat)
{
    for (struct keel_pipe *pipe = seat->pipes; pipe < seat->pipes + KEEL_STREAMS && pipe->seat; pipe++) {
        int waiting = 0;
        ioctl(pipe->readable.fd, FIONREAD, &waiting);
        for (ssize_t got = 1; waiting > 0 && got > 0; waiting -= (int)got)
            got = read_piece(pipe);
    }
}

/* A filter that a rank started, such as >(tee), may still be passing on its last lines. */
void keel_pipes_await_writers(struct keel_agent *agent)
{
    const uint64_t end_ns = keel_now_ns() + LAST_WORDS_NS;
    for (int rank = 0; rank < agent->seat_count; rank++) {
        for (int stream = 0; stream < KEEL_STREAMS && agent->seats[rank].here; stream++) {
            struct keel_pipe *pipe = &agent->seats[rank].pipes[stream];
            struct pollfd wait = {.fd = pipe->readable.fd, .events = POLLIN};
            keel_close(&pipe->write_end);
            for (uint64_t now_ns; read_piece(pipe) && (now_ns = keel_now_ns()) < end_ns;)
                poll(&wait, 1, (int)((end_ns - now_ns) / KEEL_MS) + 1);
        }
    }
}

void keel_agent_drain_output(struct keel_agent *agent, int rank)
{
    keel_pipes_drain(&agent->seats[rank]);
}

void keel_pipes_pause(struct keel_agent *agent, bool paused)
{
    if (paused == agent->output_paused)
        return;
    agent->output_paused = paused;
    for (int rank = 0; rank < agent->config.ranks; rank++)
        for (int stream = 0; stream < KEEL_STREAMS && agent->seats[rank].here; stream++)
            (paused ? ev_io_stop : ev_io_start)(agent->loop, &agent->seats[rank].pipes[stream].readable);
}
