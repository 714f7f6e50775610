#include "mpi/error/code.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mpi/bodies.h"
#include "mpi/core/call.h"

enum {
    CLASS_BITS = 7,
    CLASS_MASK = (1 << CLASS_BITS) - 1,
    FIRST_SERIAL = 8, /* keeps codes above the standard interface's MPI_T classes */
    SERIALS = (MPI_ERR_LASTCODE >> CLASS_BITS) - FIRST_SERIAL,
    KEPT_MESSAGES = 64,
    FIRST_ADDED = MPI_ERR_LASTCODE + 1,
    NO_CLASS = -1,
};

struct message {
    int code;
    char text[MPI_MAX_ERROR_STRING];
};

/* The last is for MPI_ERR_IN_STATUS, which programs compare with the result itself. */
static struct message messages[KEPT_MESSAGES + 1];
static int messages_made;

/* A class or code of the program's. A class is its own class. */
struct added {
    int error_class; /* NO_CLASS once removed */
    char *text;
};

static struct added *added;
static int added_count;

int keel_last_error_class = MPI_ERR_LASTCODE;

static struct message *message_of(int code)
{
    return &messages[code == MPI_ERR_IN_STATUS ? KEPT_MESSAGES : (code >> CLASS_BITS) % KEPT_MESSAGES];
}

int keel_code_make(int error_class, const char *call_name, const char *text)
{
    if (error_class > CLASS_MASK || !keel_class_text(error_class))
        return error_class;
    messages_made = (messages_made + 1) % SERIALS;
    int code = error_class;
    if (error_class != MPI_ERR_IN_STATUS)
        code |= (FIRST_SERIAL + messages_made) << CLASS_BITS;

    struct message *message = message_of(code);
    const char *class_text = keel_class_text(error_class);
    message->code = code;
    snprintf(message->text, sizeof message->text, "%s: %s (%.*s)", call_name, text,
             (int)strcspn(class_text, ":"), class_text);
    return code;
}

const char *keel_code_message(int code)
{
    return code > 0 && message_of(code)->code == code ? message_of(code)->text : NULL;
}

static struct added *find_added(int code)
{
    if (code < FIRST_ADDED || code - FIRST_ADDED >= added_count)
        return NULL;
    struct added *entry = &added[code - FIRST_ADDED];
    return entry->error_class == NO_CLASS ? NULL : entry;
}

int keel_code_class(int code)
{
    if (code >= FIRST_ADDED)
        return find_added(code) ? find_added(code)->error_class : NO_CLASS;
    if (keel_class_text(code))
        return code;
    int error_class = code & CLASS_MASK;
    bool made_here = code >> CLASS_BITS >= FIRST_SERIAL && error_class != MPI_SUCCESS;
    return made_here && keel_class_text(error_class) ? error_class : NO_CLASS;
}

const char *keel_code_text(int code)
{
    struct added *entry = find_added(code);
    if (entry)
        return entry->text ? entry->text : "";
    const char *message = keel_code_message(code);
    return message ? message : keel_class_text(keel_code_class(code));
}

static int arg_code(struct keel_call *call, int code)
{
    int error_class = keel_code_class(code);
    if (error_class == NO_CLASS)
        keel_call_fail(call, MPI_ERR_ARG, "errorcode (%d) is not an error code", code);
    return error_class;
}

static struct added *arg_added(struct keel_call *call, int code, const char *argument)
{
    struct added *entry = find_added(code);
    if (!entry)
        keel_call_fail(call, MPI_ERR_ARG, "%s (%d) was not added by the program", argument, code);
    return entry;
}

int keel_mpi_error_class(int errorcode, int *errorclass)
{
    const char *name = "MPI_Error_class";
    struct keel_call call = errorcode < FIRST_ADDED ? keel_query_anytime(name) : keel_call_anytime(name);
    int error_class = arg_code(&call, errorcode);
    if (keel_arg_pointer(&call, errorclass, "errorclass"))
        *errorclass = error_class;
    return keel_call_end(&call);
}

int keel_mpi_error_string(int errorcode, char *string, int *resultlen)
{
    struct keel_call call = keel_call_anytime("MPI_Error_string");
    arg_code(&call, errorcode);
    if (keel_arg_pointer(&call, string, "string") && keel_arg_pointer(&call, resultlen, "resultlen"))
        *resultlen = keel_copy_string(string, MPI_MAX_ERROR_STRING, keel_code_text(errorcode));
    return keel_call_end(&call);
}

/* Takes the lowest free number. NO_CLASS makes it a class. */
static void add(struct keel_call *call, int error_class, int *code)
{
    int index = 0;
    while (index < added_count && added[index].error_class != NO_CLASS)
        index++;
    if (index == added_count) {
        struct added *grown = reallocarray(added, (size_t)index + 1, sizeof *added);
        if (!grown) {
            keel_call_fail(call, MPI_ERR_NO_MEM, "no memory for another error code");
            return;
        }
        added = grown;
        added_count++;
    }
    *code = FIRST_ADDED + index;
    added[index] = (struct added){.error_class = error_class == NO_CLASS ? *code : error_class};
}

static void find_last_class(void)
{
    int code = FIRST_ADDED + added_count - 1;
    while (keel_code_class(code) != code)
        code--;
    keel_last_error_class = code;
}

int keel_mpi_add_error_class(int *errorclass)
{
    struct keel_call call = keel_call_anytime("MPI_Add_error_class");
    if (keel_arg_pointer(&call, errorclass, "errorclass"))
        add(&call, NO_CLASS, errorclass);
    find_last_class();
    return keel_call_end(&call);
}

int keel_mpi_add_error_code(int errorclass, int *errorcode)
{
    struct keel_call call = keel_call_anytime("MPI_Add_error_code");
    if (errorclass < 0 || keel_code_class(errorclass) != errorclass)
        keel_call_fail(&call, MPI_ERR_ARG, "errorclass (%d) is not an error class", errorclass);
    if (keel_arg_pointer(&call, errorcode, "errorcode"))
        add(&call, errorclass, errorcode);
    return keel_call_end(&call);
}

int keel_mpi_add_error_string(int errorcode, const char *string)
{
    struct keel_call call = keel_call_anytime("MPI_Add_error_string");
    struct added *entry = arg_added(&call, errorcode, "errorcode");
    if (keel_arg_pointer(&call, string, "string") && strlen(string) > MPI_MAX_ERROR_STRING)
        keel_call_fail(&call, MPI_ERR_ARG, "string is longer than MPI_MAX_ERROR_STRING");
    char *text = keel_call_ok(&call) ? keel_call_copy_text(&call, string) : NULL;
    if (text) {
        free(entry->text);
        entry->text = text;
    }
    return keel_call_end(&call);
}

int keel_mpi_remove_error_string(int errorcode)
{
    struct keel_call call = keel_call_anytime("MPI_Remove_error_string");
    struct added *entry = arg_added(&call, errorcode, "errorcode");
    if (entry && !entry->text)
        keel_call_fail(&call, MPI_ERR_ARG, "errorcode (%d) has no string", errorcode);
    if (entry) {
        free(entry->text);
        entry->text = NULL;
    }
    return keel_call_end(&call);
}

static void remove_added(struct keel_call *call, int code, bool is_class, const char *argument)
{
    struct added *entry = arg_added(call, code, argument);
    if (!entry)
        return;
    if ((entry->error_class == code) != is_class)
        keel_call_fail(call, MPI_ERR_ARG, "%s (%d) is %s class", argument, code, is_class ? "not a" : "a");
    if (entry->text)
        keel_call_fail(call, MPI_ERR_ARG, "%s (%d) still has a string", argument, code);
    for (int i = 0; i < added_count; i++)
        if (&added[i] != entry && added[i].error_class == code)
            keel_call_fail(call, MPI_ERR_ARG, "%s (%d) still has codes", argument, code);
    if (keel_call_ok(call))
        entry->error_class = NO_CLASS;
}

int keel_mpi_remove_error_code(int errorcode)
{
    struct keel_call call = keel_call_anytime("MPI_Remove_error_code");
    remove_added(&call, errorcode, false, "errorcode");
    return keel_call_end(&call);
}

int keel_mpi_remove_error_class(int errorclass)
{
    struct keel_call call = keel_call_anytime("MPI_Remove_error_class");
    remove_added(&call, errorclass, true, "errorclass");
    find_last_class();
    return keel_call_end(&call);
}
