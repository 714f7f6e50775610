#include <stdlib.h>
#include <strings.h>

#include "mpi/bodies.h"
#include "mpi/env/model.h"
#include "mpi/error/handler.h"
#include "mpi/group/group.h"
#include "mpi/p2p/buffer.h"

enum { PSET_WORLD, PSET_SELF, PSETS };
static const char *const pset_names[PSETS] = {"mpi://WORLD", "mpi://SELF"};

static struct keel_link open_sessions = {&open_sessions, &open_sessions};

struct keel_subject *keel_oldest_session(void)
{
    if (keel_list_empty(&open_sessions))
        return NULL;
    return &KEEL_CONTAINER_OF(open_sessions.next, struct keel_session, link)->subject;
}

struct keel_call keel_call_on_session(const char *name, MPI_Session handle)
{
    struct keel_call call = keel_call_anytime(name);
    call.subject = keel_arg_object(&call, KEEL_KIND_SESSION, KEEL_BITS(handle), "session");
    return call;
}

static void destroy(struct keel_object *object)
{
    keel_subject_use((struct keel_subject *)object, NULL);
    free(object);
}

static int arg_thread_level(struct keel_call *call, MPI_Info info)
{
    const char *name = keel_info_find(keel_arg_info(call, info), "thread_level");
    int level = MPI_THREAD_MULTIPLE;
    if (name && !keel_thread_level_find(name, &level))
        keel_call_fail(call, MPI_ERR_ARG, "info gives thread_level as \"%s\", which is not one", name);
    return level;
}

int keel_mpi_session_init(MPI_Info info, MPI_Errhandler errhandler, MPI_Session *session)
{
    struct keel_call call = keel_call_anytime("MPI_Session_init");
    struct keel_subject stand_in = {KEEL_PREDEFINED(KEEL_KIND_SESSION, MPI_SESSION_NULL),
                                    keel_arg_errhandler(&call, errhandler, KEEL_KIND_SESSION)};
    call.subject = &stand_in;
    int level = arg_thread_level(&call, info);
    if (!keel_arg_pointer(&call, session, "session") || !keel_model_open(&call, level))
        return keel_call_end(&call);

    struct keel_session *made = keel_object_create(&call, KEEL_KIND_SESSION, sizeof *made, destroy);
    if (made) {
        keel_subject_use(&made->subject, stand_in.errhandler);
        keel_list_append(&open_sessions, &made->link);
        made->thread_level = level;
        *session = KEEL_HANDLE(MPI_Session, made->subject.object.handle);
    } else {
        keel_model_close();
    }
    return keel_call_end(&call);
}

int keel_mpi_session_finalize(MPI_Session *session)
{
    struct keel_call call = keel_call_anytime("MPI_Session_finalize");
    if (!keel_arg_pointer(&call, session, "session"))
        return keel_call_end(&call);

    struct keel_session *open = keel_arg_object(&call, KEEL_KIND_SESSION, KEEL_BITS(*session), "session");
    if (open) {
        keel_buffer_detach(&open->buffer);
        keel_list_remove(&open->link);
        keel_object_free(&open->subject.object);
        keel_model_close();
        *session = MPI_SESSION_NULL;
    }
    return keel_call_end(&call);
}

int keel_mpi_session_get_info(MPI_Session session, MPI_Info *info_used)
{
    struct keel_call call = keel_call_on_session("MPI_Session_get_info", session);
    if (keel_arg_pointer(&call, info_used, "info_used")) {
        struct keel_info *info = keel_info_copy(&call, NULL);
        keel_info_put(&call, info, "thread_level",
                      keel_thread_level_name(keel_call_session(&call)->thread_level));
        keel_info_put(&call, info, "mpi_memory_alloc_kinds", KEEL_MEMORY_KINDS);
        keel_info_give(&call, info, info_used);
    }
    return keel_call_end(&call);
}

bool keel_pset_find(const char *name, int *first, int *size)
{
    bool self = strcasecmp(name, pset_names[PSET_SELF]) == 0;
    *first = self ? keel_self.rank : 0;
    *size = self ? 1 : keel_self.ranks;
    return self || strcasecmp(name, pset_names[PSET_WORLD]) == 0;
}

static bool arg_pset(struct keel_call *call, const char *name, int *first, int *size)
{
    if (!keel_arg_pointer(call, name, "pset_name"))
        return false;
    if (!keel_pset_find(name, first, size))
        keel_call_fail(call, MPI_ERR_ARG, "pset_name \"%s\" is not a process set", name);
    return keel_call_ok(call);
}

int keel_mpi_session_get_num_psets(MPI_Session session, MPI_Info info, int *npset_names)
{
    struct keel_call call = keel_call_on_session("MPI_Session_get_num_psets", session);
    keel_arg_info(&call, info);
    if (keel_arg_pointer(&call, npset_names, "npset_names"))
        *npset_names = PSETS;
    return keel_call_end(&call);
}

int keel_mpi_session_get_nth_pset(MPI_Session session, MPI_Info info, int n, int *pset_len, char *pset_name)
{
    struct keel_call call = keel_call_on_session("MPI_Session_get_nth_pset", session);
    keel_arg_info(&call, info);
    if (n < 0 || n >= PSETS)
        keel_call_fail(&call, MPI_ERR_ARG, "n is %d, and there are %d process sets", n, PSETS);
    else
        keel_give_sized_string(&call, pset_names[n], pset_len, pset_name, "pset_len", "pset_name");
    return keel_call_end(&call);
}

int keel_mpi_session_get_pset_info(MPI_Session session, const char *pset_name, MPI_Info *info)
{
    struct keel_call call = keel_call_on_session("MPI_Session_get_pset_info", session);
    int first, size;
    if (arg_pset(&call, pset_name, &first, &size)) {
        struct keel_info *made = keel_info_copy(&call, NULL);
        keel_info_put_number(&call, made, "mpi_size", size);
        keel_info_give(&call, made, info);
    }
    return keel_call_end(&call);
}

int keel_mpi_group_from_session_pset(MPI_Session session, const char *pset_name, MPI_Group *newgroup)
{
    struct keel_call call = keel_call_on_session("MPI_Group_from_session_pset", session);
    int first, size;
    if (arg_pset(&call, pset_name, &first, &size) && keel_arg_pointer(&call, newgroup, "newgroup")) {
        struct keel_group *group = keel_group_of_range(&call, first, 1, size);
        keel_group_give(&call, keel_group_in(group, keel_call_session(&call)), newgroup);
        keel_group_release(group);
    }
    return keel_call_end(&call);
}

int keel_mpi_session_set_errhandler(MPI_Session session, MPI_Errhandler errhandler)
{
    struct keel_call call = keel_call_on_session("MPI_Session_set_errhandler", session);
    keel_errhandler_set(&call, errhandler);
    return keel_call_end(&call);
}

int keel_mpi_session_get_errhandler(MPI_Session session, MPI_Errhandler *errhandler)
{
    struct keel_call call = keel_call_on_session("MPI_Session_get_errhandler", session);
    keel_errhandler_get(&call, errhandler);
    return keel_call_end(&call);
}

int keel_mpi_session_call_errhandler(MPI_Session session, int errorcode)
{
    struct keel_call call = keel_call_on_session("MPI_Session_call_errhandler", session);
    return keel_errhandler_call_and_end(&call, errorcode);
}
