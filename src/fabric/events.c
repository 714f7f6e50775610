/* Event queues: they hold the completions of joins, and what the program writes. No event is an error. */
#include <stdlib.h>

#include "fabric/refused.h"

struct keel_fi_event {
    struct keel_link link;
    uint32_t kind;
    size_t bytes;
    char entry[];
};

struct keel_fi_event *keel_fi_event_create(uint32_t kind, const void *entry, size_t bytes)
{
    struct keel_fi_event *event = bytes <= KEEL_FI_MOST_BYTES ? malloc(sizeof *event + bytes) : NULL;
    if (!event)
        return NULL;
    *event = (struct keel_fi_event){.kind = kind, .bytes = bytes};
    if (bytes)
        memcpy(event->entry, entry, bytes);
    return event;
}

void keel_fi_event_post(struct keel_fi_eq *eq, struct keel_fi_event *event)
{
    keel_list_append(&eq->events, &event->link);
}

static bool has_event(void *eq)
{
    return !keel_list_empty(&KEEL_FI(eq, eq)->events);
}

static ssize_t await_event(struct fid_eq *fid, uint32_t *kind, void *buffer, size_t room, int timeout_ms,
                           uint64_t flags)
{
    keel_rank_enter();
    keel_calling = "fi_eq_sread";
    keel_fi_wait(has_event, fid, timeout_ms);
    if (!has_event(fid))
        return keel_fi_leave(-FI_EAGAIN);
    struct keel_fi_event *event =
        KEEL_CONTAINER_OF(KEEL_FI(eq, fid)->events.next, struct keel_fi_event, link);
    const size_t bytes = event->bytes;
    if (bytes && (!buffer || room < bytes))
        return keel_fi_leave(KEEL_FI_FAIL(FI_ETOOSMALL, "the next event has %zu bytes", bytes));
    if (kind)
        *kind = event->kind;
    if (bytes)
        memcpy(buffer, event->entry, bytes);
    if (!(flags & FI_PEEK)) {
        keel_list_remove(&event->link);
        free(event);
    }
    return keel_fi_leave((ssize_t)bytes);
}

static ssize_t read_event(struct fid_eq *fid, uint32_t *kind, void *buffer, size_t room, uint64_t flags)
{
    return await_event(fid, kind, buffer, room, 0, flags);
}

static ssize_t read_error(struct fid_eq *fid, struct fi_eq_err_entry *entry, uint64_t flags)
{
    (void)fid, (void)entry, (void)flags;
    return -FI_EAGAIN;
}

static ssize_t write_event(struct fid_eq *fid, uint32_t kind, const void *entry, size_t bytes, uint64_t flags)
{
    (void)flags;
    if (bytes && !entry)
        return -FI_EINVAL;
    struct keel_fi_event *event = keel_fi_event_create(kind, entry, bytes);
    if (!event)
        return -FI_ENOMEM;
    keel_rank_enter();
    keel_fi_event_post(KEEL_FI(eq, fid), event);
    return keel_fi_leave((ssize_t)bytes);
}

static const char *explain(struct fid_eq *fid, int error, const void *data, char *buffer, size_t bytes)
{
    (void)fid, (void)data;
    return keel_fi_give_text(fi_strerror(error), buffer, bytes);
}

static int close_queue(struct fid *fid)
{
    struct keel_fi_eq *eq = KEEL_FI(eq, fid);
    keel_rank_enter();
    const int busy = keel_fi_check_unused(eq->users, "event queue");
    if (busy)
        return keel_fi_leave(busy);
    KEEL_LIST_EACH(link, &eq->events)
        free(KEEL_CONTAINER_OF(link, struct keel_fi_event, link));
    eq->fabric->users--;
    free(eq);
    return keel_fi_leave(0);
}

static struct fi_ops object_ops = KEEL_FI_OBJECT_OPS(close_queue, keel_fi_no_bind, keel_fi_no_control);

static struct fi_ops_eq queue_ops = {
    .size = sizeof queue_ops,
    .read = read_event,
    .readerr = read_error,
    .write = write_event,
    .sread = await_event,
    .strerror = explain,
};

int keel_fi_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **made, void *context)
{
    const int refused = attr && made ? keel_fi_check_wait_object(attr->wait_obj) : -FI_EINVAL;
    if (refused)
        return refused;
    struct keel_fi_eq *eq = malloc(sizeof *eq);
    if (!eq)
        return -FI_ENOMEM;
    *eq = (struct keel_fi_eq){.fid = {.fid = {FI_CLASS_EQ, context, &object_ops}, .ops = &queue_ops},
                              .fabric = KEEL_FI(fabric, fabric)};
    keel_list_init(&eq->events);
    *made = &eq->fid;
    keel_rank_enter();
    eq->fabric->users++;
    return keel_fi_leave(0);
}
