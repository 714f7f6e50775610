/* Rank 0's standard input: a pipe, fed with one piece from the coordinator at a time. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>

#include "job/descriptor.h"
#include "job/outpost/internal.h"

static void ask_for_more(struct keel_outpost *outpost)
{
    keel_courier_send(
        &outpost->courier,
        (struct keel_note){.kind = KEEL_NOTE_INPUT_WANTED, .number = outpost->inlet.incarnation}, NULL, 0);
}

static void on_writable(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)events;
    struct keel_outpost *outpost = watcher->data;
    struct keel_inlet *inlet = &outpost->inlet;
    const ssize_t wrote = write(inlet->write_end, inlet->waiting.bytes, inlet->waiting.size);
    if (wrote <= 0)
        return;
    inlet->written += (size_t)wrote;
    keel_buffer_drop_front(&inlet->waiting, (size_t)wrote);
    if (!inlet->waiting.size) {
        ev_io_stop(loop, watcher);
        ask_for_more(outpost);
    }
}

enum keel_status keel_inlet_open(struct keel_outpost *outpost, uint64_t incarnation, struct keel_error *why)
{
    struct keel_inlet *inlet = &outpost->inlet;
    int ends[2];
    keel_inlet_close(outpost);
    if (pipe2(ends, O_CLOEXEC))
        return keel_fail(why, KEEL_ERR_SYSTEM, "cannot make a pipe for standard input: %s", strerror(errno));
    fcntl(ends[1], F_SETFL, O_NONBLOCK);
    *inlet = (struct keel_inlet){.read_end = ends[0], .write_end = ends[1], .incarnation = incarnation};
    ev_io_init(&inlet->writable, on_writable, inlet->write_end, EV_WRITE);
    inlet->writable.data = outpost;
    ask_for_more(outpost);
    return KEEL_OK;
}

void keel_inlet_take(struct keel_outpost *outpost, uint64_t incarnation, const struct keel_reader *body)
{
    struct keel_inlet *inlet = &outpost->inlet;
    if (incarnation != inlet->incarnation || inlet->write_end < 0)
        return;
    if (!body->size)
        keel_close(&inlet->write_end);
    else if (keel_buffer_append(&inlet->waiting, body->bytes, body->size))
        ev_io_start(outpost->loop, &inlet->writable);
    else
        keel_outpost_report(outpost, (struct keel_event){.kind = KEEL_EVENT_FAILED,
                                                         .status = 1,
                                                         .text = "has too little memory for its input"});
}

uint64_t keel_inlet_read_bytes(const struct keel_inlet *inlet)
{
    int unread = 0;
    ioctl(inlet->read_end, FIONREAD, &unread);
    return inlet->written - (uint64_t)unread;
}

void keel_inlet_close(struct keel_outpost *outpost)
{
    struct keel_inlet *inlet = &outpost->inlet;
    ev_io_stop(outpost->loop, &inlet->writable);
    keel_close(&inlet->read_end);
    keel_close(&inlet->write_end);
    keel_buffer_free(&inlet->waiting);
}
