/* Operations, and the completion queues in which they end. An operation is its own entry, so no queue can
 * overflow. */
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "fabric/refused.h"
#include "rank/deadline.h"

enum { MOST_SPARES = 256 };

/* So that a steady flow of messages allocates nothing. */
static struct keel_fi_operation *spares[MOST_SPARES];
static size_t spare_count;

static void recycle(struct keel_fi_operation *operation)
{
    if (spare_count < MOST_SPARES)
        spares[spare_count++] = operation;
    else
        free(operation);
}

void keel_fi_operations_trim(void)
{
    while (spare_count)
        free(spares[--spare_count]);
}

int keel_fi_check_lane(struct keel_fi_endpoint *endpoint, enum keel_fi_direction direction)
{
    const struct keel_fi_lane *lane = &endpoint->lanes[direction];
    if (KEEL_UNLIKELY(!endpoint->enabled))
        return KEEL_FI_FAIL(FI_EOPBADSTATE, "call fi_enable first");
    if (KEEL_UNLIKELY(!lane->cq))
        return KEEL_FI_FAIL(FI_ENOCQ, "the endpoint has no completion queue bound with %s",
                            direction == KEEL_FI_TX ? "FI_TRANSMIT" : "FI_RECV");
    if (KEEL_LIKELY(lane->under_way < KEEL_FI_QUEUE_SIZE))
        return 0;
    keel_rank_test(NULL, NULL); /* for a program that only tries again */
    return -FI_EAGAIN;
}

struct keel_fi_operation *keel_fi_operation_begin(struct keel_fi_endpoint *endpoint,
                                                  enum keel_fi_direction direction, uint64_t flags,
                                                  uint64_t kind, void *context)
{
    struct keel_fi_operation *operation = spare_count ? spares[--spare_count] : malloc(sizeof *operation);
    if (!operation)
        return NULL;
    struct keel_fi_lane *lane = &endpoint->lanes[direction];
    lane->under_way++;
    operation->endpoint = endpoint;
    operation->direction = direction;
    operation->wants_entry = !lane->selective || flags & FI_COMPLETION;
    operation->entry = (struct fi_cq_tagged_entry){.op_context = context, .flags = kind};
    operation->source = FI_ADDR_NOTAVAIL;
    operation->lost_bytes = 0;
    operation->error = 0;
    return operation;
}

void keel_fi_operation_discard(struct keel_fi_operation *operation)
{
    operation->endpoint->lanes[operation->direction].under_way--;
    recycle(operation);
}

void keel_fi_operation_complete(struct keel_fi_operation *operation)
{
    if (operation->endpoint->closing || !(operation->wants_entry || operation->error)) {
        keel_fi_operation_discard(operation);
        return;
    }
    struct keel_fi_lane *lane = &operation->endpoint->lanes[operation->direction];
    lane->under_way--;
    operation->endpoint = NULL; /* the entry may outlive it */
    keel_list_append(&lane->cq->operations, &operation->link);
}

/* A descriptor could not be made readable by progress that only the program's own calls make. */
int keel_fi_check_wait_object(enum fi_wait_obj object)
{
    if (object == FI_WAIT_NONE || object == FI_WAIT_UNSPEC || object == FI_WAIT_YIELD)
        return 0;
    return KEEL_FI_FAIL(FI_ENOSYS, "use the wait object FI_WAIT_UNSPEC, and a blocking read");
}

void keel_fi_wait(keel_ready_fn *ready, void *argument, int timeout_ms)
{
    if (timeout_ms == 0)
        keel_rank_test(ready, argument);
    else if (timeout_ms < 0)
        keel_rank_wait(ready, argument);
    else
        keel_rank_wait_for(ready, argument, (uint64_t)timeout_ms * KEEL_MS);
}

const char *keel_fi_give_text(const char *text, char *buffer, size_t bytes)
{
    if (!buffer || !bytes)
        return text;
    snprintf(buffer, bytes, "%s", text);
    return buffer;
}

static struct keel_fi_operation *oldest(const struct keel_fi_cq *cq)
{
    return keel_list_empty(&cq->operations)
               ? NULL
               : KEEL_CONTAINER_OF(cq->operations.next, struct keel_fi_operation, link);
}

static bool has_entry(void *cq)
{
    return oldest(cq) != NULL;
}

static bool has_entry_or_signal(void *cq)
{
    return has_entry(cq) || KEEL_FI(cq, cq)->signalled;
}

static ssize_t take_entries(struct keel_fi_cq *cq, char *buffer, size_t count, fi_addr_t *sources)
{
    struct keel_fi_operation *operation = oldest(cq);
    if (!operation || operation->error)
        return operation ? -FI_EAVAIL : -FI_EAGAIN;
    if (count && !buffer)
        return -FI_EINVAL;
    size_t taken = 0;
    KEEL_LIST_EACH(link, &cq->operations) {
        operation = KEEL_CONTAINER_OF(link, struct keel_fi_operation, link);
        if (taken == count || operation->error)
            break;
        memcpy(buffer + taken * cq->entry_bytes, &operation->entry, cq->entry_bytes);
        if (sources)
            sources[taken] = operation->source;
        taken++;
        keel_list_remove(link);
        recycle(operation);
    }
    return (ssize_t)taken;
}

static ssize_t read_from(struct fid_cq *fid, void *buffer, size_t count, fi_addr_t *sources)
{
    keel_rank_enter();
    keel_rank_test(count ? has_entry : NULL, fid); /* a count of 0 asks for progress alone */
    return keel_fi_leave(take_entries(KEEL_FI(cq, fid), buffer, count, sources));
}

static ssize_t read_entries(struct fid_cq *fid, void *buffer, size_t count)
{
    return read_from(fid, buffer, count, NULL);
}

static ssize_t await_from(struct fid_cq *fid, void *buffer, size_t count, fi_addr_t *sources,
                          const void *threshold, int timeout_ms)
{
    (void)threshold; /* a hint */
    keel_rank_enter();
    keel_calling = "fi_cq_sread";
    keel_fi_wait(has_entry_or_signal, fid, timeout_ms);
    if (!has_entry(fid))
        KEEL_FI(cq, fid)->signalled = false;
    return keel_fi_leave(take_entries(KEEL_FI(cq, fid), buffer, count, sources));
}

static ssize_t await_entries(struct fid_cq *fid, void *buffer, size_t count, const void *threshold,
                             int timeout_ms)
{
    return await_from(fid, buffer, count, NULL, threshold, timeout_ms);
}

static int signal_waiter(struct fid_cq *fid)
{
    keel_rank_enter();
    KEEL_FI(cq, fid)->signalled = true;
    return keel_fi_leave(0);
}

/* Field by field, since the program's structure may be shorter than that of these headers. */
static ssize_t read_error(struct fid_cq *fid, struct fi_cq_err_entry *entry, uint64_t flags)
{
    (void)flags;
    if (!entry)
        return -FI_EINVAL;
    keel_rank_enter();
    struct keel_fi_operation *operation = oldest(KEEL_FI(cq, fid));
    if (!operation || !operation->error)
        return keel_fi_leave(-FI_EAGAIN);
    memcpy(entry, &operation->entry, sizeof operation->entry);
    entry->olen = operation->lost_bytes;
    entry->err = entry->prov_errno = operation->error;
    entry->err_data_size = 0;
    keel_list_remove(&operation->link);
    recycle(operation);
    return keel_fi_leave(1);
}

static const char *explain(struct fid_cq *fid, int error, const void *data, char *buffer, size_t bytes)
{
    (void)fid, (void)data;
    return keel_fi_give_text(error == FI_ETRUNC   ? "the message is longer than the receive's buffer"
                             : error == FI_EINVAL ? "the members' counts or datatypes differ"
                                                  : fi_strerror(error),
                             buffer, bytes);
}

static int close_queue(struct fid *fid)
{
    struct keel_fi_cq *cq = KEEL_FI(cq, fid);
    keel_rank_enter();
    const int busy = keel_fi_check_unused(cq->users, "completion queue");
    if (busy)
        return keel_fi_leave(busy);
    KEEL_LIST_EACH(link, &cq->operations)
        recycle(KEEL_CONTAINER_OF(link, struct keel_fi_operation, link));
    cq->domain->users--;
    free(cq);
    return keel_fi_leave(0);
}

static struct fi_ops object_ops = KEEL_FI_OBJECT_OPS(close_queue, keel_fi_no_bind, keel_fi_no_control);

static struct fi_ops_cq queue_ops = {
    .size = sizeof queue_ops,
    .read = read_entries,
    .readfrom = read_from,
    .readerr = read_error,
    .sread = await_entries,
    .sreadfrom = await_from,
    .signal = signal_waiter,
    .strerror = explain,
};

/* Each format begins with the one before it. */
static const size_t entry_bytes[] = {
    [FI_CQ_FORMAT_UNSPEC] = sizeof(struct fi_cq_entry),
    [FI_CQ_FORMAT_CONTEXT] = sizeof(struct fi_cq_entry),
    [FI_CQ_FORMAT_MSG] = sizeof(struct fi_cq_msg_entry),
    [FI_CQ_FORMAT_DATA] = sizeof(struct fi_cq_data_entry),
    [FI_CQ_FORMAT_TAGGED] = sizeof(struct fi_cq_tagged_entry),
};

int keel_fi_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **made, void *context)
{
    if (!attr || !made || (size_t)attr->format >= KEEL_COUNT_OF(entry_bytes))
        return -FI_EINVAL;
    const int refused =
        attr->flags & ~FI_AFFINITY ? -FI_EBADFLAGS : keel_fi_check_wait_object(attr->wait_obj);
    if (refused)
        return refused;
    struct keel_fi_cq *cq = malloc(sizeof *cq);
    if (!cq)
        return -FI_ENOMEM;
    *cq = (struct keel_fi_cq){.fid = {.fid = {FI_CLASS_CQ, context, &object_ops}, .ops = &queue_ops},
                              .domain = KEEL_FI(domain, domain),
                              .entry_bytes = entry_bytes[attr->format]};
    keel_list_init(&cq->operations);
    *made = &cq->fid;
    keel_rank_enter();
    cq->domain->users++;
    return keel_fi_leave(0);
}
