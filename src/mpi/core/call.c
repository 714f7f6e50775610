#include "mpi/core/call.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mpi/env/model.h"
#include "mpi/error/code.h"
#include "mpi/error/handler.h"

static void enter(struct keel_call *call)
{
    if (!call->entered)
        keel_rank_enter();
    call->entered = true;
}

void keel_call_fail(struct keel_call *call, int error_class, const char *format, ...)
{
    if (!keel_call_ok(call))
        return;
    enter(call);

    char text[MPI_MAX_ERROR_STRING];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    call->err = keel_code_make(error_class, call->name, text);
}

void keel_call_blame(struct keel_call *call, struct keel_subject *subject)
{
    if (call->holds_subject || !subject)
        return;
    keel_retain(&subject->object);
    call->subject = subject;
    call->holds_subject = true;
}

void keel_call_fail_closed(struct keel_call *call)
{
    keel_call_fail(call, MPI_ERR_OTHER, "called %s",
                   keel_world_stage == KEEL_WORLD_FINALISED ? "after MPI_Finalize" : "before MPI_Init");
}

struct keel_call keel_frame_closed(const char *name, bool entered)
{
    struct keel_call call = {.name = name, .entered = entered};
    keel_call_fail_closed(&call);
    return call;
}

int keel_call_raise(struct keel_call *call)
{
    enter(call);
    return keel_errhandler_run(call, call->err);
}

void keel_call_fail_handle(struct keel_call *call, enum keel_kind kind, uintptr_t bits, const char *argument)
{
#define KIND(error_class, noun, null)               \
    {                                               \
        error_class, noun, #null, (uintptr_t)(null) \
    }
    static const struct {
        int error_class;
        const char *noun, *null_name;
        uintptr_t null_bits;
    } kinds[] = {
        [KEEL_KIND_COMM] = KIND(MPI_ERR_COMM, "a communicator", MPI_COMM_NULL),
        [KEEL_KIND_GROUP] = KIND(MPI_ERR_GROUP, "a group", MPI_GROUP_NULL),
        [KEEL_KIND_TYPE] = KIND(MPI_ERR_TYPE, "a datatype", MPI_DATATYPE_NULL),
        [KEEL_KIND_OP] = KIND(MPI_ERR_OP, "an operation", MPI_OP_NULL),
        [KEEL_KIND_REQUEST] = KIND(MPI_ERR_REQUEST, "a request", MPI_REQUEST_NULL),
        [KEEL_KIND_MESSAGE] = KIND(MPI_ERR_REQUEST, "a message", MPI_MESSAGE_NULL),
        [KEEL_KIND_INFO] = KIND(MPI_ERR_INFO, "an info object", MPI_INFO_NULL),
        [KEEL_KIND_ERRHANDLER] = KIND(MPI_ERR_ERRHANDLER, "an error handler", MPI_ERRHANDLER_NULL),
        [KEEL_KIND_KEYVAL] = KIND(MPI_ERR_KEYVAL, "a key made by the program", MPI_KEYVAL_INVALID),
        [KEEL_KIND_WIN] = KIND(MPI_ERR_WIN, "a window", MPI_WIN_NULL),
        [KEEL_KIND_FILE] = KIND(MPI_ERR_FILE, "a file", MPI_FILE_NULL),
        [KEEL_KIND_SESSION] = KIND(MPI_ERR_SESSION, "a session", MPI_SESSION_NULL),
    };
#undef KIND
    if (bits == kinds[kind].null_bits)
        keel_call_fail(call, kinds[kind].error_class, "%s is %s", argument, kinds[kind].null_name);
    else
        keel_call_fail(call, kinds[kind].error_class, "%s (%#lx) is not %s, or was freed", argument,
                       (unsigned long)bits, kinds[kind].noun);
}

void *keel_call_alloc(struct keel_call *call, size_t count, size_t bytes)
{
    void *memory = count && bytes ? calloc(count, bytes) : calloc(1, 1);
    if (!memory)
        keel_call_fail(call, MPI_ERR_NO_MEM, "no memory for %zu items of %zu bytes", count, bytes);
    return memory;
}

char *keel_call_copy_text(struct keel_call *call, const char *text)
{
    size_t bytes = strlen(text) + 1;
    char *copy = keel_call_alloc(call, bytes, 1);
    return copy ? memcpy(copy, text, bytes) : NULL;
}

void *keel_object_create(struct keel_call *call, enum keel_kind kind, size_t bytes,
                         void (*destroy)(struct keel_object *object))
{
    struct keel_object *object = keel_call_alloc(call, 1, bytes);
    if (!object)
        return NULL;
    *object = (struct keel_object){.kind = kind, .references = 1, .destroy = destroy};
    object->handle = keel_call_add_handle(call, kind, object);
    if (object->handle)
        return object;
    free(object);
    return NULL;
}

int keel_copy_string(char *to, size_t capacity, const char *from)
{
    if (capacity == 0)
        return 0;
    size_t length = strnlen(from, capacity - 1);
    memcpy(to, from, length);
    to[length] = '\0';
    return (int)length;
}

int keel_mpi_unsupported(const char *name)
{
    struct keel_call call = keel_call_anytime(name);
    keel_call_fail(&call, MPI_ERR_UNSUPPORTED_OPERATION, "Keel does not have this function");
    return keel_call_end(&call);
}
