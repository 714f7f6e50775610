/* Endpoints: their addresses, what they are bound to, and their end. */
#include <stdlib.h>

#include "fabric/refused.h"

static struct keel_link endpoints = {&endpoints, &endpoints};

static const uint64_t direction_flags[KEEL_FI_DIRECTIONS] = {FI_TRANSMIT, FI_RECV};
static const uint64_t allowed_flags[KEEL_FI_DIRECTIONS] = {KEEL_FI_SEND_FLAGS, KEEL_FI_RECV_FLAGS};

/* The lowest that is free, so that the ranks of a program know each other's without asking. */
static void take_port(struct keel_fi_endpoint *endpoint)
{
    struct keel_link *next = endpoints.next;
    uint32_t port = 0;
    for (; next != &endpoints && KEEL_CONTAINER_OF(next, struct keel_fi_endpoint, link)->address.port == port;
         next = next->next)
        port++;
    endpoint->address = (struct keel_fi_address){(uint32_t)keel_self.rank, port};
    keel_list_append(next, &endpoint->link);
}

void keel_fi_endpoints_abandon(void)
{
    KEEL_LIST_EACH(link, &endpoints)
        keel_fi_messages_withdraw(KEEL_CONTAINER_OF(link, struct keel_fi_endpoint, link), KEEL_FI_RX);
}

static bool has_no_messages(void *endpoint)
{
    return keel_list_empty(&KEEL_FI(endpoint, endpoint)->messages);
}

static int close_endpoint(struct fid *fid)
{
    struct keel_fi_endpoint *endpoint = KEEL_FI(endpoint, fid);
    keel_rank_enter();
    if (keel_fi_check_unused(endpoint->users, "endpoint") || keel_fi_groups_close(endpoint))
        return keel_fi_leave(-FI_EBUSY);
    /* The program may free its buffers once this returns. */
    endpoint->closing = true;
    keel_fi_messages_withdraw(endpoint, KEEL_FI_RX);
    keel_fi_messages_withdraw(endpoint, KEEL_FI_TX);
    keel_calling = "fi_close";
    keel_rank_wait(has_no_messages, endpoint);

    for (int direction = 0; direction < KEEL_FI_DIRECTIONS; direction++)
        if (endpoint->lanes[direction].cq)
            endpoint->lanes[direction].cq->users--;
    if (endpoint->av)
        endpoint->av->users--;
    if (endpoint->eq)
        endpoint->eq->users--;
    endpoint->domain->users--;
    keel_list_remove(&endpoint->link);
    free(endpoint);
    return keel_fi_leave(0);
}

static int bind_cq(struct keel_fi_endpoint *endpoint, struct keel_fi_cq *cq, uint64_t flags)
{
    if (flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION) || !(flags & (FI_TRANSMIT | FI_RECV)))
        return KEEL_FI_FAIL(FI_EBADFLAGS, "a completion queue is bound with FI_TRANSMIT, FI_RECV or both");
    if (cq->domain != endpoint->domain)
        return KEEL_FI_FAIL(FI_EDOMAIN, "the completion queue is another domain's");
    for (int direction = 0; direction < KEEL_FI_DIRECTIONS; direction++)
        if (flags & direction_flags[direction] && endpoint->lanes[direction].cq)
            return KEEL_FI_FAIL(FI_EINVAL, "the endpoint has a completion queue for that direction already");
    for (int direction = 0; direction < KEEL_FI_DIRECTIONS; direction++) {
        if (flags & direction_flags[direction]) {
            endpoint->lanes[direction].cq = cq;
            endpoint->lanes[direction].selective = flags & FI_SELECTIVE_COMPLETION;
            cq->users++;
        }
    }
    return 0;
}

static int bind_av(struct keel_fi_endpoint *endpoint, struct keel_fi_av *av)
{
    if (av->domain != endpoint->domain)
        return KEEL_FI_FAIL(FI_EDOMAIN, "the address vector is another domain's");
    if (endpoint->av)
        return KEEL_FI_FAIL(FI_EINVAL, "the endpoint has an address vector already");
    endpoint->av = av;
    av->users++;
    return 0;
}

static int bind_eq(struct keel_fi_endpoint *endpoint, struct keel_fi_eq *eq)
{
    if (endpoint->eq || eq->fabric != endpoint->domain->fabric)
        return KEEL_FI_FAIL(FI_EINVAL, "an endpoint is bound to one event queue of its fabric");
    endpoint->eq = eq;
    eq->users++;
    return 0;
}

static int bind_endpoint(struct fid *fid, struct fid *other, uint64_t flags)
{
    struct keel_fi_endpoint *endpoint = KEEL_FI(endpoint, fid);
    const size_t kind = other ? other->fclass : FI_CLASS_UNSPEC;
    keel_rank_enter();
    if (kind == FI_CLASS_EQ) /* only a join needs it, so it may come late */
        return keel_fi_leave(bind_eq(endpoint, KEEL_FI(eq, other)));
    if (endpoint->enabled)
        return keel_fi_leave(KEEL_FI_FAIL(FI_EOPBADSTATE, "the endpoint is enabled already"));
    if (kind == FI_CLASS_CQ)
        return keel_fi_leave(bind_cq(endpoint, KEEL_FI(cq, other), flags));
    if (kind == FI_CLASS_AV)
        return keel_fi_leave(bind_av(endpoint, KEEL_FI(av, other)));
    return keel_fi_leave(KEEL_FI_FAIL(FI_EINVAL, "an endpoint is bound to queues and an address vector"));
}

static int enable(struct keel_fi_endpoint *endpoint)
{
    if (!endpoint->av)
        return KEEL_FI_FAIL(FI_ENOAV, "bind an address vector first");
    if (!endpoint->lanes[KEEL_FI_TX].cq && !endpoint->lanes[KEEL_FI_RX].cq)
        return KEEL_FI_FAIL(FI_ENOCQ, "bind a completion queue first");
    endpoint->enabled = true;
    return 0;
}

static int access_default_flags(struct keel_fi_endpoint *endpoint, uint64_t *flags, bool set)
{
    if (!flags || !(*flags & FI_TRANSMIT) == !(*flags & FI_RECV))
        return KEEL_FI_FAIL(FI_EINVAL, "give either FI_TRANSMIT or FI_RECV");
    const enum keel_fi_direction direction = *flags & FI_TRANSMIT ? KEEL_FI_TX : KEEL_FI_RX;
    const uint64_t wanted = *flags & ~direction_flags[direction];
    if (!set)
        *flags = endpoint->lanes[direction].flags;
    else if (wanted & ~allowed_flags[direction])
        return -FI_EBADFLAGS;
    else
        endpoint->lanes[direction].flags = wanted;
    return 0;
}

static int control_endpoint(struct fid *fid, int command, void *argument)
{
    struct keel_fi_endpoint *endpoint = KEEL_FI(endpoint, fid);
    keel_rank_enter();
    if (command == FI_ENABLE)
        return keel_fi_leave(enable(endpoint));
    if (command == FI_GETOPSFLAG || command == FI_SETOPSFLAG)
        return keel_fi_leave(access_default_flags(endpoint, argument, command == FI_SETOPSFLAG));
    return keel_fi_leave(keel_fi_no_control(fid, command, argument));
}

static int get_name(fid_t fid, void *buffer, size_t *bytes)
{
    const struct keel_fi_address *address = &KEEL_FI(endpoint, fid)->address;
    if (!bytes)
        return -FI_EINVAL;
    const size_t room = buffer ? *bytes : 0;
    if (room)
        memcpy(buffer, address, keel_min(room, sizeof *address));
    *bytes = sizeof *address;
    return room < sizeof *address ? -FI_ETOOSMALL : 0;
}

static int set_option(fid_t fid, int level, int name, const void *value, size_t bytes)
{
    (void)fid, (void)level, (void)name, (void)value, (void)bytes;
    return -FI_ENOPROTOOPT;
}

/* The type is libfabric's. NOLINTNEXTLINE(readability-non-const-parameter) */
static int get_option(fid_t fid, int level, int name, void *value, size_t *bytes)
{
    (void)bytes;
    return set_option(fid, level, name, value, 0);
}

KEEL_FI_REFUSE(static int tx_context(struct fid_ep *ep, int index, struct fi_tx_attr *attr,
                                     struct fid_ep **made, void *context))
KEEL_FI_REFUSE(static int rx_context(struct fid_ep *ep, int index, struct fi_rx_attr *attr,
                                     struct fid_ep **made, void *context))
KEEL_FI_REFUSE(static ssize_t size_left(struct fid_ep *ep))
KEEL_FI_REFUSE(static int set_name(fid_t fid, void *address, size_t bytes))
KEEL_FI_REFUSE(static int get_peer(struct fid_ep *ep, void *address, size_t *bytes))
KEEL_FI_REFUSE(static int cm_connect(struct fid_ep *ep, const void *address, const void *data, size_t bytes))
KEEL_FI_REFUSE(static int cm_listen(struct fid_pep *pep))
KEEL_FI_REFUSE(static int cm_accept(struct fid_ep *ep, const void *data, size_t bytes))
KEEL_FI_REFUSE(static int cm_reject(struct fid_pep *pep, fid_t request, const void *data, size_t bytes))
KEEL_FI_REFUSE(static int cm_shutdown(struct fid_ep *ep, uint64_t flags))

static struct fi_ops object_ops = KEEL_FI_OBJECT_OPS(close_endpoint, bind_endpoint, control_endpoint);

static struct fi_ops_ep endpoint_ops = {
    .size = sizeof endpoint_ops,
    .cancel = keel_fi_cancel,
    .getopt = get_option,
    .setopt = set_option,
    .tx_ctx = tx_context,
    .rx_ctx = rx_context,
    .rx_size_left = size_left,
    .tx_size_left = size_left,
};

static struct fi_ops_cm connection_ops = {
    .size = sizeof connection_ops,
    .setname = set_name,
    .getname = get_name,
    .getpeer = get_peer,
    .connect = cm_connect,
    .listen = cm_listen,
    .accept = cm_accept,
    .reject = cm_reject,
    .shutdown = cm_shutdown,
    .join = keel_fi_join,
};

int keel_fi_endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **made,
                          void *context)
{
    if (!info || !made || (info->ep_attr && info->ep_attr->type != FI_EP_RDM))
        return KEEL_FI_FAIL(FI_EINVAL, "an endpoint is of the type FI_EP_RDM");
    const uint64_t tx_flags = info->tx_attr ? info->tx_attr->op_flags : 0;
    const uint64_t rx_flags = info->rx_attr ? info->rx_attr->op_flags : 0;
    if (tx_flags & ~KEEL_FI_SEND_FLAGS || rx_flags & ~KEEL_FI_RECV_FLAGS)
        return KEEL_FI_FAIL(FI_EBADFLAGS, "op_flags has a flag that the provider does not offer");
    struct keel_fi_endpoint *endpoint = malloc(sizeof *endpoint);
    if (!endpoint)
        return -FI_ENOMEM;
    *endpoint = (struct keel_fi_endpoint){
        .fid = {.fid = {FI_CLASS_EP, context, &object_ops},
                .ops = &endpoint_ops,
                .cm = &connection_ops,
                .msg = &keel_fi_message_ops,
                .rma = &keel_fi_no_rma,
                .tagged = &keel_fi_no_tagged,
                .atomic = &keel_fi_no_atomic,
                .collective = &keel_fi_collective_ops},
        .domain = KEEL_FI(domain, domain),
        .directed = info->caps & FI_DIRECTED_RECV,
        .lanes = {[KEEL_FI_TX].flags = tx_flags, [KEEL_FI_RX].flags = rx_flags},
    };
    keel_list_init(&endpoint->messages);
    keel_list_init(&endpoint->groups);
    *made = &endpoint->fid;
    keel_rank_enter();
    take_port(endpoint);
    endpoint->domain->users++;
    return keel_fi_leave(0);
}
