/* Carries notes and files over a channel, all in order. A file is read only as fast as the channel takes it,
 * and the event loop runs between its pieces. */
#ifndef KEEL_JOB_NET_COURIER_H
#define KEEL_JOB_NET_COURIER_H

#include "base/list.h"
#include "job/buffer.h"
#include "job/net/channel.h"
#include "job/net/notes.h"

/* Either may close the courier. */
struct keel_courier_hooks {
    void *context;
    void (*note)(void *context, struct keel_note note, struct keel_reader *body);
    void (*broken)(void *context, const char *cause);
};

/* Starts zeroed, which is closed. A closed one drops what it is given. */
struct keel_courier {
    struct keel_channel *channel;
    struct keel_courier_hooks hooks;
    struct keel_link parcels;
    size_t waiting_bytes; /* in parcels, without their files */
    struct keel_buffer message;
};

/* Takes a channel that has opened. */
void keel_courier_open(struct keel_courier *courier, struct keel_channel *channel,
                       struct keel_courier_hooks hooks);
void keel_courier_close(struct keel_courier *courier);

/* Returns false if the message is too short to be a note. */
bool keel_note_read(const char *bytes, size_t size, struct keel_note *note, struct keel_reader *body);

void keel_courier_send(struct keel_courier *courier, struct keel_note note, const void *body, size_t size);
void keel_courier_send_text(struct keel_courier *courier, struct keel_note note, const char *text);

/* As pieces, from the offset in the note's number on. The empty piece is left to the caller. */
void keel_courier_send_pieces(struct keel_courier *courier, struct keel_note note, const void *bytes,
                              size_t size);

/* The same for a file, up to `end`; with `sparse`, without its holes. `fd` stays the caller's. */
void keel_courier_send_file(struct keel_courier *courier, struct keel_note note, int fd, uint64_t end,
                            bool sparse);

/* Sends KEEL_NOTE_SPOILT in place of what is left of each file, so that none can pass for whole. */
void keel_courier_drop_files(struct keel_courier *courier);

size_t keel_courier_backlog(const struct keel_courier *courier);

/* A body that is a text; "" if it is not. */
const char *keel_note_text(const struct keel_reader *body);

/* Puts a piece in its place in a file, whose size the empty piece sets. A failure leaves its cause in errno.
 */
bool keel_piece_write(int fd, struct keel_note note, const struct keel_reader *body);

#endif
