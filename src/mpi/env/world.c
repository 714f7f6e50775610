/* The world model, and what it shares with sessions. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "mpi/bodies.h"
#include "mpi/collective/habit.h"
#include "mpi/comm/make.h"
#include "mpi/env/model.h"
#include "mpi/env/witness.h"
#include "mpi/p2p/buffer.h"
#include "mpi/request/pool.h"
#include "rank/collectives.h"

_Atomic int keel_open_models;
_Atomic enum keel_stage keel_world_stage;

static int provided_level = MPI_THREAD_SINGLE; /* the highest of any model */
static pthread_t main_thread;

static const struct {
    int level;
    const char *name;
} thread_levels[] = {
    {MPI_THREAD_SINGLE, "MPI_THREAD_SINGLE"},
    {MPI_THREAD_FUNNELED, "MPI_THREAD_FUNNELED"},
    {MPI_THREAD_SERIALIZED, "MPI_THREAD_SERIALIZED"},
    {MPI_THREAD_MULTIPLE, "MPI_THREAD_MULTIPLE"},
};

const char *keel_thread_level_name(int level)
{
    for (size_t i = 0; i < KEEL_COUNT_OF(thread_levels); i++)
        if (thread_levels[i].level == level)
            return thread_levels[i].name;
    return NULL;
}

bool keel_thread_level_find(const char *name, int *level)
{
    for (size_t i = 0; i < KEEL_COUNT_OF(thread_levels); i++) {
        if (strcmp(thread_levels[i].name, name) == 0) {
            *level = thread_levels[i].level;
            return true;
        }
    }
    return false;
}

int keel_thread_level(void)
{
    return provided_level;
}

bool keel_model_open(struct keel_call *call, int thread_level)
{
    struct keel_error why;
    if (!keel_call_ok(call))
        return false;
    if (keel_rank_join(&why) != KEEL_OK) {
        keel_call_fail(call, why.status == KEEL_ERR_NO_MEMORY ? MPI_ERR_NO_MEM : MPI_ERR_OTHER, "%s",
                       why.text);
        return false;
    }
    keel_stall_hear_from(&keel_witness_of_mpi);
    if (thread_level > provided_level)
        provided_level = thread_level;
    if (keel_open_models++ == 0) {
        main_thread = pthread_self();
        keel_rank_may_exit(false);
    }
    return true;
}

/* Sends that the program cannot wait for may belong to any model, so the last to close waits for all. */
static void drain_if_last(void)
{
    if (keel_open_models > 1)
        return;
    keel_buffer_detach(&keel_process_buffer);
    keel_buffers_drain();
    keel_tasks_drain();
}

void keel_model_close(void)
{
    drain_if_last();
    if (--keel_open_models == 0) {
        keel_habits_forget(NULL);
        keel_rank_drop_idle_plans();
        keel_rank_may_exit(true);
    }
}

static void initialise(struct keel_call *call, const int *argc, char **const *argv, int level)
{
    if (keel_world_stage != KEEL_WORLD_UNUSED)
        keel_call_fail(call, MPI_ERR_OTHER, "MPI can be initialised only once");
    if (!keel_model_open(call, level))
        return;
    main_thread = pthread_self();
    keel_comms_open_world(call);
    keel_describe_environment(call, &keel_info_env, argc && argv ? *argc : 0, argc && argv ? *argv : NULL);
    keel_world_stage = KEEL_WORLD_INITIALISED;
}

int keel_mpi_init(int *argc, char ***argv)
{
    struct keel_call call = keel_call_anytime("MPI_Init");
    initialise(&call, argc, argv, MPI_THREAD_SINGLE);
    return keel_call_end(&call);
}

int keel_mpi_init_thread(int *argc, char ***argv, int required, int *provided)
{
    struct keel_call call = keel_call_anytime("MPI_Init_thread");
    int level = keel_thread_level_name(required) ? required : MPI_THREAD_MULTIPLE;
    initialise(&call, argc, argv, level);
    if (provided && keel_call_ok(&call))
        *provided = level;
    return keel_call_end(&call);
}

static void finalise(struct keel_call *call)
{
    /* A callback that fails is reported, but the other ranks must not be left waiting for this one. */
    struct keel_call rest = {.name = call->name, .entered = true};
    keel_attrs_clear(call, &keel_comm_self->subject.object, &keel_comm_self->attrs);
    keel_attrs_clear(call, &keel_comm_world->subject.object, &keel_comm_world->attrs);
    if (keel_world_stage != KEEL_WORLD_INITIALISED) /* a callback has finalised */
        return;
    keel_calling = call->name;

    keel_buffer_detach(&keel_comm_self->buffer);
    keel_buffer_detach(&keel_comm_world->buffer);
    keel_buffer_detach(&keel_process_buffer);
    drain_if_last();
    keel_team_run(&rest, &keel_comm_world->team, keel_barrier());
    keel_call_adopt(call, rest.err);

    keel_comm_world = keel_comm_self = NULL;
    keel_world_stage = KEEL_WORLD_FINALISED;
    keel_model_close();
}

int keel_mpi_finalize(void)
{
    struct keel_call call = keel_call_anytime("MPI_Finalize");
    call.subject = (struct keel_subject *)keel_comm_world;
    if (keel_world_stage == KEEL_WORLD_INITIALISED)
        finalise(&call);
    else
        keel_call_fail_closed(&call);
    return keel_call_end(&call);
}

static int give_int(struct keel_call call, int *result, const char *argument, int value)
{
    if (keel_arg_pointer(&call, result, argument))
        *result = value;
    return keel_call_end(&call);
}

int keel_mpi_initialized(int *flag)
{
    return give_int(keel_query_anytime("MPI_Initialized"), flag, "flag",
                    keel_world_stage != KEEL_WORLD_UNUSED);
}

int keel_mpi_finalized(int *flag)
{
    return give_int(keel_query_anytime("MPI_Finalized"), flag, "flag",
                    keel_world_stage == KEEL_WORLD_FINALISED);
}

int keel_mpi_query_thread(int *provided)
{
    return give_int(keel_query_begin("MPI_Query_thread"), provided, "provided", provided_level);
}

int keel_mpi_is_thread_main(int *flag)
{
    return give_int(keel_query_begin("MPI_Is_thread_main"), flag, "flag",
                    pthread_equal(main_thread, pthread_self()) != 0);
}

/* Whatever the communicator, and even if it is bad, the whole job ends. */
int keel_mpi_abort(MPI_Comm comm, int errorcode)
{
    (void)comm;
    char reason[64];
    snprintf(reason, sizeof reason, "called MPI_Abort with error code %d", errorcode);
    int status = errorcode & 0xff;
    keel_rank_abort(status == 0 && errorcode != 0 ? 1 : status, reason);
}
