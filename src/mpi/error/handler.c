#include "mpi/error/handler.h"

#include <stdio.h>
#include <stdlib.h>

#include "mpi/bodies.h"
#include "mpi/comm/comm.h"
#include "mpi/env/model.h"
#include "mpi/error/code.h"

struct keel_errhandler keel_errors_are_fatal = {
    .object = KEEL_PREDEFINED(KEEL_KIND_ERRHANDLER, MPI_ERRORS_ARE_FATAL)};
struct keel_errhandler keel_errors_abort = {.object =
                                                KEEL_PREDEFINED(KEEL_KIND_ERRHANDLER, MPI_ERRORS_ABORT)};
struct keel_errhandler keel_errors_return = {.object =
                                                 KEEL_PREDEFINED(KEEL_KIND_ERRHANDLER, MPI_ERRORS_RETURN)};

struct keel_subject keel_no_file = {KEEL_PREDEFINED(KEEL_KIND_FILE, MPI_FILE_NULL), &keel_errors_return};

static bool self_has_own_handler;

/* Who hears of an error that belongs to no object: MPI_COMM_SELF since MPI 4.0, MPI_COMM_WORLD before.
 * Programs of both ages get what they expect if the former counts only once it was given a handler. */
static struct keel_subject *default_subject(void)
{
    static struct keel_subject nobody = {KEEL_PREDEFINED(KEEL_KIND_COMM, MPI_COMM_NULL),
                                         &keel_errors_are_fatal};
    struct keel_comm *comm = self_has_own_handler ? keel_comm_self : keel_comm_world;
    if (comm)
        return &comm->subject;
    struct keel_subject *session = keel_oldest_session();
    return session ? session : &nobody;
}

static _Noreturn void die(const char *call_name, int code)
{
    const char *message = keel_code_message(code);
    if (message)
        keel_rank_abort(EXIT_FAILURE, message);

    char reason[2 * MPI_MAX_ERROR_STRING];
    const char *text = keel_code_text(code);
    snprintf(reason, sizeof reason, "%s: error code %d (%s)", call_name, code,
             text && *text ? text : "the program's own");
    keel_rank_abort(EXIT_FAILURE, reason);
}

#define INVOKE(type)                                                                               \
    do {                                                                                           \
        typedef type handle_type;                                                                  \
        handle_type handle = KEEL_HANDLE(handle_type, bits);                                       \
        if (handler->stateful)                                                                     \
            ((void (*)(handle_type, int, void *))handler->function)(handle, code, handler->state); \
        else                                                                                       \
            ((void (*)(handle_type *, int *, ...))handler->function)(&handle, &code, NULL);        \
    } while (0)

static int invoke(const struct keel_errhandler *handler, uint32_t bits, int code)
{
    int number = (int)bits;
    if (handler->language != KEEL_C)
        ((void (*)(int *, int *))handler->function)(&number, &code);
    else if (handler->serves == KEEL_KIND_COMM)
        INVOKE(MPI_Comm);
    else if (handler->serves == KEEL_KIND_WIN)
        INVOKE(MPI_Win);
    else if (handler->serves == KEEL_KIND_FILE)
        INVOKE(MPI_File);
    else
        INVOKE(MPI_Session);
    return code;
}

/* The handler runs last, from a copy, so it may free anything, throw or jump away. */
int keel_errhandler_run(struct keel_call *call, int code)
{
    struct keel_subject *subject =
        call->subject && call->subject->errhandler ? call->subject : default_subject();
    struct keel_errhandler handler = *subject->errhandler;
    uint32_t bits = subject->object.handle;
    if (!handler.function && subject->errhandler != &keel_errors_return)
        die(call->name, code);
    if (call->subject && call->holds_subject)
        keel_release(&call->subject->object);
    keel_rank_leave();
    return handler.function ? invoke(&handler, bits, code) : code;
}

void keel_subject_use(struct keel_subject *subject, struct keel_errhandler *handler)
{
    struct keel_errhandler *former = subject->errhandler;
    if (handler)
        keel_retain(&handler->object);
    subject->errhandler = handler;
    if (former)
        keel_release(&former->object);
}

static struct keel_errhandler *arg_any_errhandler(struct keel_call *call, MPI_Errhandler handle)
{
    if (handle == MPI_ERRORS_ARE_FATAL)
        return &keel_errors_are_fatal;
    if (handle == MPI_ERRORS_ABORT)
        return &keel_errors_abort;
    if (handle == MPI_ERRORS_RETURN)
        return &keel_errors_return;
    return keel_arg_object(call, KEEL_KIND_ERRHANDLER, KEEL_BITS(handle), "errhandler");
}

struct keel_errhandler *keel_arg_errhandler(struct keel_call *call, MPI_Errhandler handle,
                                            enum keel_kind serves)
{
    struct keel_errhandler *handler = arg_any_errhandler(call, handle);
    if (!handler || !handler->serves || handler->serves == serves)
        return handler;
    keel_call_fail(call, MPI_ERR_ERRHANDLER, "errhandler was made for another kind of object");
    return NULL;
}

static void destroy(struct keel_object *object)
{
    struct keel_errhandler *handler = (struct keel_errhandler *)object;
    keel_handle_remove(object->handle);
    if (handler->destroy_state)
        handler->destroy_state(handler->state);
    free(handler);
}

static int create(const char *name, struct keel_errhandler model, MPI_Errhandler *handle)
{
    struct keel_call call = keel_call_anytime(name);
    if (!model.function)
        keel_call_fail(&call, MPI_ERR_ARG, "the handler's function is a null pointer");
    if (!keel_arg_pointer(&call, handle, "errhandler"))
        return keel_call_end(&call);

    struct keel_errhandler *handler = keel_object_create(&call, KEEL_KIND_ERRHANDLER, sizeof model, destroy);
    if (handler) {
        model.object = handler->object;
        model.given = 1;
        *handler = model;
        *handle = KEEL_HANDLE(MPI_Errhandler, handler->object.handle);
    }
    return keel_call_end(&call);
}

int keel_errhandler_create(const char *name, enum keel_kind serves, enum keel_language language,
                           keel_callback *function, MPI_Errhandler *handle)
{
    return create(
        name, (struct keel_errhandler){.serves = serves, .language = language, .function = function}, handle);
}

int keel_errhandler_create_stateful(const char *name, enum keel_kind serves, keel_callback *function,
                                    void (*destroy_state)(void *state), void *state, MPI_Errhandler *handle)
{
    struct keel_errhandler model = {.serves = serves,
                                    .function = function,
                                    .stateful = true,
                                    .state = state,
                                    .destroy_state = destroy_state};
    return create(name, model, handle);
}

void keel_errhandler_set(struct keel_call *call, MPI_Errhandler handle)
{
    if (!keel_call_ok(call))
        return;
    struct keel_errhandler *handler = keel_arg_errhandler(call, handle, call->subject->object.kind);
    if (!handler)
        return;
    keel_subject_use(call->subject, handler);
    if (call->subject == (struct keel_subject *)keel_comm_self)
        self_has_own_handler = true;
}

void keel_errhandler_get(struct keel_call *call, MPI_Errhandler *handle)
{
    if (!keel_arg_pointer(call, handle, "errhandler"))
        return;
    struct keel_errhandler *handler = call->subject->errhandler;
    keel_retain(&handler->object);
    handler->given++;
    *handle = KEEL_HANDLE(MPI_Errhandler, handler->object.handle);
}

int keel_errhandler_call_and_end(struct keel_call *call, int code)
{
    if (!keel_call_ok(call))
        return keel_call_end(call);
    if (!call->entered)
        keel_rank_enter();
    keel_errhandler_run(call, code);
    return MPI_SUCCESS;
}

int keel_mpi_errhandler_free(MPI_Errhandler *errhandler)
{
    struct keel_call call = keel_call_anytime("MPI_Errhandler_free");
    if (!keel_arg_pointer(&call, errhandler, "errhandler"))
        return keel_call_end(&call);

    struct keel_errhandler *handler = arg_any_errhandler(&call, *errhandler);
    if (handler && handler->function && handler->given == 0)
        keel_call_fail(&call, MPI_ERR_ERRHANDLER, "errhandler was freed already");
    if (handler && keel_call_ok(&call)) {
        handler->given--;
        keel_release(&handler->object);
        *errhandler = MPI_ERRHANDLER_NULL;
    }
    return keel_call_end(&call);
}
