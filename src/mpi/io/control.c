/* The calls on an open file that move no data. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "mpi/bodies.h"
#include "mpi/env/model.h"
#include "mpi/error/handler.h"
#include "mpi/info/info.h"
#include "mpi/io/file.h"
#include "rank/files.h"

bool keel_file_check_seekable(struct keel_call *call, const struct keel_file *file)
{
    if (file && file->amode & MPI_MODE_SEQUENTIAL)
        keel_call_fail(call, MPI_ERR_UNSUPPORTED_OPERATION, "fh was opened with MPI_MODE_SEQUENTIAL");
    return keel_call_ok(call);
}

bool keel_file_check_writable(struct keel_call *call, const struct keel_file *file)
{
    if (file && file->amode & MPI_MODE_RDONLY)
        keel_call_fail(call, MPI_ERR_READ_ONLY, "fh was opened with MPI_MODE_RDONLY");
    return keel_call_ok(call);
}

MPI_Offset keel_file_size(struct keel_call *call, const struct keel_file *file)
{
    struct stat status;
    keel_files_will_measure(file->fd);
    if (fstat(file->fd, &status) == 0)
        return status.st_size;
    keel_io_fail(call, "find the size of", file->path);
    return 0;
}

int keel_mpi_file_get_size(MPI_File fh, MPI_Offset *size)
{
    struct keel_file *file;
    struct keel_call call = keel_call_on_file("MPI_File_get_size", fh, &file);
    if (keel_arg_pointer(&call, size, "size"))
        *size = keel_file_size(&call, file);
    return keel_call_end(&call);
}

static void resize(struct keel_call *call, const struct keel_file *file, MPI_Offset size)
{
    if (keel_files_resize(file->fd, (uint64_t)size) != 0)
        keel_io_fail(call, "resize", file->path);
}

static void preallocate(struct keel_call *call, const struct keel_file *file, MPI_Offset size)
{
    if (size > keel_file_size(call, file) && keel_call_ok(call))
        resize(call, file, size);
    /* This changes no byte, so there is nothing to announce. Not every file system can do it. */
    if (keel_call_ok(call) && size > 0 && fallocate(file->fd, FALLOC_FL_KEEP_SIZE, 0, size) != 0 &&
        errno != EOPNOTSUPP)
        keel_io_fail(call, "reserve space for", file->path);
}

static int change_size(const char *name, MPI_File fh, MPI_Offset size,
                       void (*change)(struct keel_call *, const struct keel_file *, MPI_Offset))
{
    struct keel_file *file;
    struct keel_call call = keel_call_on_file(name, fh, &file);
    if (size < 0)
        keel_call_fail(&call, MPI_ERR_ARG, "size is negative (%lld)", (long long)size);
    keel_file_check_writable(&call, file);
    keel_file_check_seekable(&call, file);
    if (file && keel_io_agree(&call, file->comm, size, "size")) {
        if (file->comm->rank == 0) {
            change(&call, file, size);
            file->unsynced = true;
        }
        keel_io_agree(&call, file->comm, 0, NULL);
    }
    return keel_call_end(&call);
}

int keel_mpi_file_set_size(MPI_File fh, MPI_Offset size)
{
    return change_size("MPI_File_set_size", fh, size, resize);
}

int keel_mpi_file_preallocate(MPI_File fh, MPI_Offset size)
{
    return change_size("MPI_File_preallocate", fh, size, preallocate);
}

int keel_mpi_file_sync(MPI_File fh)
{
    struct keel_file *file;
    struct keel_call call = keel_call_on_file("MPI_File_sync", fh, &file);
    if (file && file->unsynced) {
        /* A device such as /dev/null has nothing to sync. */
        file->unsynced = fdatasync(file->fd) != 0 && errno != EINVAL;
        if (file->unsynced)
            keel_io_fail(&call, "sync", file->path);
    }
    return keel_call_end(&call);
}

int keel_mpi_file_get_amode(MPI_File fh, int *amode)
{
    struct keel_file *file;
    struct keel_call call = keel_call_on_file("MPI_File_get_amode", fh, &file);
    if (keel_arg_pointer(&call, amode, "amode"))
        *amode = file->amode;
    return keel_call_end(&call);
}

int keel_mpi_file_get_group(MPI_File fh, MPI_Group *group)
{
    struct keel_file *file;
    struct keel_call call = keel_call_on_file("MPI_File_get_group", fh, &file);
    if (keel_arg_pointer(&call, group, "group"))
        keel_group_give(&call, file->comm->local, group);
    return keel_call_end(&call);
}

int keel_mpi_file_set_atomicity(MPI_File fh, int flag)
{
    struct keel_file *file;
    struct keel_call call = keel_call_on_file("MPI_File_set_atomicity", fh, &file);
    if (file && keel_io_agree(&call, file->comm, flag != 0, "flag"))
        file->atomic = flag != 0;
    return keel_call_end(&call);
}

int keel_mpi_file_get_atomicity(MPI_File fh, int *flag)
{
    struct keel_file *file;
    struct keel_call call = keel_call_on_file("MPI_File_get_atomicity", fh, &file);
    if (keel_arg_pointer(&call, flag, "flag"))
        *flag = file->atomic;
    return keel_call_end(&call);
}

void keel_file_take_hints(struct keel_call *call, struct keel_file *file, MPI_Info info)
{
    const struct keel_info *hints = keel_arg_info(call, info);
    const char *buffering = keel_info_find(hints, "collective_buffering");
    if (buffering && (strcmp(buffering, "true") == 0 || strcmp(buffering, "false") == 0))
        file->gathers_writes = strcmp(buffering, "true") == 0;

    const char *size = keel_info_find(hints, "cb_buffer_size");
    char *end = NULL;
    long long bytes = size ? strtoll(size, &end, 10) : 0;
    if (bytes > 0 && *end == '\0')
        file->buffer_bytes = keel_min((size_t)bytes, KEEL_GIB);
}

int keel_mpi_file_set_info(MPI_File fh, MPI_Info info)
{
    struct keel_file *file;
    struct keel_call call = keel_call_on_file("MPI_File_set_info", fh, &file);
    if (file)
        keel_file_take_hints(&call, file, info);
    return keel_call_end(&call);
}

int keel_mpi_file_get_info(MPI_File fh, MPI_Info *info_used)
{
    struct keel_file *file;
    struct keel_call call = keel_call_on_file("MPI_File_get_info", fh, &file);
    if (!keel_arg_pointer(&call, info_used, "info_used"))
        return keel_call_end(&call);
    struct keel_info *info = keel_info_copy(&call, NULL);
    keel_info_put(&call, info, "collective_buffering", file->gathers_writes ? "true" : "false");
    keel_info_put_number(&call, info, "cb_buffer_size", (long long)file->buffer_bytes);
    keel_info_put(&call, info, "mpi_memory_alloc_kinds", KEEL_MEMORY_KINDS);
    keel_info_give(&call, info, info_used);
    return keel_call_end(&call);
}

/* MPI_FILE_NULL is allowed: its handler is the one that new files get. */
static struct keel_call call_on_handler_of(const char *name, MPI_File fh)
{
    struct keel_file *file;
    if (fh != MPI_FILE_NULL)
        return keel_call_on_file(name, fh, &file);
    struct keel_call call = keel_call_begin(name);
    call.subject = &keel_no_file;
    return call;
}

int keel_mpi_file_set_errhandler(MPI_File file, MPI_Errhandler errhandler)
{
    struct keel_call call = call_on_handler_of("MPI_File_set_errhandler", file);
    keel_errhandler_set(&call, errhandler);
    return keel_call_end(&call);
}

int keel_mpi_file_get_errhandler(MPI_File file, MPI_Errhandler *errhandler)
{
    struct keel_call call = call_on_handler_of("MPI_File_get_errhandler", file);
    keel_errhandler_get(&call, errhandler);
    return keel_call_end(&call);
}

int keel_mpi_file_call_errhandler(MPI_File fh, int errorcode)
{
    struct keel_call call = call_on_handler_of("MPI_File_call_errhandler", fh);
    return keel_errhandler_call_and_end(&call, errorcode);
}
