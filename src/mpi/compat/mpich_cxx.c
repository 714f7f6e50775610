/* For the C++ classes of MPICH's libmpicxx. It makes an object with C's function, casting the program's
 * callback to C's type, and at once names a proxy through which that callback must be called. */
#include <limits.h>
#include <stdlib.h>

#include "mpi/attr/attr.h"
#include "mpi/compat/mpich_names.h"
#include "mpi/datatype/op.h"
#include "mpi/error/handler.h"

#ifdef KEEL_ABI_MPICH

typedef void op_proxy(const void *in, void *inout, int count, MPI_Datatype datatype, keel_callback *function);
typedef void handler_proxy(int kind, void *handle, int *code, keel_callback *function);
typedef int copy_proxy(keel_callback *function, int handle, int keyval, void *extra_state,
                       enum keel_attr_form form, void *value, void **copy, int *flag);
typedef int delete_proxy(keel_callback *function, int handle, int keyval, enum keel_attr_form form,
                         void *value, void *extra_state);

static void reduce(const struct keel_reduction *reduction, void *in, void *inout, size_t count)
{
    /* The classes have no large counts, but C may use their operation. */
    for (size_t done = 0; done < count; done += INT_MAX) {
        ptrdiff_t place = (ptrdiff_t)done * reduction->user.layout->extent;

        ((op_proxy *)reduction->user.state)(keel_displace(in, place), keel_displace(inout, place),
                                            (int)keel_min(count - done, INT_MAX),
                                            (MPI_Datatype)reduction->user.type, reduction->user.function);
    }
}

void MPII_Op_set_cxx(MPI_Op op, keel_callback *proxy)
{
    struct keel_reduction *reduction = keel_op_reduction(op);

    if (reduction) {
        reduction->user.call = reduce;
        reduction->user.state = (void *)proxy;
    }
}

/* The library has one for all handlers, and tells them apart by these numbers. */
static handler_proxy *_Atomic call_handler;
enum { CXX_COMM, CXX_FILE, CXX_WIN };

static void on_comm_error(MPI_Comm comm, int code, void *function)
{
    call_handler(CXX_COMM, &comm, &code, (keel_callback *)function);
}

static void on_file_error(MPI_File file, int code, void *function)
{
    call_handler(CXX_FILE, (void *)&file, &code, (keel_callback *)function);
}

static void on_win_error(MPI_Win win, int code, void *function)
{
    call_handler(CXX_WIN, &win, &code, (keel_callback *)function);
}

void MPII_Errhandler_set_cxx(MPI_Errhandler errhandler, keel_callback *proxy)
{
    struct keel_errhandler *handler = keel_handle_find(KEEL_KIND_ERRHANDLER, KEEL_BITS(errhandler));

    if (!handler)
        return;
    call_handler = (handler_proxy *)proxy;
    handler->stateful = true;
    handler->state = (void *)handler->function;
    if (handler->serves == KEEL_KIND_FILE)
        handler->function = (keel_callback *)on_file_error;
    else
        handler->function =
            (keel_callback *)(handler->serves == KEEL_KIND_WIN ? on_win_error : on_comm_error);
}

/* A key's extra state, once it has proxies. */
struct proxied_key {
    copy_proxy *call_copy;
    delete_proxy *call_delete;
    keel_callback *copy, *delete;
    void *extra_state;
};

static int copy_attribute(int handle, int keyval, void *state, void *value, void *copy, int *flag)
{
    const struct proxied_key *key = state;

    return key->call_copy(key->copy, handle, keyval, key->extra_state, KEEL_FORM_POINTER, value,
                          (void **)copy, flag);
}

static int delete_attribute(int handle, int keyval, void *value, void *state)
{
    const struct proxied_key *key = state;

    return key->call_delete(key->delete, handle, keyval, KEEL_FORM_POINTER, value, key->extra_state);
}

void MPII_Keyval_set_proxy(int keyval, keel_callback *copy, keel_callback *delete)
{
    struct keel_call call = keel_call_anytime("MPII_Keyval_set_proxy");
    struct keel_keyval *key = keel_arg_object(&call, KEEL_KIND_KEYVAL, KEEL_BITS(keyval), "keyval");
    struct proxied_key *proxied = key ? keel_call_alloc(&call, 1, sizeof *proxied) : NULL;

    if (proxied) {
        *proxied = (struct proxied_key){(copy_proxy *)copy, (delete_proxy *)delete, key->copy, key->delete,
                                        key->extra_state};
        key->copy = key->copy ? (keel_callback *)copy_attribute : NULL;
        key->delete = key->delete ? (keel_callback *)delete_attribute : NULL;
        key->extra_state = proxied;
        key->owns_state = true;
    }
    keel_call_end(&call);
}

#endif
