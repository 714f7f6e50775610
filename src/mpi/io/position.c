/* Views and file pointers. */
#include "mpi/bodies.h"
#include "mpi/io/file.h"

static void check_displacement(struct keel_call *call, const struct keel_file *file, MPI_Offset disp)
{
    bool sequential = file->amode & MPI_MODE_SEQUENTIAL;
    if (sequential && disp != MPI_DISPLACEMENT_CURRENT)
        keel_call_fail(call, MPI_ERR_ARG, "disp must be MPI_DISPLACEMENT_CURRENT in a sequential file");
    else if (!sequential && disp < 0)
        keel_call_fail(call, MPI_ERR_ARG, "disp is negative (%lld), and the file is not sequential",
                       (long long)disp);
}

/* All processes have agreed, so none has a question about the shared pointer under way; and none asks
 * again before the first has told it the old value. */
static void adopt_view(struct keel_call *call, struct keel_file *file, struct keel_view *view)
{
    MPI_Offset shared = file->shared.pointer;
    file->shared.pointer = 0;
    file->pointer = 0;
    shared = keel_io_share(call, file->comm, shared);
    if (view->displacement == MPI_DISPLACEMENT_CURRENT)
        view->displacement =
            keel_view_place(call, &file->view, keel_view_position(call, &file->view, shared));

    struct keel_view old = file->view;
    file->view = *view;
    *view = old;
}

int keel_mpi_file_set_view(MPI_File fh, MPI_Offset disp, MPI_Datatype etype, MPI_Datatype filetype,
                           const char *datarep, MPI_Info info)
{
    struct keel_file *file;
    struct keel_call call = keel_call_on_file("MPI_File_set_view", fh, &file);
    if (!file)
        return keel_call_end(&call);
    check_displacement(&call, file, disp);
    bool writable = !(file->amode & MPI_MODE_RDONLY);
    struct keel_type *unit = keel_arg_view_type(&call, etype, writable, "etype");
    struct keel_type *tile = keel_arg_view_type(&call, filetype, writable, "filetype");
    const struct keel_datarep *representation = keel_arg_datarep(&call, datarep);
    keel_file_take_hints(&call, file, info);
    struct keel_view view = keel_view_make(&call, disp, unit, tile, representation);
    if (keel_io_agree(&call, file->comm, 0, NULL))
        adopt_view(&call, file, &view);
    keel_view_fini(&view);
    return keel_call_end(&call);
}

int keel_mpi_file_get_view(MPI_File fh, MPI_Offset *disp, MPI_Datatype *etype, MPI_Datatype *filetype,
                           char *datarep)
{
    struct keel_file *file;
    struct keel_call call = keel_call_on_file("MPI_File_get_view", fh, &file);
    keel_arg_pointer(&call, disp, "disp");
    keel_arg_pointer(&call, etype, "etype");
    keel_arg_pointer(&call, filetype, "filetype");
    if (keel_arg_pointer(&call, datarep, "datarep")) {
        *disp = file->view.displacement;
        *etype = keel_type_give(file->view.etype);
        *filetype = keel_type_give(file->view.filetype);
        keel_copy_string(datarep, MPI_MAX_DATAREP_STRING, file->view.datarep->name);
    }
    return keel_call_end(&call);
}

int keel_mpi_file_get_type_extent(MPI_File fh, MPI_Datatype datatype, MPI_Count *extent)
{
    struct keel_file *file;
    struct keel_call call = keel_call_on_file("MPI_File_get_type_extent", fh, &file);
    const struct keel_type *type = keel_arg_type(&call, datatype, "datatype");
    if (keel_arg_pointer(&call, extent, "extent")) {
        const struct keel_layout *layout = keel_datarep_layout(&call, file->view.datarep, type);
        if (layout)
            *extent = layout->extent;
        keel_layout_release(layout);
    }
    return keel_call_end(&call);
}

int keel_mpi_file_get_byte_offset(MPI_File fh, MPI_Offset offset, MPI_Offset *disp)
{
    struct keel_file *file;
    struct keel_call call = keel_call_on_file("MPI_File_get_byte_offset", fh, &file);
    if (keel_arg_pointer(&call, disp, "disp"))
        *disp = keel_view_place(&call, &file->view, keel_view_position(&call, &file->view, offset));
    return keel_call_end(&call);
}

static void check_whence(struct keel_call *call, int whence)
{
    if (whence != MPI_SEEK_SET && whence != MPI_SEEK_CUR && whence != MPI_SEEK_END)
        keel_call_fail(call, MPI_ERR_ARG, "whence is %d, not MPI_SEEK_SET, MPI_SEEK_CUR or MPI_SEEK_END",
                       whence);
}

static void seek(struct keel_call *call, const struct keel_file *file, MPI_Offset *pointer, MPI_Offset offset,
                 int whence)
{
    MPI_Offset from = whence == MPI_SEEK_CUR ? *pointer : 0;
    if (whence == MPI_SEEK_END)
        from = keel_view_end(&file->view, keel_file_size(call, file));
    MPI_Offset to;
    if (__builtin_add_overflow(from, offset, &to) || to < 0)
        keel_call_fail(call, MPI_ERR_ARG, "offset %lld from %lld is outside the view", (long long)offset,
                       (long long)from);
    if (keel_call_ok(call))
        *pointer = to;
}

int keel_mpi_file_seek(MPI_File fh, MPI_Offset offset, int whence)
{
    struct keel_file *file;
    struct keel_call call = keel_call_on_file("MPI_File_seek", fh, &file);
    check_whence(&call, whence);
    if (keel_file_check_seekable(&call, file))
        seek(&call, file, &file->pointer, offset, whence);
    return keel_call_end(&call);
}

int keel_mpi_file_seek_shared(MPI_File fh, MPI_Offset offset, int whence)
{
    struct keel_file *file;
    struct keel_call call = keel_call_on_file("MPI_File_seek_shared", fh, &file);
    check_whence(&call, whence);
    keel_file_check_seekable(&call, file);
    if (file && keel_io_agree(&call, file->comm, offset, "offset")) {
        if (file->comm->rank == 0)
            seek(&call, file, &file->shared.pointer, offset, whence);
        keel_io_agree(&call, file->comm, 0, NULL);
    }
    return keel_call_end(&call);
}

int keel_mpi_file_get_position(MPI_File fh, MPI_Offset *offset)
{
    struct keel_file *file;
    struct keel_call call = keel_call_on_file("MPI_File_get_position", fh, &file);
    keel_file_check_seekable(&call, file);
    if (keel_arg_pointer(&call, offset, "offset"))
        *offset = file->pointer;
    return keel_call_end(&call);
}

int keel_mpi_file_get_position_shared(MPI_File fh, MPI_Offset *offset)
{
    struct keel_file *file;
    struct keel_call call = keel_call_on_file("MPI_File_get_position_shared", fh, &file);
    if (keel_arg_pointer(&call, offset, "offset"))
        *offset = keel_shared_advance(&file->shared, 0);
    return keel_call_end(&call);
}
