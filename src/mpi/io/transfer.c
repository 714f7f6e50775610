/* One process's reads and writes: a system call for each run of the file, or for many short ones. */
#include "mpi/io/transfer.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "rank/files.h"

enum {
    BUFFER_BYTES = 1 << 20,
    /* Reading this much that is not wanted costs about as much as one more system call. */
    SIEVED_BYTES_PER_RUN = 8192,
};

struct mover {
    struct keel_call *call;
    const struct keel_transfer *transfer;
    size_t moved;

    /* Holds bytes [start, end) of the file in a read, and of the packed data in a write. */
    char *buffer;
    size_t capacity;
    int64_t start, end;
    bool sieving;
};

size_t keel_file_write_run(struct keel_call *call, struct keel_file *file, MPI_Offset place,
                           const char *bytes, size_t count)
{
    size_t done = 0;
    file->unsynced = true;
    while (done < count && keel_call_ok(call)) {
        ssize_t now = pwrite(file->fd, bytes + done, count - done, place + (MPI_Offset)done);
        if (now > 0)
            done += (size_t)now;
        else if (now == 0)
            keel_call_fail(call, MPI_ERR_NO_SPACE, "cannot write to %s: it takes no more", file->path);
        else if (errno != EINTR)
            keel_io_fail(call, "write to", file->path);
    }
    return done;
}

static size_t read_run(struct keel_call *call, const struct keel_file *file, MPI_Offset place, char *bytes,
                       size_t count)
{
    size_t done = 0;
    bool at_end = false;
    while (done < count && keel_call_ok(call)) {
        ssize_t now = pread(file->fd, bytes + done, count - done, place + (MPI_Offset)done);
        if (now > 0) {
            done += (size_t)now;
        } else if (now < 0) {
            if (errno != EINTR)
                keel_io_fail(call, "read", file->path);
        } else if (at_end) {
            break;
        } else {
            /* The announcement may wait for a replay, which may make the file longer again. */
            keel_files_will_measure(file->fd);
            at_end = true;
        }
    }
    return done;
}

static bool read_directly(void *argument, ptrdiff_t offset, size_t bytes)
{
    struct mover *mover = argument;
    const struct keel_file *file = mover->transfer->file;
    size_t got = read_run(mover->call, file, file->view.displacement + offset,
                          (char *)mover->transfer->data.base + mover->moved, bytes);
    mover->moved += got;
    return got == bytes;
}

static bool read_through_buffer(void *argument, ptrdiff_t offset, size_t bytes)
{
    struct mover *mover = argument;
    const struct keel_transfer *transfer = mover->transfer;
    int64_t place = transfer->file->view.displacement + offset;
    while (bytes > 0) {
        if (place < mover->start || place >= mover->end) {
            size_t wanted = mover->sieving ? (size_t)(transfer->reach.high - place) : bytes;
            mover->start = place;
            mover->end = place + (int64_t)read_run(mover->call, transfer->file, place, mover->buffer,
                                                   keel_min(wanted, mover->capacity));
            if (mover->end == place)
                return false;
        }
        size_t now = keel_min(bytes, (size_t)(mover->end - place));
        keel_data_unpack(&transfer->data, mover->moved, mover->buffer + (place - mover->start), now);
        mover->moved += now;
        place += (int64_t)now;
        bytes -= now;
    }
    return true;
}

static bool write_directly(void *argument, ptrdiff_t offset, size_t bytes)
{
    struct mover *mover = argument;
    struct keel_file *file = mover->transfer->file;
    mover->moved += keel_file_write_run(mover->call, file, file->view.displacement + offset,
                                        (const char *)mover->transfer->data.base + mover->moved, bytes);
    return keel_call_ok(mover->call);
}

static bool write_through_buffer(void *argument, ptrdiff_t offset, size_t bytes)
{
    struct mover *mover = argument;
    const struct keel_transfer *transfer = mover->transfer;
    int64_t place = transfer->file->view.displacement + offset;
    while (bytes > 0 && keel_call_ok(mover->call)) {
        if ((int64_t)mover->moved == mover->end) {
            size_t packed = keel_min(mover->capacity, transfer->data.bytes - mover->moved);
            keel_data_pack(&transfer->data, mover->moved, mover->buffer, packed);
            mover->start = mover->end;
            mover->end += (int64_t)packed;
        }
        size_t now = keel_file_write_run(mover->call, transfer->file, place,
                                         mover->buffer + ((int64_t)mover->moved - mover->start),
                                         keel_min(bytes, (size_t)mover->end - mover->moved));
        mover->moved += now;
        place += (int64_t)now;
        bytes -= now;
    }
    return keel_call_ok(mover->call);
}

/* `mover->capacity` is that of the buffer that `visit` needs, or 0. */
static size_t move(struct mover *mover, keel_run_fn *visit, void (*announce)(int, uint64_t, uint64_t))
{
    const struct keel_transfer *transfer = mover->transfer;
    struct keel_file *file = transfer->file;
    if (!keel_call_ok(mover->call) || transfer->reach.bytes == 0)
        return 0;
    if (mover->capacity > 0) {
        mover->buffer = keel_call_alloc(mover->call, 1, mover->capacity);
        if (!mover->buffer)
            return 0;
    }
    bool locking = file->atomic && !(file->amode & MPI_MODE_RDONLY);
    if (locking)
        keel_shared_lock(&file->shared);
    announce(file->fd, (uint64_t)transfer->reach.low, (uint64_t)(transfer->reach.high - transfer->reach.low));
    keel_layout_walk(file->view.layout, (size_t)transfer->position, transfer->data.bytes, visit, mover);
    if (locking)
        keel_shared_unlock(&file->shared);
    free(mover->buffer);
    return mover->moved;
}

size_t keel_transfer_read(struct keel_call *call, const struct keel_transfer *transfer)
{
    const struct keel_reach *reach = &transfer->reach;
    int64_t span = reach->high - reach->low;
    struct mover mover = {.call = call, .transfer = transfer};
    mover.sieving = reach->runs > 1 && reach->ascending && span / reach->runs <= SIEVED_BYTES_PER_RUN;
    if (!mover.sieving && !transfer->data.layout)
        return move(&mover, read_directly, keel_files_will_read);
    mover.capacity = keel_min((size_t)span, BUFFER_BYTES);
    return move(&mover, read_through_buffer, keel_files_will_read);
}

/* Gaps are never read and written back: others may be writing them. */
size_t keel_transfer_write(struct keel_call *call, const struct keel_transfer *transfer)
{
    struct mover mover = {.call = call, .transfer = transfer};
    if (!transfer->data.layout)
        return move(&mover, write_directly, keel_files_will_write);
    mover.capacity = keel_min(transfer->data.bytes, BUFFER_BYTES);
    return move(&mover, write_through_buffer, keel_files_will_write);
}
