#include "job/net/courier.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "base/bits.h"
#include "job/descriptor.h"
#include "job/store/files.h"

enum { PIECE_BYTES = 256 << 10 };

struct parcel {
    struct keel_link in_courier;
    struct keel_note note;
    int fd; /* or -1 for a plain note */
    bool sparse;
    uint64_t end;
    size_t size;
    char body[];
};

static struct parcel *parcel_of(struct keel_link *link)
{
    return KEEL_CONTAINER_OF(link, struct parcel, in_courier);
}

static void discard(struct keel_courier *courier, struct parcel *parcel)
{
    courier->waiting_bytes -= parcel->size;
    keel_list_remove(&parcel->in_courier);
    keel_close(&parcel->fd);
    free(parcel);
}

/* Neither side can go on with a note missing. Both see the channel close. */
static void break_off(const struct keel_courier *courier)
{
    shutdown(keel_channel_fd(courier->channel), SHUT_RDWR);
}

/* Returns the place for the body, or NULL. */
static char *begin_message(struct keel_courier *courier, struct keel_note note, size_t size)
{
    courier->message.size = 0;
    char *message = keel_buffer_extend(&courier->message, sizeof note + size);
    if (!message) {
        break_off(courier);
        return NULL;
    }
    return mempcpy(message, &note, sizeof note);
}

static void send_now(struct keel_courier *courier, struct keel_note note, const void *body, size_t size)
{
    char *place = begin_message(courier, note, size);
    if (place && size)
        memcpy(place, body, size);
    if (place)
        keel_channel_send(courier->channel, courier->message.bytes, courier->message.size);
}

/* Moves the parcel's offset to its next data, and returns where that ends. */
static uint64_t find_data(struct parcel *parcel)
{
    if (!parcel->sparse)
        return parcel->end;
    const off_t start = lseek(parcel->fd, (off_t)parcel->note.number, SEEK_DATA);
    if (start < 0 && errno != ENXIO)
        return parcel->end;
    parcel->note.number = start < 0 ? parcel->end : keel_min((uint64_t)start, parcel->end);
    return keel_min((uint64_t)lseek(parcel->fd, (off_t)parcel->note.number, SEEK_HOLE), parcel->end);
}

/* Returns false, having sent none, once there are no more. */
static bool send_piece(struct keel_courier *courier, struct parcel *parcel)
{
    const uint64_t end = find_data(parcel);
    const size_t size = keel_min(end - parcel->note.number, PIECE_BYTES);
    char *place = size ? begin_message(courier, parcel->note, size) : NULL;
    if (!place)
        return false;
    if (!keel_read_at(parcel->fd, place, size, parcel->note.number)) {
        const char *cause = strerror(errno);
        send_now(courier, (struct keel_note){.kind = KEEL_NOTE_SPOILT, .rank = parcel->note.rank}, cause,
                 strlen(cause) + 1);
        return false;
    }
    keel_channel_send(courier->channel, courier->message.bytes, courier->message.size);
    parcel->note.number += size;
    return true;
}

/* One piece of a file at most: the channel calls again when it has drained. */
static void pump(struct keel_courier *courier)
{
    KEEL_LIST_EACH(link, &courier->parcels) {
        struct parcel *parcel = parcel_of(link);
        if (parcel->fd < 0)
            send_now(courier, parcel->note, parcel->body, parcel->size);
        else if (keel_channel_queued(courier->channel) || send_piece(courier, parcel))
            return;
        discard(courier, parcel);
    }
}

static struct parcel *enqueue(struct keel_courier *courier, struct keel_note note, size_t size)
{
    struct parcel *parcel = malloc(sizeof *parcel + size);
    if (!parcel) {
        break_off(courier);
        return NULL;
    }
    *parcel = (struct parcel){.note = note, .fd = -1, .size = size};
    keel_list_append(&courier->parcels, &parcel->in_courier);
    courier->waiting_bytes += size;
    return parcel;
}

void keel_courier_send(struct keel_courier *courier, struct keel_note note, const void *body, size_t size)
{
    if (!courier->channel)
        return;
    if (keel_list_empty(&courier->parcels)) {
        send_now(courier, note, body, size);
        return;
    }
    struct parcel *parcel = enqueue(courier, note, size);
    if (parcel && size)
        memcpy(parcel->body, body, size);
}

void keel_courier_send_text(struct keel_courier *courier, struct keel_note note, const char *text)
{
    keel_courier_send(courier, note, text, strlen(text) + 1);
}

void keel_courier_send_pieces(struct keel_courier *courier, struct keel_note note, const void *bytes,
                              size_t size)
{
    for (size_t done = 0; done < size; done += PIECE_BYTES, note.number += PIECE_BYTES)
        keel_courier_send(courier, note, (const char *)bytes + done, keel_min(size - done, PIECE_BYTES));
}

void keel_courier_send_file(struct keel_courier *courier, struct keel_note note, int fd, uint64_t end,
                            bool sparse)
{
    if (!courier->channel || note.number >= end)
        return;
    int own = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (own < 0) {
        keel_courier_send_text(courier, (struct keel_note){.kind = KEEL_NOTE_SPOILT, .rank = note.rank},
                               strerror(errno));
        return;
    }
    const bool idle = keel_list_empty(&courier->parcels);
    struct parcel *parcel = enqueue(courier, note, 0);
    if (!parcel) {
        keel_close(&own);
        return;
    }
    parcel->fd = own;
    parcel->end = end;
    parcel->sparse = sparse;
    if (idle)
        pump(courier);
}

void keel_courier_drop_files(struct keel_courier *courier)
{
    if (!courier->channel)
        return;
    KEEL_LIST_EACH(link, &courier->parcels) {
        struct parcel *parcel = parcel_of(link);
        if (parcel->fd >= 0)
            parcel->note.kind = KEEL_NOTE_SPOILT;
        keel_close(&parcel->fd);
    }
    pump(courier);
}

size_t keel_courier_backlog(const struct keel_courier *courier)
{
    return courier->channel ? courier->waiting_bytes + keel_channel_queued(courier->channel) : 0;
}

const char *keel_note_text(const struct keel_reader *body)
{
    return body->size && !body->bytes[body->size - 1] ? body->bytes : "";
}

bool keel_piece_write(int fd, struct keel_note note, const struct keel_reader *body)
{
    return body->size ? keel_write_at(fd, body->bytes, body->size, note.number)
                      : !ftruncate(fd, (off_t)note.number);
}

bool keel_note_read(const char *bytes, size_t size, struct keel_note *note, struct keel_reader *body)
{
    *body = (struct keel_reader){.bytes = bytes, .size = size};
    return keel_reader_copy(body, note, sizeof *note);
}

static void on_message(void *context, struct keel_channel *channel, const char *bytes, size_t size)
{
    (void)channel;
    struct keel_courier *courier = context;
    struct keel_note note;
    struct keel_reader body;
    if (keel_note_read(bytes, size, &note, &body))
        courier->hooks.note(courier->hooks.context, note, &body);
    else
        break_off(courier);
}

static void on_drained(void *context, struct keel_channel *channel)
{
    (void)channel;
    pump(context);
}

static void on_closed(void *context, struct keel_channel *channel, const char *cause)
{
    (void)channel;
    struct keel_courier *courier = context;
    keel_courier_close(courier);
    courier->hooks.broken(courier->hooks.context, cause);
}

void keel_courier_open(struct keel_courier *courier, struct keel_channel *channel,
                       struct keel_courier_hooks hooks)
{
    *courier = (struct keel_courier){.channel = channel, .hooks = hooks};
    keel_list_init(&courier->parcels);
    keel_channel_rehook(
        channel, (struct keel_channel_hooks){
                     .context = courier, .message = on_message, .drained = on_drained, .closed = on_closed});
}

void keel_courier_close(struct keel_courier *courier)
{
    if (!courier->channel)
        return;
    KEEL_LIST_EACH(link, &courier->parcels)
        discard(courier, parcel_of(link));
    keel_channel_destroy(courier->channel);
    courier->channel = NULL;
    keel_buffer_free(&courier->message);
}
