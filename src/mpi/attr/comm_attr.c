/* The attributes of communicators. */
#include <limits.h>
#include <stdlib.h>

#include "mpi/bodies.h"
#include "mpi/comm/comm.h"
#include "mpi/error/code.h"

/* The launcher sets the variable if the job has several programs. */
static const int *program_number(void)
{
    static int number = -1;
    if (number < 0) {
        const char *text = getenv("KEEL_APPNUM");
        number = text ? (int)strtol(text, NULL, 10) : 0;
    }
    return &number;
}

/* Whether the key is predefined. `*number` is then NULL if it has no value. */
static bool find_predefined(int keyval, const int **number)
{
    static const int tag_ub = INT_MAX, host = MPI_PROC_NULL, io = MPI_ANY_SOURCE, zero = 0;
    const struct {
        int keyval;
        const int *number;
    } predefined[] = {
        {MPI_TAG_UB, &tag_ub},
        {MPI_HOST, &host},
        {MPI_IO, &io},
        {MPI_WTIME_IS_GLOBAL, &zero},
        {MPI_APPNUM, program_number()},
        {MPI_UNIVERSE_SIZE, NULL},
        {MPI_LASTUSEDCODE, &keel_last_error_class},
    };
    for (size_t i = 0; i < KEEL_COUNT_OF(predefined); i++) {
        if (keel_is_predefined_key(keyval, predefined[i].keyval)) {
            *number = predefined[i].number;
            return true;
        }
    }
    return false;
}

int keel_comm_attr_get(const char *name, MPI_Comm comm, int keyval, enum keel_language language, void *value,
                       int *flag)
{
    const int *number;
    bool predefined = find_predefined(keyval, &number);
    struct keel_call call = predefined ? keel_query_on_comm(name, comm) : keel_call_on_comm(name, comm);
    if (!keel_arg_pointer(&call, value, "attribute_val") || !keel_arg_pointer(&call, flag, "flag"))
        return keel_call_end(&call);

    if (!predefined) {
        keel_attr_get(&call, &call.subject->object, &call.comm->attrs, keyval, language, value, flag);
        return keel_call_end(&call);
    }
    *flag = number != NULL;
    if (number)
        keel_attr_give(language, value, number, *number);
    return keel_call_end(&call);
}

int keel_comm_attr_set(const char *name, MPI_Comm comm, int keyval, enum keel_language language, void *value)
{
    struct keel_call call = keel_call_on_comm(name, comm);
    if (keel_call_ok(&call))
        keel_attr_set(&call, &call.subject->object, &call.comm->attrs, keyval, language, value);
    return keel_call_end(&call);
}

int keel_mpi_comm_get_attr(MPI_Comm comm, int comm_keyval, void *attribute_val, int *flag)
{
    return keel_comm_attr_get("MPI_Comm_get_attr", comm, comm_keyval, KEEL_C, attribute_val, flag);
}

int keel_mpi_comm_set_attr(MPI_Comm comm, int comm_keyval, void *attribute_val)
{
    return keel_comm_attr_set("MPI_Comm_set_attr", comm, comm_keyval, KEEL_C, attribute_val);
}

int keel_mpi_comm_delete_attr(MPI_Comm comm, int comm_keyval)
{
    struct keel_call call = keel_call_on_comm("MPI_Comm_delete_attr", comm);
    if (keel_call_ok(&call))
        keel_attr_delete(&call, &call.subject->object, &call.comm->attrs, comm_keyval);
    return keel_call_end(&call);
}

int keel_mpi_comm_create_keyval(MPI_Comm_copy_attr_function *comm_copy_attr_fn,
                                MPI_Comm_delete_attr_function *comm_delete_attr_fn, int *comm_keyval,
                                void *extra_state)
{
    return keel_keyval_create("MPI_Comm_create_keyval", KEEL_KIND_COMM, KEEL_C,
                              (keel_callback *)comm_copy_attr_fn, (keel_callback *)comm_delete_attr_fn,
                              comm_keyval, extra_state);
}

int keel_mpi_comm_free_keyval(int *comm_keyval)
{
    return keel_keyval_free("MPI_Comm_free_keyval", KEEL_KIND_COMM, comm_keyval);
}
