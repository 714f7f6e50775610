/* The two ways into MPI, which may be used side by side: the world model of MPI_Init, and sessions. */
#ifndef KEEL_MPI_ENV_MODEL_H
#define KEEL_MPI_ENV_MODEL_H

#include "mpi/core/call.h"
#include "mpi/info/info.h"

/* The only kinds of memory that Keel can send from, as the info key mpi_memory_alloc_kinds names them. */
#define KEEL_MEMORY_KINDS "mpi,system"

enum keel_stage { KEEL_WORLD_UNUSED, KEEL_WORLD_INITIALISED, KEEL_WORLD_FINALISED };

extern _Atomic enum keel_stage keel_world_stage;

struct keel_session {
    struct keel_subject subject;
    struct keel_link link;           /* among the open sessions */
    struct keel_send_buffer *buffer; /* for buffered sends, or NULL */
    int thread_level;
};

/* call.subject is the session, if the handle is good. */
struct keel_call keel_call_on_session(const char *name, MPI_Session handle);

static inline struct keel_session *keel_call_session(const struct keel_call *call)
{
    return (struct keel_session *)call->subject;
}

/* NULL if none is open. */
struct keel_subject *keel_oldest_session(void);

/* The process set with this name, as a range of the job's ranks. Returns false if there is none. */
bool keel_pset_find(const char *name, int *first, int *size);

/* Joins the job if need be, and counts the model as open. Returns whether the call is free of errors. */
bool keel_model_open(struct keel_call *call, int thread_level);
void keel_model_close(void);

/* NULL for a number that is no thread level. */
const char *keel_thread_level_name(int level);

/* Returns false for a name that is no thread level's. */
bool keel_thread_level_find(const char *name, int *level);

/* Adds the keys of MPI_INFO_ENV. `argv` may be NULL. */
void keel_describe_environment(struct keel_call *call, struct keel_info *info, int argc, char *const *argv);

#endif
