/* This host's parts of a checkpoint. The coordinator's store gets all of them before the commit, and sends
 * them back when all ranks start. Images and frames are written to the store where this host sees it.
 * Otherwise images are kept here too, for replays and rollbacks. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "job/descriptor.h"
#include "job/outpost/internal.h"
#include "job/store/files.h"

static enum keel_status send_shared(struct keel_outpost *outpost, struct keel_error *why)
{
    const int commons = keel_agent_commons(outpost->agent);
    struct stat file;
    if (fstat(commons, &file))
        return keel_fail(why, KEEL_ERR_SYSTEM, "cannot read the shared memory: %s", strerror(errno));
    keel_courier_send_file(&outpost->courier, (struct keel_note){.kind = KEEL_NOTE_COMMONS}, commons,
                           (uint64_t)file.st_size, true);
    keel_courier_send(&outpost->courier,
                      (struct keel_note){.kind = KEEL_NOTE_COMMONS, .number = (uint64_t)file.st_size}, NULL,
                      0);
    return keel_relay_flush(outpost->relay, why);
}

/* Makes it one of this host's own. */
static enum keel_status open_image(struct keel_outpost *outpost, struct keel_outpost_image *file,
                                   struct keel_error *why)
{
    if (file->stored)
        keel_close(&file->fd);
    file->stored = false;
    return file->fd >= 0 ? KEEL_OK : keel_outpost_make_file(outpost, &file->fd, why);
}

/* The name alone proves nothing: it may be another folder's here, or by now a later checkpoint's. */
static int open_stored_image(const char *path, uint64_t token)
{
    uint64_t found;
    int fd = open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
    if (fd >= 0 && (!keel_read_at(fd, &found, sizeof found, 0) || found != token))
        keel_close(&fd);
    return fd;
}

/* Returns the file for the rank's frames, or -1 if its parts must go through the coordinator. That file has
 * no token, but it is this checkpoint's if the image still is once it has been opened. */
static int open_stored(struct keel_outpost_image *file, uint64_t token, struct keel_reader *paths)
{
    char *image_path = keel_reader_text(paths), *frames_path = keel_reader_text(paths);
    int image = image_path && frames_path ? open_stored_image(image_path, token) : -1;
    int frames =
        image < 0 ? -1 : open(frames_path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, KEEL_PRIVATE_FILE);
    keel_close(&image);
    if (frames >= 0 && (image = open_stored_image(image_path, token)) >= 0) {
        keel_close(&file->fd);
        *file = (struct keel_outpost_image){.fd = image, .stored = true};
    } else {
        keel_close(&frames);
    }
    free(image_path);
    free(frames_path);
    return frames;
}

/* The coordinator cannot sync what a network file system holds back here. Closing sends that on its way. */
static bool flush(const struct keel_outpost *outpost, int fd)
{
    if (outpost->setup.durable)
        return !fdatasync(fd);
    const int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return copy >= 0 && !close(copy);
}

static enum keel_status fail_to_store(struct keel_error *why)
{
    return keel_fail(why, KEEL_ERR_NO_SPACE, "cannot write its checkpoint to the store: %s", strerror(errno));
}

struct frames_sink {
    struct keel_courier *courier;
    int rank;
    int fd; /* in the store, or -1 */
    uint64_t bytes;
};

static enum keel_status write_frames(void *context, uint64_t offset, const void *bytes, size_t size,
                                     struct keel_error *why)
{
    struct frames_sink *sink = context;
    sink->bytes = keel_max(sink->bytes, offset + size);
    if (sink->fd >= 0)
        return keel_write_at(sink->fd, bytes, size, offset) ? KEEL_OK : fail_to_store(why);
    keel_courier_send_pieces(sink->courier, (struct keel_note){KEEL_NOTE_FRAMES, sink->rank, offset}, bytes,
                             size);
    return KEEL_OK;
}

static enum keel_status save_rank(struct keel_outpost *outpost, int rank, uint64_t token,
                                  struct keel_reader *paths, struct keel_error *why)
{
    struct keel_outpost_image *file = &outpost->images[rank][!outpost->committed];
    struct frames_sink sink = {
        .courier = &outpost->courier, .rank = rank, .fd = open_stored(file, token, paths)};
    enum keel_status status = sink.fd < 0 ? open_image(outpost, file, why) : KEEL_OK;
    if (!status)
        status = keel_keeper_save(keel_agent_keeper(outpost->agent), rank,
                                  (struct keel_sink){write_frames, &sink}, why);
    if (!status && sink.fd >= 0 && sink.bytes && !flush(outpost, sink.fd))
        status = fail_to_store(why);
    if (!status && sink.fd >= 0 && sink.bytes)
        keel_courier_send(sink.courier, (struct keel_note){KEEL_NOTE_FRAMES_STORED, rank, sink.bytes}, NULL,
                          0);
    keel_close(&sink.fd);
    if (!status)
        keel_agent_save(outpost->agent, rank, file->fd);
    return status;
}

void keel_parts_save(struct keel_outpost *outpost, uint64_t token, struct keel_reader *paths)
{
    struct keel_error why;
    outpost->saving = true;
    enum keel_status status = send_shared(outpost, &why);
    for (int rank = 0; rank < outpost->setup.ranks; rank++)
        if (keel_outpost_has(outpost, rank) &&
            (status || (status = save_rank(outpost, rank, token, paths, &why))))
            keel_outpost_report(
                outpost, (struct keel_event){.kind = KEEL_EVENT_SAVED, .rank = rank, .text = why.text});
}

void keel_parts_end(struct keel_outpost *outpost)
{
    outpost->saving = false;
    keel_courier_drop_files(&outpost->courier);
    /* If the store has removed them, they must not keep their space. */
    for (int rank = 0; rank < outpost->setup.ranks; rank++)
        if (outpost->images[rank][!outpost->committed].stored)
            keel_close(&outpost->images[rank][!outpost->committed].fd);
}

enum keel_status keel_parts_hand_over(struct keel_outpost *outpost, int rank, uint64_t bytes,
                                      struct keel_error *why)
{
    const struct keel_outpost_image *file = &outpost->images[rank][!outpost->committed];
    struct keel_courier *courier = &outpost->courier;
    struct keel_buffer origin = {0};
    if (file->stored && !flush(outpost, file->fd))
        return fail_to_store(why);
    if (!file->stored)
        keel_courier_send_file(courier, (struct keel_note){KEEL_NOTE_IMAGE, rank, 0}, file->fd, bytes, false);
    keel_courier_send(
        courier, (struct keel_note){file->stored ? KEEL_NOTE_IMAGE_STORED : KEEL_NOTE_IMAGE, rank, bytes},
        NULL, 0);
    keel_agent_save_origin(outpost->agent, rank, &origin);
    if (origin.failed)
        keel_courier_send_text(courier, (struct keel_note){KEEL_NOTE_SPOILT, rank, 0}, strerror(ENOMEM));
    else
        keel_courier_send(courier, (struct keel_note){KEEL_NOTE_ORIGIN, rank, 0}, origin.bytes, origin.size);
    keel_buffer_free(&origin);
    if (!rank)
        keel_courier_send(courier,
                          (struct keel_note){KEEL_NOTE_INPUT_READ, 0, keel_inlet_read_bytes(&outpost->inlet)},
                          NULL, 0);
    return KEEL_OK;
}

static enum keel_status take_frames(struct keel_outpost *outpost, int rank, const struct keel_reader *piece,
                                    struct keel_error *why)
{
    struct keel_buffer *frames = &outpost->frames;
    if (!keel_buffer_append(frames, piece->bytes, piece->size))
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "too little memory for the messages of rank %d", rank);
    if (piece->size)
        return KEEL_OK;
    const enum keel_status status = keel_keeper_load(keel_agent_keeper(outpost->agent), rank,
                                                     frames->size ? frames->bytes : "", frames->size, why);
    keel_buffer_free(frames);
    return status;
}

enum keel_status keel_parts_take(struct keel_outpost *outpost, struct keel_note note,
                                 const struct keel_reader *body, struct keel_error *why)
{
    const bool image = note.kind == KEEL_NOTE_IMAGE;
    if (note.kind == KEEL_NOTE_SPOILT)
        return keel_fail(why, KEEL_ERR_SYSTEM, "the coordinator cannot read the checkpoint: %s",
                         keel_note_text(body));
    if (note.kind == KEEL_NOTE_FRAMES)
        return take_frames(outpost, note.rank, body, why);
    struct keel_outpost_image *file = &outpost->images[note.rank][outpost->committed];
    if (image && open_image(outpost, file, why))
        return why->status;
    const int fd = image ? file->fd : keel_agent_commons(outpost->agent);
    if (keel_piece_write(fd, note, body))
        return KEEL_OK;
    return keel_fail(why, KEEL_ERR_NO_SPACE, "cannot put the checkpoint into %s: %s",
                     image ? outpost->scratch : "shared memory", strerror(errno));
}

/* One of this host's own has no name, so that it goes with this process however that ends. */
void keel_parts_image_path(const struct keel_outpost *outpost, int rank, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "/proc/%d/fd/%d", getpid(), outpost->images[rank][outpost->committed].fd);
}
