/* Collective writes. Where the processes' runs are short and fill the file between them, each process
 * gathers the runs that fall into one window of the file, and writes them at once; then all windows move
 * on. Only bytes that some process gave are written. */
#include <stdlib.h>

#include "base/page.h"
#include "mpi/io/transfer.h"
#include "rank/files.h"

/* A longer run gains less from joining others than its detour costs. */
enum { LONGEST_GATHERED_RUN = 4096 };

/* Precedes a run's bytes in a message. */
struct piece {
    uint32_t offset, bytes; /* in the window */
};

struct gathering {
    struct keel_call *call;
    const struct keel_transfer *transfer;
    int processes;
    int64_t start, end; /* of the first process's window, and of the last byte that any process writes */
    int64_t window_bytes;
    size_t sent; /* of this process's data, in all rounds */

    char *outbox;
    size_t outbox_bytes, outbox_capacity;
    uint64_t *sizes;          /* of the messages to each process, then of those from each */
    struct keel_data *blocks; /* likewise */
    char *window;             /* its bytes, then for each whether it was given */
};

/* Sets the range and the windows, if gathering is worth it. All processes decide alike. */
static bool plan(struct gathering *self, const struct keel_share *shares)
{
    double bytes = 0;
    double runs = 0;
    int writers = 0;
    self->start = INT64_MAX;
    for (int i = 0; i < self->processes; i++) {
        const struct keel_reach *reach = &shares[i].reach;
        if (shares[i].buffer_bytes == 0 || !reach->ascending)
            return false;
        if (reach->bytes == 0)
            continue;
        writers++;
        bytes += (double)reach->bytes;
        runs += (double)reach->runs;
        self->start = reach->low < self->start ? reach->low : self->start;
        self->end = reach->high > self->end ? reach->high : self->end;
    }
    if (writers < 2 || runs <= writers || bytes > runs * LONGEST_GATHERED_RUN ||
        2 * bytes < (double)(self->end - self->start))
        return false;
    uint64_t even_share =
        keel_round_up((uint64_t)((self->end - self->start) / self->processes + 1), KEEL_PAGE_BYTES);
    self->window_bytes =
        (int64_t)keel_min(even_share, keel_max((uint64_t)shares[0].buffer_bytes, KEEL_PAGE_BYTES));
    return true;
}

/* NULL after an error. */
static char *grow_outbox(struct gathering *self, size_t bytes)
{
    if (self->outbox_bytes + bytes > self->outbox_capacity) {
        size_t capacity = 2 * (self->outbox_bytes + bytes);
        char *outbox = realloc(self->outbox, capacity);
        if (!outbox) {
            keel_call_fail(self->call, MPI_ERR_NO_MEM, "no memory is left; set a smaller cb_buffer_size");
            return NULL;
        }
        self->outbox = outbox;
        self->outbox_capacity = capacity;
    }
    self->outbox_bytes += bytes;
    return self->outbox + self->outbox_bytes - bytes;
}

/* Runs ascend, so the messages lie in the outbox in the order of their receivers. */
static bool post_run(void *argument, ptrdiff_t offset, size_t bytes)
{
    struct gathering *self = argument;
    int64_t place = self->transfer->file->view.displacement + offset - self->start;
    while (bytes > 0) {
        int64_t owner = place / self->window_bytes;
        if (owner >= self->processes)
            return false;
        struct piece piece = {.offset = (uint32_t)(place % self->window_bytes)};
        piece.bytes = (uint32_t)keel_min(bytes, (size_t)self->window_bytes - piece.offset);
        char *room = grow_outbox(self, sizeof piece + piece.bytes);
        if (!room)
            return false;
        memcpy(room, &piece, sizeof piece);
        keel_data_pack(&self->transfer->data, self->sent, room + sizeof piece, piece.bytes);
        self->sizes[owner] += sizeof piece + piece.bytes;
        self->sent += piece.bytes;
        place += piece.bytes;
        bytes -= piece.bytes;
    }
    return true;
}

static void fill_outbox(struct gathering *self)
{
    const struct keel_transfer *transfer = self->transfer;
    self->outbox_bytes = 0;
    memset(self->sizes, 0, (size_t)self->processes * sizeof *self->sizes);
    if (keel_call_ok(self->call))
        keel_layout_walk(transfer->file->view.layout, (size_t)transfer->position + self->sent,
                         (size_t)transfer->reach.bytes - self->sent, post_run, self);
}

static struct keel_blocks divide(struct gathering *self, const char *box, int first)
{
    for (int i = first; i < first + self->processes; i++) {
        self->blocks[i] = keel_data_bytes(box, self->sizes[i]);
        box = keel_displace(box, (ptrdiff_t)self->sizes[i]);
    }
    return (struct keel_blocks){.each = self->blocks + first};
}

/* The pieces for this process's window, for free(). NULL if the call has failed, on any process. */
static char *exchange(struct gathering *self, size_t *bytes)
{
    struct keel_comm *comm = self->transfer->file->comm;
    uint64_t *incoming = self->sizes + self->processes;
    struct keel_collective sizes = {
        .kind = KEEL_ALLTOALL,
        .send = {.first = keel_data_bytes(self->sizes, sizeof *incoming), .stride = sizeof *incoming},
        .recv = {.first = keel_data_bytes(incoming, sizeof *incoming), .stride = sizeof *incoming}};
    keel_io_run(self->call, comm, sizes);
    *bytes = 0;
    for (int i = 0; i < self->processes; i++)
        *bytes += incoming[i];
    char *inbox = keel_call_alloc(self->call, 1, *bytes);
    if (!keel_io_agree(self->call, comm, 0, NULL)) {
        free(inbox);
        return NULL;
    }
    struct keel_collective pieces = {.kind = KEEL_ALLTOALL,
                                     .flags = KEEL_IRREGULAR,
                                     .send = divide(self, self->outbox, 0),
                                     .recv = divide(self, inbox, self->processes)};
    keel_io_run(self->call, comm, pieces);
    return inbox;
}

static void write_window(struct gathering *self, const char *inbox, size_t inbox_bytes)
{
    struct keel_file *file = self->transfer->file;
    size_t size = (size_t)self->window_bytes;
    char *given = memset(self->window + size, false, size);
    struct piece piece;
    for (size_t at = 0; at < inbox_bytes; at += sizeof piece + piece.bytes) {
        memcpy(&piece, inbox + at, sizeof piece);
        memcpy(self->window + piece.offset, inbox + at + sizeof piece, piece.bytes);
        memset(given + piece.offset, true, piece.bytes);
    }
    int64_t place = self->start + file->comm->rank * self->window_bytes;
    const char *from = memchr(given, true, size);
    const char *end = (const char *)memrchr(given, true, size) + 1;
    keel_files_will_write(file->fd, (uint64_t)(place + (from - given)), (uint64_t)(end - from));
    while (from) {
        const char *gap = memchr(from, false, (size_t)(end - from));
        keel_file_write_run(self->call, file, place + (from - given), self->window + (from - given),
                            (size_t)((gap ? gap : end) - from));
        from = gap ? memchr(gap, true, (size_t)(end - gap)) : NULL;
    }
}

/* False if the processes have agreed on an error. */
static bool run_rounds(struct gathering *self)
{
    for (;;) {
        fill_outbox(self);
        size_t bytes;
        char *inbox = exchange(self, &bytes);
        if (!inbox)
            return false;
        if (bytes > 0 && keel_call_ok(self->call))
            write_window(self, inbox, bytes);
        free(inbox);
        if (self->end - self->start <= self->processes * self->window_bytes)
            return true;
        self->start += self->processes * self->window_bytes;
    }
}

static size_t gather_and_write(struct gathering *self)
{
    struct keel_comm *comm = self->transfer->file->comm;
    self->sizes = keel_call_alloc(self->call, 2 * (size_t)self->processes, sizeof *self->sizes);
    self->blocks = keel_call_alloc(self->call, 2 * (size_t)self->processes, sizeof *self->blocks);
    self->window = keel_call_alloc(self->call, 2, (size_t)self->window_bytes);
    if (keel_io_agree(self->call, comm, 0, NULL) && run_rounds(self))
        keel_io_agree(self->call, comm, 0, NULL);
    free(self->sizes);
    free(self->blocks);
    free(self->window);
    free(self->outbox);
    return keel_call_ok(self->call) ? self->sent : 0;
}

size_t keel_transfer_write_all(struct keel_call *call, const struct keel_transfer *transfer)
{
    struct keel_file *file = transfer->file;
    struct keel_share mine = {.reach = transfer->reach};
    if (keel_call_ok(call) && file->gathers_writes && !file->atomic)
        mine.buffer_bytes = (int64_t)file->buffer_bytes;
    keel_io_run(call, file->comm, keel_allgather(&mine, file->shares, sizeof mine));

    struct gathering gathering = {.call = call, .transfer = transfer, .processes = file->comm->size};
    if (plan(&gathering, file->shares))
        return gather_and_write(&gathering);
    size_t written = keel_transfer_write(call, transfer);
    keel_io_run(call, file->comm, keel_barrier());
    return written;
}
