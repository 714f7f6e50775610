/* Opening, closing and deleting files. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "mpi/bodies.h"
#include "mpi/error/handler.h"
#include "mpi/info/info.h"
#include "mpi/io/file.h"
#include "rank/files.h"

enum { DEFAULT_PERMISSIONS = 0666, DEFAULT_BUFFER_BYTES = 4 << 20 };

struct keel_call keel_call_on_file(const char *name, MPI_File handle, struct keel_file **file)
{
    struct keel_call call = keel_call_begin(name);
    *file = keel_call_ok(&call) ? keel_arg_object(&call, KEEL_KIND_FILE, KEEL_BITS(handle), "fh") : NULL;
    call.subject = *file ? &(*file)->subject : &keel_no_file;
    return call;
}

static int class_of(int error)
{
    switch (error) {
    case EACCES:
    case EPERM:
        return MPI_ERR_ACCESS;
    case ENOENT:
        return MPI_ERR_NO_SUCH_FILE;
    case EEXIST:
        return MPI_ERR_FILE_EXISTS;
    case EISDIR:
    case ELOOP:
    case ENAMETOOLONG:
    case ENOTDIR:
        return MPI_ERR_BAD_FILE;
    case EBUSY:
    case ETXTBSY:
        return MPI_ERR_FILE_IN_USE;
    case ENOSPC:
        return MPI_ERR_NO_SPACE;
    case EDQUOT:
        return MPI_ERR_QUOTA;
    case EROFS:
        return MPI_ERR_READ_ONLY;
    default:
        return MPI_ERR_IO;
    }
}

void keel_io_fail(struct keel_call *call, const char *deed, const char *path)
{
    keel_call_fail(call, class_of(errno), "cannot %s %s: %s", deed, path, strerror(errno));
}

/* Programs written for ROMIO may name the kind of file system before a colon. */
static const char *without_prefix(const char *filename)
{
    static const char *const prefixes[] = {"ufs:", "nfs:", "xfs:", "lustre:", "gpfs:", "panfs:"};
    for (size_t i = 0; i < KEEL_COUNT_OF(prefixes); i++)
        if (strncmp(filename, prefixes[i], strlen(prefixes[i])) == 0)
            return filename + strlen(prefixes[i]);
    return filename;
}

/* For free(); NULL after an error. */
static char *arg_path(struct keel_call *call, const char *filename)
{
    if (!keel_arg_pointer(call, filename, "filename"))
        return NULL;
    filename = without_prefix(filename);
    if (filename[0] == '\0') {
        keel_call_fail(call, MPI_ERR_BAD_FILE, "filename is empty");
        return NULL;
    }
    char *folder = filename[0] == '/' ? NULL : getcwd(NULL, 0);
    char *path = NULL;
    if (asprintf(&path, "%s%s%s", folder ? folder : "", folder ? "/" : "", filename) < 0) {
        keel_call_fail(call, MPI_ERR_NO_MEM, "no memory is left for the file's name");
        path = NULL;
    }
    free(folder);
    return path;
}

static void check_amode(struct keel_call *call, int amode)
{
    int access = amode & (MPI_MODE_RDONLY | MPI_MODE_WRONLY | MPI_MODE_RDWR);
    int options = MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_DELETE_ON_CLOSE | MPI_MODE_UNIQUE_OPEN |
                  MPI_MODE_SEQUENTIAL | MPI_MODE_APPEND;
    const char *fault = NULL;
    if (amode & ~(access | options))
        fault = "has bits that are no mode of a file";
    else if (__builtin_popcount((unsigned)access) != 1)
        fault = "needs exactly one of MPI_MODE_RDONLY, MPI_MODE_WRONLY and MPI_MODE_RDWR";
    else if (access == MPI_MODE_RDONLY && amode & (MPI_MODE_CREATE | MPI_MODE_EXCL))
        fault = "has MPI_MODE_RDONLY with MPI_MODE_CREATE or MPI_MODE_EXCL";
    else if (access == MPI_MODE_RDWR && amode & MPI_MODE_SEQUENTIAL)
        fault = "has MPI_MODE_RDWR with MPI_MODE_SEQUENTIAL";
    if (fault)
        keel_call_fail(call, MPI_ERR_AMODE, "amode (%d) %s", amode, fault);
}

static unsigned permissions(struct keel_call *call, MPI_Info info)
{
    const char *text = keel_info_find(keel_arg_info(call, info), "file_perm");
    char *end = NULL;
    unsigned long mode = text ? strtoul(text, &end, 8) : 0;
    return text && end != text && *end == '\0' && mode <= ALLPERMS ? (unsigned)mode : DEFAULT_PERMISSIONS;
}

static void open_here(struct keel_call *call, struct keel_file *file, bool creating, unsigned mode)
{
    int flags = file->amode & MPI_MODE_RDONLY ? O_RDONLY : O_RDWR;
    if (file->amode & MPI_MODE_WRONLY)
        flags = O_WRONLY;
    if (creating)
        flags |= O_CREAT | (file->amode & MPI_MODE_EXCL ? O_EXCL : 0);
    file->fd = keel_files_open(file->path, flags | O_CLOEXEC, mode);
    struct stat status;
    if (file->fd < 0 || fstat(file->fd, &status) != 0)
        keel_io_fail(call, "open", file->path);
    else if (S_ISDIR(status.st_mode))
        keel_call_fail(call, MPI_ERR_BAD_FILE, "cannot open %s: it is a directory", file->path);
}

/* The first process creates the file before the others look for it. */
static bool open_everywhere(struct keel_call *call, struct keel_file *file, unsigned mode)
{
    bool creating = file->amode & MPI_MODE_CREATE;
    if (creating) {
        if (file->comm->rank == 0)
            open_here(call, file, true, mode);
        if (!keel_io_agree(call, file->comm, 0, NULL))
            return false;
    }
    if (file->fd < 0)
        open_here(call, file, false, mode);
    if (keel_call_ok(call) && file->amode & MPI_MODE_APPEND)
        file->pointer = keel_file_size(call, file);
    return keel_io_agree(call, file->comm, 0, NULL);
}

static void destroy(struct keel_object *object)
{
    struct keel_file *file = (struct keel_file *)object;
    if (file->fd >= 0)
        keel_files_close(file->fd);
    if (file->comm)
        keel_object_free(&file->comm->subject.object);
    keel_view_fini(&file->view);
    keel_subject_use(&file->subject, NULL);
    free(file->shares);
    free(file->path);
    free(file);
}

/* NULL, or a file that is not open yet and is complete unless the call has failed. */
static struct keel_file *create(struct keel_call *call, const char *filename, int amode, MPI_Info info)
{
    struct keel_file *file = keel_object_create(call, KEEL_KIND_FILE, sizeof *file, destroy);
    if (!file)
        return NULL;
    struct keel_type *byte = keel_type_find(MPI_BYTE);
    keel_subject_use(&file->subject, keel_no_file.errhandler);
    file->fd = -1;
    file->amode = amode;
    file->path = arg_path(call, filename);
    file->view = keel_view_make(call, 0, byte, byte, &keel_datarep_native);
    file->shares = keel_call_alloc(call, (size_t)call->comm->size, sizeof *file->shares);
    file->gathers_writes = true;
    file->buffer_bytes = DEFAULT_BUFFER_BYTES;
    keel_file_take_hints(call, file, info);
    return file;
}

int keel_mpi_file_open(MPI_Comm comm, const char *filename, int amode, MPI_Info info, MPI_File *fh)
{
    struct keel_call call = keel_call_on_comm("MPI_File_open", comm);
    call.subject = &keel_no_file;
    if (fh)
        *fh = MPI_FILE_NULL;
    struct keel_comm *clone = keel_arg_intracomm(&call) ? keel_comm_clone(&call, call.comm) : NULL;
    if (!clone)
        return keel_call_end(&call);

    keel_arg_pointer(&call, fh, "fh");
    check_amode(&call, amode);
    unsigned mode = permissions(&call, info);
    struct keel_file *file = keel_call_ok(&call) ? create(&call, filename, amode, info) : NULL;
    bool agreed = keel_io_agree(&call, clone, amode, "amode");
    if (!file) {
        keel_object_free(&clone->subject.object);
        return keel_call_end(&call);
    }
    file->comm = clone;
    if (agreed && fh && open_everywhere(&call, file, mode)) {
        keel_shared_state_init(&file->shared, clone, file->pointer);
        *fh = KEEL_HANDLE(MPI_File, file->subject.object.handle);
    } else {
        keel_object_free(&file->subject.object);
    }
    return keel_call_end(&call);
}

/* When this returns on any process, all have closed the file, and it is gone if it was to be deleted. */
static void close_everywhere(struct keel_call *call, struct keel_file *file)
{
    if (keel_files_close(file->fd) != 0)
        keel_io_fail(call, "close", file->path);
    file->fd = -1;
    keel_io_agree(call, file->comm, 0, NULL);
    keel_shared_state_fini(&file->shared);
    if (!(file->amode & MPI_MODE_DELETE_ON_CLOSE))
        return;
    /* Several groups may each have opened the file, and another may have been quicker. */
    if (file->comm->rank == 0 && keel_files_remove(file->path) != 0 && errno != ENOENT)
        keel_io_fail(call, "delete", file->path);
    keel_io_agree(call, file->comm, 0, NULL);
}

int keel_mpi_file_close(MPI_File *fh)
{
    struct keel_file *file;
    struct keel_call call = keel_call_on_file("MPI_File_close", fh ? *fh : MPI_FILE_NULL, &file);
    if (!fh || !file)
        return keel_call_end(&call);
    close_everywhere(&call, file);

    /* The file's error handler is given its handle, so that stays good until the handler has run. */
    int result = keel_call_end(&call);
    keel_rank_enter();
    keel_object_free(&file->subject.object);
    keel_rank_leave();
    *fh = MPI_FILE_NULL;
    return result;
}

int keel_mpi_file_delete(const char *filename, MPI_Info info)
{
    struct keel_call call = keel_call_begin("MPI_File_delete");
    call.subject = &keel_no_file;
    keel_arg_info(&call, info);
    char *path = arg_path(&call, filename);
    if (path && keel_files_remove(path) != 0)
        keel_io_fail(&call, "delete", path);
    free(path);
    return keel_call_end(&call);
}
