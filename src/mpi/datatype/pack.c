/* MPI_Pack and its relatives. Packed data is exactly what a message would carry. */
#include "mpi/bodies.h"
#include "mpi/comm/comm.h"
#include "mpi/datatype/external.h"

/* The program's packed buffer, and the names of its arguments. */
struct packed {
    const void *buffer;
    MPI_Count size;
    MPI_Count *position;
    const char *buffer_name, *size_name;
};

/* Moves the position over `bytes`, and gives their address; NULL after an error, or if there are none. */
static void *advance(struct keel_call *call, struct packed packed, size_t bytes)
{
    keel_arg_count(call, packed.size, packed.size_name);
    if (!keel_arg_pointer(call, packed.position, "position"))
        return NULL;
    MPI_Count position = *packed.position;
    if (position < 0)
        keel_call_fail(call, MPI_ERR_ARG, "position is negative (%lld)", (long long)position);
    else if (bytes == 0)
        return NULL;
    else if (!packed.buffer)
        keel_call_fail(call, MPI_ERR_BUFFER, "%s is a null pointer", packed.buffer_name);
    else if ((MPI_Count)bytes > packed.size - position)
        keel_call_fail(call, MPI_ERR_TRUNCATE, "%zu bytes at position %lld go beyond %s (%lld)", bytes,
                       (long long)position, packed.size_name, (long long)packed.size);
    if (!keel_call_ok(call))
        return NULL;
    *packed.position += (MPI_Count)bytes;
    return (char *)packed.buffer + position;
}

static struct keel_data arg_input(struct keel_call *call, const void *inbuf, MPI_Count count,
                                  MPI_Datatype type)
{
    return keel_arg_named_data(call, inbuf, count, type, KEEL_BUFFER_NAMES("inbuf", "incount", "datatype"));
}

static struct keel_data arg_output(struct keel_call *call, void *outbuf, MPI_Count count, MPI_Datatype type)
{
    return keel_arg_named_data(call, outbuf, count, type,
                               KEEL_BUFFER_NAMES("outbuf", "outcount", "datatype"));
}

int keel_mpi_pack(const void *inbuf, MPI_Count incount, MPI_Datatype datatype, void *outbuf,
                  MPI_Count outsize, MPI_Count *position, MPI_Comm comm)
{
    struct keel_call call = keel_query_on_comm("MPI_Pack", comm);
    struct keel_data data = arg_input(&call, inbuf, incount, datatype);
    void *out = advance(&call, (struct packed){outbuf, outsize, position, "outbuf", "outsize"}, data.bytes);
    if (out)
        keel_data_pack(&data, 0, out, data.bytes);
    return keel_call_end(&call);
}

int keel_mpi_unpack(const void *inbuf, MPI_Count insize, MPI_Count *position, void *outbuf,
                    MPI_Count outcount, MPI_Datatype datatype, MPI_Comm comm)
{
    struct keel_call call = keel_query_on_comm("MPI_Unpack", comm);
    struct keel_data data = arg_output(&call, outbuf, outcount, datatype);
    const void *in = advance(&call, (struct packed){inbuf, insize, position, "inbuf", "insize"}, data.bytes);
    if (in)
        keel_data_unpack(&data, 0, in, data.bytes);
    return keel_call_end(&call);
}

int keel_mpi_pack_size(MPI_Count incount, MPI_Datatype datatype, MPI_Comm comm, MPI_Count *size)
{
    struct keel_call call = keel_query_on_comm("MPI_Pack_size", comm);
    size_t bytes = keel_arg_bytes(&call, incount, keel_arg_type(&call, datatype, "datatype"), "incount");
    if (keel_arg_pointer(&call, size, "size"))
        *size = (MPI_Count)bytes;
    return keel_call_end(&call);
}

/* The size in external32, which is never more than that in memory; 0 after an error. */
static size_t external_size(struct keel_call *call, const char *datarep, MPI_Count count,
                            MPI_Datatype datatype)
{
    if (keel_arg_pointer(call, datarep, "datarep") && strcmp(datarep, "external32") != 0)
        keel_call_fail(call, MPI_ERR_UNSUPPORTED_DATAREP, "datarep is \"%s\", not \"external32\"", datarep);
    const struct keel_type *type = keel_arg_type(call, datatype, "datatype");
    return keel_arg_bytes(call, count, type, "incount") > 0 ? (size_t)count * type->external_bytes : 0;
}

int keel_mpi_pack_external(const char *datarep, const void *inbuf, MPI_Count incount, MPI_Datatype datatype,
                           void *outbuf, MPI_Count outsize, MPI_Count *position)
{
    struct keel_call call = keel_query_begin("MPI_Pack_external");
    struct keel_data data = arg_input(&call, inbuf, incount, datatype);
    size_t bytes = external_size(&call, datarep, incount, datatype);
    void *out = advance(&call, (struct packed){outbuf, outsize, position, "outbuf", "outsize"}, bytes);
    if (out)
        keel_external_pack(keel_type_find(datatype), &data, out);
    return keel_call_end(&call);
}

int keel_mpi_unpack_external(const char *datarep, const void *inbuf, MPI_Count insize, MPI_Count *position,
                             void *outbuf, MPI_Count outcount, MPI_Datatype datatype)
{
    struct keel_call call = keel_query_begin("MPI_Unpack_external");
    struct keel_data data = arg_output(&call, outbuf, outcount, datatype);
    size_t bytes = external_size(&call, datarep, outcount, datatype);
    const void *in = advance(&call, (struct packed){inbuf, insize, position, "inbuf", "insize"}, bytes);
    if (in)
        keel_external_unpack(keel_type_find(datatype), &data, in, bytes);
    return keel_call_end(&call);
}

int keel_mpi_pack_external_size(const char *datarep, MPI_Count incount, MPI_Datatype datatype,
                                MPI_Count *size)
{
    struct keel_call call = keel_query_begin("MPI_Pack_external_size");
    size_t bytes = external_size(&call, datarep, incount, datatype);
    if (keel_arg_pointer(&call, size, "size"))
        *size = (MPI_Count)bytes;
    return keel_call_end(&call);
}
