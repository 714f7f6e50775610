/* MPI's reads and writes, each named by its flags. A non-blocking collective access must not wait for
 * the other processes, so it is an independent one. */
#include "mpi/bodies.h"
#include "mpi/io/access.h"

int keel_mpi_file_read(MPI_File fh, void *buf, MPI_Count count, MPI_Datatype datatype, MPI_Status *status)
{
    struct keel_access access = {"MPI_File_read", KEEL_READ, fh, 0, buf, count, datatype};
    return keel_access_now(access, status);
}

int keel_mpi_file_iread(MPI_File fh, void *buf, MPI_Count count, MPI_Datatype datatype, MPI_Request *request)
{
    struct keel_access access = {"MPI_File_iread", KEEL_READ, fh, 0, buf, count, datatype};
    return keel_access_start(access, request);
}

int keel_mpi_file_read_all(MPI_File fh, void *buf, MPI_Count count, MPI_Datatype datatype, MPI_Status *status)
{
    struct keel_access access = {"MPI_File_read_all", KEEL_READ | KEEL_ALL, fh, 0, buf, count, datatype};
    return keel_access_now(access, status);
}

int keel_mpi_file_iread_all(MPI_File fh, void *buf, MPI_Count count, MPI_Datatype datatype,
                            MPI_Request *request)
{
    struct keel_access access = {"MPI_File_iread_all", KEEL_READ, fh, 0, buf, count, datatype};
    return keel_access_start(access, request);
}

int keel_mpi_file_read_all_begin(MPI_File fh, void *buf, MPI_Count count, MPI_Datatype datatype)
{
    struct keel_access access = {
        "MPI_File_read_all_begin", KEEL_READ | KEEL_ALL, fh, 0, buf, count, datatype};
    return keel_access_begin(access);
}

int keel_mpi_file_read_all_end(MPI_File fh, void *buf, MPI_Status *status)
{
    (void)buf;
    return keel_access_end("MPI_File_read_all_end", KEEL_READ | KEEL_ALL, fh, status);
}

int keel_mpi_file_read_at(MPI_File fh, MPI_Offset offset, void *buf, MPI_Count count, MPI_Datatype datatype,
                          MPI_Status *status)
{
    struct keel_access access = {"MPI_File_read_at", KEEL_READ | KEEL_AT, fh, offset, buf, count, datatype};
    return keel_access_now(access, status);
}

int keel_mpi_file_iread_at(MPI_File fh, MPI_Offset offset, void *buf, MPI_Count count, MPI_Datatype datatype,
                           MPI_Request *request)
{
    struct keel_access access = {"MPI_File_iread_at", KEEL_READ | KEEL_AT, fh, offset, buf, count, datatype};
    return keel_access_start(access, request);
}

int keel_mpi_file_read_at_all(MPI_File fh, MPI_Offset offset, void *buf, MPI_Count count,
                              MPI_Datatype datatype, MPI_Status *status)
{
    struct keel_access access = {
        "MPI_File_read_at_all", KEEL_READ | KEEL_AT | KEEL_ALL, fh, offset, buf, count, datatype};
    return keel_access_now(access, status);
}

int keel_mpi_file_iread_at_all(MPI_File fh, MPI_Offset offset, void *buf, MPI_Count count,
                               MPI_Datatype datatype, MPI_Request *request)
{
    struct keel_access access = {
        "MPI_File_iread_at_all", KEEL_READ | KEEL_AT, fh, offset, buf, count, datatype};
    return keel_access_start(access, request);
}

int keel_mpi_file_read_at_all_begin(MPI_File fh, MPI_Offset offset, void *buf, MPI_Count count,
                                    MPI_Datatype datatype)
{
    struct keel_access access = {
        "MPI_File_read_at_all_begin", KEEL_READ | KEEL_AT | KEEL_ALL, fh, offset, buf, count, datatype};
    return keel_access_begin(access);
}

int keel_mpi_file_read_at_all_end(MPI_File fh, void *buf, MPI_Status *status)
{
    (void)buf;
    return keel_access_end("MPI_File_read_at_all_end", KEEL_READ | KEEL_AT | KEEL_ALL, fh, status);
}

int keel_mpi_file_read_shared(MPI_File fh, void *buf, MPI_Count count, MPI_Datatype datatype,
                              MPI_Status *status)
{
    struct keel_access access = {
        "MPI_File_read_shared", KEEL_READ | KEEL_SHARED, fh, 0, buf, count, datatype};
    return keel_access_now(access, status);
}

int keel_mpi_file_iread_shared(MPI_File fh, void *buf, MPI_Count count, MPI_Datatype datatype,
                               MPI_Request *request)
{
    struct keel_access access = {
        "MPI_File_iread_shared", KEEL_READ | KEEL_SHARED, fh, 0, buf, count, datatype};
    return keel_access_start(access, request);
}

int keel_mpi_file_read_ordered(MPI_File fh, void *buf, MPI_Count count, MPI_Datatype datatype,
                               MPI_Status *status)
{
    struct keel_access access = {
        "MPI_File_read_ordered", KEEL_READ | KEEL_ORDERED, fh, 0, buf, count, datatype};
    return keel_access_now(access, status);
}

int keel_mpi_file_read_ordered_begin(MPI_File fh, void *buf, MPI_Count count, MPI_Datatype datatype)
{
    struct keel_access access = {
        "MPI_File_read_ordered_begin", KEEL_READ | KEEL_ORDERED, fh, 0, buf, count, datatype};
    return keel_access_begin(access);
}

int keel_mpi_file_read_ordered_end(MPI_File fh, void *buf, MPI_Status *status)
{
    (void)buf;
    return keel_access_end("MPI_File_read_ordered_end", KEEL_READ | KEEL_ORDERED, fh, status);
}

int keel_mpi_file_write(MPI_File fh, const void *buf, MPI_Count count, MPI_Datatype datatype,
                        MPI_Status *status)
{
    struct keel_access access = {"MPI_File_write", KEEL_WRITE, fh, 0, buf, count, datatype};
    return keel_access_now(access, status);
}

int keel_mpi_file_iwrite(MPI_File fh, const void *buf, MPI_Count count, MPI_Datatype datatype,
                         MPI_Request *request)
{
    struct keel_access access = {"MPI_File_iwrite", KEEL_WRITE, fh, 0, buf, count, datatype};
    return keel_access_start(access, request);
}

int keel_mpi_file_write_all(MPI_File fh, const void *buf, MPI_Count count, MPI_Datatype datatype,
                            MPI_Status *status)
{
    struct keel_access access = {"MPI_File_write_all", KEEL_WRITE | KEEL_ALL, fh, 0, buf, count, datatype};
    return keel_access_now(access, status);
}

int keel_mpi_file_iwrite_all(MPI_File fh, const void *buf, MPI_Count count, MPI_Datatype datatype,
                             MPI_Request *request)
{
    struct keel_access access = {"MPI_File_iwrite_all", KEEL_WRITE, fh, 0, buf, count, datatype};
    return keel_access_start(access, request);
}

int keel_mpi_file_write_all_begin(MPI_File fh, const void *buf, MPI_Count count, MPI_Datatype datatype)
{
    struct keel_access access = {
        "MPI_File_write_all_begin", KEEL_WRITE | KEEL_ALL, fh, 0, buf, count, datatype};
    return keel_access_begin(access);
}

int keel_mpi_file_write_all_end(MPI_File fh, const void *buf, MPI_Status *status)
{
    (void)buf;
    return keel_access_end("MPI_File_write_all_end", KEEL_WRITE | KEEL_ALL, fh, status);
}

int keel_mpi_file_write_at(MPI_File fh, MPI_Offset offset, const void *buf, MPI_Count count,
                           MPI_Datatype datatype, MPI_Status *status)
{
    struct keel_access access = {"MPI_File_write_at", KEEL_WRITE | KEEL_AT, fh, offset, buf, count, datatype};
    return keel_access_now(access, status);
}

int keel_mpi_file_iwrite_at(MPI_File fh, MPI_Offset offset, const void *buf, MPI_Count count,
                            MPI_Datatype datatype, MPI_Request *request)
{
    struct keel_access access = {
        "MPI_File_iwrite_at", KEEL_WRITE | KEEL_AT, fh, offset, buf, count, datatype};
    return keel_access_start(access, request);
}

int keel_mpi_file_write_at_all(MPI_File fh, MPI_Offset offset, const void *buf, MPI_Count count,
                               MPI_Datatype datatype, MPI_Status *status)
{
    struct keel_access access = {
        "MPI_File_write_at_all", KEEL_WRITE | KEEL_AT | KEEL_ALL, fh, offset, buf, count, datatype};
    return keel_access_now(access, status);
}

int keel_mpi_file_iwrite_at_all(MPI_File fh, MPI_Offset offset, const void *buf, MPI_Count count,
                                MPI_Datatype datatype, MPI_Request *request)
{
    struct keel_access access = {
        "MPI_File_iwrite_at_all", KEEL_WRITE | KEEL_AT, fh, offset, buf, count, datatype};
    return keel_access_start(access, request);
}

int keel_mpi_file_write_at_all_begin(MPI_File fh, MPI_Offset offset, const void *buf, MPI_Count count,
                                     MPI_Datatype datatype)
{
    struct keel_access access = {
        "MPI_File_write_at_all_begin", KEEL_WRITE | KEEL_AT | KEEL_ALL, fh, offset, buf, count, datatype};
    return keel_access_begin(access);
}

int keel_mpi_file_write_at_all_end(MPI_File fh, const void *buf, MPI_Status *status)
{
    (void)buf;
    return keel_access_end("MPI_File_write_at_all_end", KEEL_WRITE | KEEL_AT | KEEL_ALL, fh, status);
}

int keel_mpi_file_write_shared(MPI_File fh, const void *buf, MPI_Count count, MPI_Datatype datatype,
                               MPI_Status *status)
{
    struct keel_access access = {
        "MPI_File_write_shared", KEEL_WRITE | KEEL_SHARED, fh, 0, buf, count, datatype};
    return keel_access_now(access, status);
}

int keel_mpi_file_iwrite_shared(MPI_File fh, const void *buf, MPI_Count count, MPI_Datatype datatype,
                                MPI_Request *request)
{
    struct keel_access access = {
        "MPI_File_iwrite_shared", KEEL_WRITE | KEEL_SHARED, fh, 0, buf, count, datatype};
    return keel_access_start(access, request);
}

int keel_mpi_file_write_ordered(MPI_File fh, const void *buf, MPI_Count count, MPI_Datatype datatype,
                                MPI_Status *status)
{
    struct keel_access access = {
        "MPI_File_write_ordered", KEEL_WRITE | KEEL_ORDERED, fh, 0, buf, count, datatype};
    return keel_access_now(access, status);
}

int keel_mpi_file_write_ordered_begin(MPI_File fh, const void *buf, MPI_Count count, MPI_Datatype datatype)
{
    struct keel_access access = {
        "MPI_File_write_ordered_begin", KEEL_WRITE | KEEL_ORDERED, fh, 0, buf, count, datatype};
    return keel_access_begin(access);
}

int keel_mpi_file_write_ordered_end(MPI_File fh, const void *buf, MPI_Status *status)
{
    (void)buf;
    return keel_access_end("MPI_File_write_ordered_end", KEEL_WRITE | KEEL_ORDERED, fh, status);
}
