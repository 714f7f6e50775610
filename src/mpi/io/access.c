#include "mpi/io/access.h"

#include "mpi/core/status.h"
#include "mpi/io/transfer.h"
#include "mpi/request/task.h"

/* The offset of this process's part of an ordered access. The table cannot be complete while any earlier
 * question about the shared pointer is open. */
static MPI_Offset take_turn(struct keel_call *call, struct keel_file *file, MPI_Offset etypes)
{
    struct keel_share mine = {.reach.bytes = etypes};
    keel_io_run(call, file->comm, keel_allgather(&mine, file->shares, sizeof mine));
    uint64_t before = 0;
    uint64_t total = 0;
    for (int i = 0; i < file->comm->size; i++) {
        before = i == file->comm->rank ? total : before;
        total = keel_min(total + (uint64_t)file->shares[i].reach.bytes, INT64_MAX);
    }
    MPI_Offset start = file->shared.pointer;
    if (file->comm->rank == 0)
        file->shared.pointer = (MPI_Offset)keel_min((uint64_t)start + total, INT64_MAX);
    return (MPI_Offset)keel_min((uint64_t)keel_io_share(call, file->comm, start) + before, INT64_MAX);
}

static MPI_Offset starting_offset(struct keel_call *call, struct keel_file *file,
                                  const struct keel_access *access, MPI_Offset etypes)
{
    if ((access->flags & KEEL_ORDERED) == KEEL_ORDERED)
        return take_turn(call, file, etypes);
    if (access->flags & KEEL_SHARED)
        return etypes > 0 ? keel_shared_advance(&file->shared, etypes) : 0;
    return access->flags & KEEL_AT ? access->offset : file->pointer;
}

/* 0 after an error. */
static MPI_Offset count_etypes(struct keel_call *call, const struct keel_view *view, size_t bytes)
{
    if ((MPI_Offset)bytes % view->etype_bytes != 0)
        keel_call_fail(call, MPI_ERR_TYPE,
                       "count and datatype make %zu bytes, not whole etypes of %lld bytes", bytes,
                       (long long)view->etype_bytes);
    return keel_call_ok(call) ? (MPI_Offset)bytes / view->etype_bytes : 0;
}

static void check_mode(struct keel_call *call, const struct keel_file *file, unsigned flags)
{
    if (flags & KEEL_WRITE)
        keel_file_check_writable(call, file);
    else if (file->amode & MPI_MODE_WRONLY)
        keel_call_fail(call, MPI_ERR_ACCESS, "fh was opened with MPI_MODE_WRONLY");
    if (!(flags & KEEL_SHARED))
        keel_file_check_seekable(call, file);
}

static size_t move(struct keel_call *call, struct keel_file *file, const struct keel_access *access,
                   struct keel_data stored)
{
    MPI_Offset etypes = count_etypes(call, &file->view, stored.bytes);
    struct keel_transfer transfer = {.file = file, .data = stored};
    transfer.position = keel_view_position(call, &file->view, starting_offset(call, file, access, etypes));
    transfer.reach = keel_view_reach(call, &file->view, transfer.position, stored.bytes);
    /* The pointer moves by what was asked for, even at the end of the file. */
    if (keel_call_ok(call) && !(access->flags & (KEEL_AT | KEEL_SHARED)))
        file->pointer += transfer.reach.bytes / file->view.etype_bytes;

    if (access->flags & KEEL_READ)
        return keel_transfer_read(call, &transfer);
    return access->flags & KEEL_ALL ? keel_transfer_write_all(call, &transfer)
                                    : keel_transfer_write(call, &transfer);
}

/* Returns the packed size in memory of what was moved. A collective access goes on after an error. */
static size_t perform(struct keel_call *call, struct keel_file *file, const struct keel_access *access)
{
    if (!file)
        return 0;
    bool writing = access->flags & KEEL_WRITE;
    struct keel_staging staging = {
        .buffer = (void *)access->buffer,
        .count = access->count,
        .type = keel_type_retain(keel_type_find(access->datatype)),
        .data = keel_arg_data(call, access->buffer, access->count, access->datatype),
        .datarep = file->view.datarep,
    };
    check_mode(call, file, access->flags);
    keel_staging_open(call, &staging, writing);
    size_t bytes = keel_staging_close(call, &staging, writing, move(call, file, access, staging.stored));
    keel_type_release(staging.type);
    return bytes;
}

static void fill(MPI_Status *status, size_t bytes)
{
    if (status)
        keel_status_fill(status, MPI_ANY_SOURCE, MPI_ANY_TAG, bytes);
}

int keel_access_now(struct keel_access access, MPI_Status *status)
{
    struct keel_file *file;
    struct keel_call call = keel_call_on_file(access.name, access.fh, &file);
    keel_arg_status_out(&call, status);
    fill(status, perform(&call, file, &access));
    return keel_call_end(&call);
}

static void report(struct keel_call *call, struct keel_task *task, MPI_Status *status)
{
    (void)call;
    fill(status, task->data.bytes);
}

static void cancel_too_late(struct keel_call *call, struct keel_task *task)
{
    (void)call;
    (void)task;
}

int keel_access_start(struct keel_access access, MPI_Request *request)
{
    static const struct keel_task_ops ops = {.report = report, .cancel = cancel_too_late};
    struct keel_file *file;
    struct keel_call call = keel_call_on_file(access.name, access.fh, &file);
    struct keel_task *task =
        keel_arg_pointer(&call, request, "request") ? keel_task_create(&call, &ops) : NULL;
    if (!task)
        return keel_call_end(&call);
    task->data = keel_data_bytes(NULL, perform(&call, file, &access));
    if (keel_call_ok(&call)) {
        *request = keel_task_handle(task);
        keel_task_complete(task);
    } else {
        *request = MPI_REQUEST_NULL;
        keel_task_discard(task);
    }
    return keel_call_end(&call);
}

int keel_access_begin(struct keel_access access)
{
    struct keel_file *file;
    struct keel_call call = keel_call_on_file(access.name, access.fh, &file);
    if (file && file->split_access)
        keel_call_fail(&call, MPI_ERR_IO, "fh has a split collective access that has not been ended");
    size_t bytes = perform(&call, file, &access);
    if (file && keel_call_ok(&call)) {
        file->split_access = access.flags;
        file->split_bytes = bytes;
    }
    return keel_call_end(&call);
}

int keel_access_end(const char *name, unsigned flags, MPI_File fh, MPI_Status *status)
{
    struct keel_file *file;
    struct keel_call call = keel_call_on_file(name, fh, &file);
    if (file && file->split_access != flags)
        keel_call_fail(&call, MPI_ERR_IO, "no split collective access of this kind has begun on fh");
    if (file && keel_arg_status_out(&call, status)) {
        file->split_access = 0;
        fill(status, file->split_bytes);
    }
    return keel_call_end(&call);
}
