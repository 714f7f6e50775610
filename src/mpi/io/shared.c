#include "mpi/io/shared.h"

#include <stdlib.h>

enum { KEEPER = 0, QUESTION_TAG = 0 };
enum kind { ADVANCE, LOCK, UNLOCK };

struct reply {
    struct keel_request request;
    struct keel_link link; /* while it waits for the lock */
    int peer;
    int32_t tag;
    int64_t value;
};

static struct keel_envelope envelope(const struct keel_shared_state *shared, int32_t source, int32_t tag)
{
    return (struct keel_envelope){shared->comm->context + KEEL_LANE_P2P, source, tag};
}

static void free_reply(struct keel_request *request)
{
    free(KEEL_CONTAINER_OF(request, struct reply, request));
}

static void send_reply(struct keel_shared_state *shared, struct reply *reply)
{
    struct keel_data data = keel_data_bytes(&reply->value, sizeof reply->value);
    reply->request.on_done = free_reply;
    if (keel_engine_send(keel_self.engine, &reply->request, reply->peer, envelope(shared, KEEPER, reply->tag),
                         &data, KEEL_SEND_STANDARD) == KEEL_POST_DONE)
        free(reply);
}

static void pass_lock_on(struct keel_shared_state *shared)
{
    if (shared->locked || keel_list_empty(&shared->waiting))
        return;
    struct reply *next = KEEL_CONTAINER_OF(shared->waiting.next, struct reply, link);
    keel_list_remove(&next->link);
    shared->locked = true;
    send_reply(shared, next);
}

static void answer(struct keel_shared_state *shared)
{
    struct reply *reply = malloc(sizeof *reply);
    if (!reply)
        keel_rank_abort(EXIT_FAILURE, "no memory is left to serve a file's shared pointer");
    *reply = (struct reply){
        .peer = shared->listener.peer, .tag = (int32_t)shared->heard.reply_tag, .value = shared->pointer};
    if (shared->heard.kind == ADVANCE &&
        __builtin_add_overflow(shared->pointer, shared->heard.value, &shared->pointer))
        shared->pointer = INT64_MAX;
    if (shared->heard.kind == UNLOCK)
        shared->locked = false;
    if (shared->heard.kind == LOCK)
        keel_list_append(&shared->waiting, &reply->link);
    else
        send_reply(shared, reply);
    pass_lock_on(shared);
}

static void listen_on(struct keel_shared_state *shared)
{
    struct keel_data data = keel_data_bytes(&shared->heard, sizeof shared->heard);
    while (keel_engine_recv(keel_self.engine, &shared->listener, envelope(shared, KEEL_ANY, QUESTION_TAG),
                            &data) == KEEL_POST_DONE)
        answer(shared);
}

static void on_question(struct keel_request *request)
{
    struct keel_shared_state *shared = KEEL_CONTAINER_OF(request, struct keel_shared_state, listener);
    answer(shared);
    listen_on(shared);
}

void keel_shared_state_init(struct keel_shared_state *shared, struct keel_comm *comm, MPI_Offset pointer)
{
    *shared = (struct keel_shared_state){.comm = comm, .pointer = pointer, .listener.on_done = on_question};
    keel_list_init(&shared->waiting);
    if (comm->rank == KEEPER)
        listen_on(shared);
}

void keel_shared_state_fini(struct keel_shared_state *shared)
{
    shared->listener.on_done = NULL;
    if (shared->comm->rank == KEEPER &&
        keel_engine_cancel(keel_self.engine, &shared->listener) == KEEL_POST_STARTED)
        keel_rank_wait_request(&shared->listener);
}

/* Several threads may be asking, so each question names the tag of its reply. */
static int64_t ask(struct keel_shared_state *shared, enum kind kind, int64_t value)
{
    shared->last_tag = shared->last_tag % INT32_MAX + 1;
    struct keel_shared_message question = {kind, value, shared->last_tag};
    int64_t result = 0;
    struct keel_data out = keel_data_bytes(&question, sizeof question);
    struct keel_data in = keel_data_bytes(&result, sizeof result);
    struct keel_request sending = {0};
    struct keel_request receiving = {0};
    keel_engine_recv(keel_self.engine, &receiving, envelope(shared, KEEPER, shared->last_tag), &in);
    keel_engine_send(keel_self.engine, &sending, keel_member(&shared->comm->partners, KEEPER),
                     envelope(shared, shared->comm->rank, QUESTION_TAG), &out, KEEL_SEND_STANDARD);
    keel_rank_wait_request(&sending);
    keel_rank_wait_request(&receiving);
    return result;
}

MPI_Offset keel_shared_advance(struct keel_shared_state *shared, MPI_Offset etypes)
{
    return ask(shared, ADVANCE, etypes);
}

void keel_shared_lock(struct keel_shared_state *shared)
{
    ask(shared, LOCK, 0);
}

void keel_shared_unlock(struct keel_shared_state *shared)
{
    ask(shared, UNLOCK, 0);
}
