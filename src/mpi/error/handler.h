/* Error handlers. Each function serves communicators, windows, files and sessions alike, and does
 * nothing once the call has failed. */
#ifndef KEEL_MPI_ERROR_HANDLER_H
#define KEEL_MPI_ERROR_HANDLER_H

#include "mpi/core/call.h"

struct keel_errhandler {
    struct keel_object object;
    enum keel_kind serves; /* 0 for a predefined one, which serves all */
    enum keel_language language;
    keel_callback *function;
    int64_t given; /* how many of its references are the program's */

    /* Of MPICH's MPIX_Xxx_create_errhandler_x, whose functions take values and a state. */
    bool stateful;
    void *state;
    void (*destroy_state)(void *state);
};

extern struct keel_errhandler keel_errors_are_fatal, keel_errors_abort, keel_errors_return;

/* The handler of MPI_FILE_NULL, which hears of errors that belong to no open file. */
extern struct keel_subject keel_no_file;

/* Takes a reference to `handler`, which may be NULL, and drops that to the subject's former one. A new
 * subject gets its first handler this way, and its destructor passes NULL. */
void keel_subject_use(struct keel_subject *subject, struct keel_errhandler *handler);

struct keel_errhandler *keel_arg_errhandler(struct keel_call *call, MPI_Errhandler handle,
                                            enum keel_kind serves);

/* Leaves Keel, which the call has entered, and runs the handler of its subject. Returns the code,
 * which the program's handler may have changed. */
int keel_errhandler_run(struct keel_call *call, int code);

/* The whole of MPI_Xxx_create_errhandler, for any language. */
int keel_errhandler_create(const char *name, enum keel_kind serves, enum keel_language language,
                           keel_callback *function, MPI_Errhandler *handle);

int keel_errhandler_create_stateful(const char *name, enum keel_kind serves, keel_callback *function,
                                    void (*destroy_state)(void *state), void *state, MPI_Errhandler *handle);

/* The work of MPI_Xxx_set_errhandler and MPI_Xxx_get_errhandler, on call->subject. */
void keel_errhandler_set(struct keel_call *call, MPI_Errhandler handle);
void keel_errhandler_get(struct keel_call *call, MPI_Errhandler *handle);

/* The work of MPI_Xxx_call_errhandler, in place of keel_call_end. */
int keel_errhandler_call_and_end(struct keel_call *call, int code);

#endif
