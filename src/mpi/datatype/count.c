/* Between the bytes that a status holds and counts of elements or of basic values. */
#include "mpi/bodies.h"
#include "mpi/core/status.h"
#include "mpi/datatype/type.h"

enum unit { BYTES, VALUES };

static MPI_Count measure(const struct keel_type *type, enum unit unit)
{
    return unit == BYTES ? (MPI_Count)type->size : type->values;
}

/* Measures the first `amount` bytes or values of an array of `type`, which has data, in the other unit.
 * MPI_UNDEFINED if they end inside a value, or the result does not fit. */
static MPI_Count convert(const struct keel_type *type, MPI_Count amount, enum unit from)
{
    enum unit to = from == BYTES ? VALUES : BYTES;
    MPI_Count result;
    if (__builtin_mul_overflow(amount / measure(type, from), measure(type, to), &result))
        return MPI_UNDEFINED;
    amount %= measure(type, from);
    for (MPI_Count i = 0; amount > 0 && i < type->recipe.type_count; i++) {
        struct keel_part part = keel_type_part(type, i);
        MPI_Count now =
            (MPI_Count)keel_min((uint64_t)amount, (uint64_t)(part.count * measure(part.type, from)));
        MPI_Count converted = now > 0 ? convert(part.type, now, from) : 0;
        if (converted < 0 || __builtin_add_overflow(result, converted, &result))
            return MPI_UNDEFINED;
        amount -= now;
    }
    return amount > 0 ? MPI_UNDEFINED : result;
}

static int count_in_status(const char *name, const MPI_Status *status, MPI_Datatype datatype, bool values,
                           MPI_Count *count)
{
    struct keel_call call = keel_query_begin(name);
    keel_arg_status(&call, status);
    const struct keel_type *type = keel_arg_type(&call, datatype, "datatype");
    if (keel_arg_pointer(&call, count, "count")) {
        MPI_Count bytes = keel_status_bytes(status);
        MPI_Count size = (MPI_Count)type->size;
        if (size == 0)
            *count = bytes == 0 ? 0 : MPI_UNDEFINED;
        else if (values)
            *count = convert(type, bytes, BYTES);
        else
            *count = bytes % size == 0 ? bytes / size : MPI_UNDEFINED;
    }
    return keel_call_end(&call);
}

int keel_mpi_get_count(const MPI_Status *status, MPI_Datatype datatype, MPI_Count *count)
{
    return count_in_status("MPI_Get_count", status, datatype, false, count);
}

int keel_mpi_get_elements(const MPI_Status *status, MPI_Datatype datatype, MPI_Count *count)
{
    return count_in_status("MPI_Get_elements", status, datatype, true, count);
}

int keel_mpi_status_set_elements(MPI_Status *status, MPI_Datatype datatype, MPI_Count count)
{
    struct keel_call call = keel_query_begin("MPI_Status_set_elements");
    keel_arg_status(&call, status);
    const struct keel_type *type = keel_arg_type(&call, datatype, "datatype");
    if (keel_arg_count(&call, count, "count")) {
        MPI_Count bytes = type->size > 0 ? convert(type, count, VALUES) : 0;
        if (bytes < 0)
            keel_call_fail(&call, MPI_ERR_COUNT, "count is too large (%lld)", (long long)count);
        else
            keel_status_set_bytes(status, bytes);
    }
    return keel_call_end(&call);
}
