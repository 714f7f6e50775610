/* Checkpoints on their way from the hosts to the store, and back. The store is the one authority.
 *
 * A host that sees the store writes its images and frames there itself. To find out, each checkpoint begins
 * its images with a new token, which a host must read back. So one that has been given up can never write
 * into a later checkpoint, either. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>

#include "job/descriptor.h"
#include "job/fleet/internal.h"
#include "job/memory.h"
#include "job/store/files.h"
#include "rank/link.h"

static enum keel_status new_commons(struct keel_fleet *fleet, struct keel_error *why)
{
    keel_close(&fleet->commons);
    fleet->commons = memfd_create("keel-commons", MFD_CLOEXEC);
    if (fleet->commons < 0)
        return keel_fail(why, KEEL_ERR_SYSTEM, "cannot make shared memory: %s", strerror(errno));
    return KEEL_OK;
}

static uint64_t size_of(int fd)
{
    struct stat file;
    return fstat(fd, &file) ? 0 : (uint64_t)file.st_size;
}

static enum keel_status write_part(struct keel_host *host, struct keel_note note,
                                   const struct keel_reader *body, struct keel_error *why)
{
    struct keel_store *store = host->fleet->job->store;
    int fd;
    if (note.kind == KEEL_NOTE_FRAMES_STORED
            ? keel_store_adopt_frames(store, note.rank, note.number, &fd, why)
            : keel_store_image_file(store, note.rank, &fd, why))
        return why->status;
    /* Another kernel has written it, and this one may still hold what was there before. */
    if (note.kind != KEEL_NOTE_IMAGE && !host->same_kernel)
        posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    const bool written = keel_piece_write(fd, note, body);
    const int error = errno;
    if (!close(fd) && written)
        return KEEL_OK;
    return keel_fail(why, KEEL_ERR_NO_SPACE, "cannot write the checkpoint of rank %d to %s: %s", note.rank,
                     keel_store_info(store)->path, strerror(written ? errno : error));
}

static enum keel_status list_files(struct keel_host *host, uint64_t token, struct keel_buffer *paths,
                                   struct keel_error *why)
{
    const struct keel_coordinator *job = host->fleet->job;
    const struct keel_reader mark = {.bytes = (const char *)&token, .size = sizeof token};
    for (int rank = 0; rank < job->settings.ranks; rank++) {
        char image[PATH_MAX], frames[PATH_MAX];
        if (keel_host_of(host->fleet, rank) != host)
            continue;
        if (write_part(host, (struct keel_note){KEEL_NOTE_IMAGE, rank, 0}, &mark, why))
            return why->status;
        keel_store_next_paths(job->store, rank, image, frames);
        keel_buffer_put_text(paths, image);
        keel_buffer_put_text(paths, frames);
    }
    return paths->failed ? keel_fail(why, KEEL_ERR_NO_MEMORY, "the coordinator is out of memory") : KEEL_OK;
}

static enum keel_status draw(uint64_t *number, struct keel_error *why)
{
    if (getrandom(number, sizeof *number, 0) != sizeof *number)
        return keel_fail(why, KEEL_ERR_SYSTEM, "cannot get random numbers: %s", strerror(errno));
    return KEEL_OK;
}

/* All hosts are asked, or none. */
enum keel_status keel_fleet_save(struct keel_coordinator *job, int *asked, struct keel_error *why)
{
    struct keel_fleet *fleet = job->fleet;
    uint64_t token;
    if (draw(&token, why) || new_commons(fleet, why))
        return why->status;
    enum keel_status status = KEEL_OK;
    KEEL_EACH_HOST(host, fleet)
        if (!status && host->ranks)
            status = list_files(host, token, &host->paths, why);
    KEEL_EACH_HOST(host, fleet) {
        if (!status && host->ranks)
            keel_host_tell(host, KEEL_NOTE_SAVE, 0, token, host->paths.bytes, host->paths.size);
        keel_buffer_free(&host->paths);
    }
    *asked = status ? 0 : job->settings.ranks;
    return status;
}

static enum keel_status take_piece(struct keel_host *host, struct keel_note note,
                                   const struct keel_reader *body, struct keel_error *why)
{
    struct keel_fleet *fleet = host->fleet;
    struct keel_buffer *origin = &fleet->berths[note.rank].origin;
    switch (note.kind) {
    case KEEL_NOTE_IMAGE:
    case KEEL_NOTE_IMAGE_STORED:
    case KEEL_NOTE_FRAMES_STORED:
        return write_part(host, note, body, why);
    case KEEL_NOTE_FRAMES: {
        const struct keel_sink sink = keel_store_frames_sink(fleet->job->store, note.rank);
        return sink.write(sink.context, note.number, body->bytes, body->size, why);
    }
    case KEEL_NOTE_COMMONS:
        if ((!body->size && note.number <= size_of(fleet->commons)) ||
            keel_piece_write(fleet->commons, note, body))
            return KEEL_OK;
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "cannot hold the shared memory of %s: %s", host->name,
                         strerror(errno));
    case KEEL_NOTE_ORIGIN:
        origin->size = 0;
        return keel_buffer_append(origin, body->bytes, body->size)
                   ? KEEL_OK
                   : keel_fail(why, KEEL_ERR_NO_MEMORY, "the coordinator is out of memory");
    default:
        return keel_fail(why, KEEL_ERR_SYSTEM, "%s cannot read its part: %s", host->name,
                         keel_note_text(body));
    }
}

/* What is left of an abandoned checkpoint arrives before its host's ranks stop for the next. */
void keel_fleet_take_piece(struct keel_host *host, struct keel_note note, const struct keel_reader *body)
{
    struct keel_error why;
    if (host->fleet->job->saving && take_piece(host, note, body, &why))
        keel_checkpoint_fail(host->fleet->job, KEEL_ALL_RANKS, why.text);
}

enum keel_status keel_fleet_gather(struct keel_coordinator *job, struct keel_error *why)
{
    struct keel_fleet *fleet = job->fleet;
    job->input.forwarded_unread = fleet->forwarded_bytes - fleet->read_bytes;
    const enum keel_status status = keel_store_save_commons(job->store, fleet->commons, why);
    keel_close(&fleet->commons);
    return status ? status : keel_undo_flush(job->undo, why);
}

/* An agent on the coordinator's own host cannot tell from its connection which device leads to the others. */
static void find_interface(const struct keel_host *host, char name[IF_NAMESIZE])
{
    KEEL_EACH_HOST(other, host->fleet)
        if (keel_is_this_host(host->name) && other->courier.channel && !keel_is_this_host(other->name)) {
            keel_channel_interface(other->courier.channel, name);
            return;
        }
}

static enum keel_status send_renewal(struct keel_host *host, struct keel_renewal renewal,
                                     struct keel_error *why)
{
    struct keel_fleet *fleet = host->fleet;
    struct keel_buffer body = {0};
    KEEL_EACH_HOST(other, fleet) {
        if (other != host && (!host->machine || other->machine != host->machine))
            continue;
        renewal.neighbours += other->ranks;
        renewal.first_neighbour += other < host ? other->ranks : 0;
    }
    find_interface(host, renewal.interface);
    keel_buffer_append(&body, &renewal, sizeof renewal);
    keel_buffer_append(&body, fleet->places, (size_t)fleet->job->settings.ranks * sizeof *fleet->places);
    const bool whole = !body.failed;
    if (whole)
        keel_host_tell(host, KEEL_NOTE_RENEW, 0, fleet->era, body.bytes, body.size);
    keel_buffer_free(&body);
    return whole ? KEEL_OK : keel_fail(why, KEEL_ERR_NO_MEMORY, "the coordinator is out of memory");
}

/* The rank's frames in flight, and its stretch of the commons. */
static enum keel_status send_shared(struct keel_fleet *fleet, int rank, struct keel_error *why)
{
    struct keel_courier *courier = &keel_host_of(fleet, rank)->courier;
    const uint64_t stretch = (uint64_t)rank * KEEL_COMMONS_STRETCH_BYTES,
                   commons_bytes = size_of(fleet->commons);
    void *frames;
    size_t size;
    if (keel_store_load_frames(fleet->job->store, rank, &frames, &size, why))
        return why->status;
    keel_courier_send_pieces(courier, (struct keel_note){KEEL_NOTE_FRAMES, rank, 0}, frames, size);
    keel_courier_send(courier, (struct keel_note){KEEL_NOTE_FRAMES, rank, size}, NULL, 0);
    free(frames);
    keel_courier_send_file(courier, (struct keel_note){KEEL_NOTE_COMMONS, rank, stretch}, fleet->commons,
                           keel_min(stretch + KEEL_COMMONS_STRETCH_BYTES, commons_bytes), true);
    keel_courier_send(courier, (struct keel_note){KEEL_NOTE_COMMONS, rank, commons_bytes}, NULL, 0);
    return KEEL_OK;
}

enum keel_status keel_fleet_renew(struct keel_coordinator *job, bool stop_now, struct keel_error *why)
{
    struct keel_fleet *fleet = job->fleet;
    struct keel_renewal renewal = {.stop_now = stop_now,
                                   .restore = job->recovery.checkpoint > 0,
                                   .log_limit_bytes = job->settings.log_limit_bytes};
    if (draw(&renewal.password, why))
        return why->status;
    fleet->first_era = ++fleet->era;
    keel_rifts_forget(fleet);
    fleet->first_address.number = 0;
    enum keel_status status = keel_fleet_move_ranks(fleet, why);
    KEEL_EACH_HOST(host, fleet)
        if (!status && host->ranks)
            status = send_renewal(host, renewal, why);
    if (status || !renewal.restore)
        return status;
    status = new_commons(fleet, why);
    if (!status)
        status = keel_store_load_commons(job->store, fleet->commons, why);
    for (int rank = 0; rank < job->settings.ranks && !status; rank++)
        status = send_shared(fleet, rank, why);
    keel_close(&fleet->commons);
    return status;
}

static enum keel_status send_image(struct keel_fleet *fleet, int rank, struct keel_error *why)
{
    struct keel_host *host = keel_host_of(fleet, rank);
    struct keel_berth *berth = &fleet->berths[rank];
    char path[PATH_MAX];
    keel_store_image_path(fleet->job->store, rank, path);
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return keel_fail(why, KEEL_ERR_SYSTEM, "cannot open %s: %s", path, strerror(errno));
    const uint64_t bytes = size_of(fd);
    keel_courier_send_file(&host->courier, (struct keel_note){KEEL_NOTE_IMAGE, rank, 0}, fd, bytes, false);
    close(fd);
    keel_host_tell(host, KEEL_NOTE_IMAGE, rank, bytes, NULL, 0);
    keel_host_tell(host, KEEL_NOTE_ORIGIN, rank, 0, berth->origin.bytes, berth->origin.size);
    berth->has_image = true;
    return KEEL_OK;
}

enum keel_status keel_fleet_start(struct keel_coordinator *job, int rank, struct keel_error *why)
{
    struct keel_fleet *fleet = job->fleet;
    struct keel_berth *berth = &fleet->berths[rank];
    if (job->recovery.checkpoint && !berth->has_image && send_image(fleet, rank, why))
        return why->status;
    berth->doomed = false;
    berth->pid = 0;
    if (!rank) {
        ev_io_stop(job->loop, &fleet->input);
        fleet->forwarded_bytes = 0;
    }
    keel_host_tell(keel_host_of(fleet, rank), KEEL_NOTE_START, rank, (uint64_t)job->incarnations[rank], NULL,
                   0);
    return KEEL_OK;
}

void keel_fleet_save_ranks(const struct keel_coordinator *job, struct keel_buffer *to)
{
    for (int rank = 0; rank < job->settings.ranks; rank++) {
        const struct keel_buffer *origin = &job->fleet->berths[rank].origin;
        keel_buffer_put_number(to, (uint64_t)job->fleet->places[rank]);
        keel_buffer_put_bytes(to, origin->bytes, origin->size);
    }
}

/* Ranks that were on one host may share memory, so they stay together, whatever the slots say now.
 * Aggregators share none, and go where they are named. */
void keel_fleet_load_ranks(struct keel_coordinator *job, struct keel_reader *from)
{
    struct keel_fleet *fleet = job->fleet;
    struct keel_host **successors = keel_needed(calloc(KEEL_MOST_HOSTS, sizeof(struct keel_host *)));
    const int first_aggregator =
        keel_roster_place_aggregators(&job->roster, job->settings.ranks, fleet->places);
    KEEL_EACH_HOST(host, fleet)
        host->ranks = 0;
    for (int rank = 0; rank < job->settings.ranks; rank++) {
        struct keel_host **successor = &successors[keel_reader_number(from) % KEEL_MOST_HOSTS];
        size_t size;
        const char *origin = keel_reader_bytes(from, &size);
        memcpy(keel_needed(keel_buffer_extend(&fleet->berths[rank].origin, size)), origin, size);
        if (!*successor)
            *successor = keel_fleet_refuge(fleet, NULL);
        if (rank < first_aggregator)
            fleet->places[rank] = (*successor)->number;
        keel_host_of(fleet, rank)->ranks++;
    }
    free(successors);
}
