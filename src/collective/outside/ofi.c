/* The driver for libfabric's collectives: an endpoint of its own, with an address set for each team. */
#include "collective/outside/driver.h"

#ifdef KEEL_HAVE_OFI

#include <rdma/fi_collective.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>

#include "transport/library.h"

#define CALLED(X) X(fi_getinfo) X(fi_dupinfo) X(fi_freeinfo) X(fi_fabric) X(fi_strerror)

KEEL_SYMBOLS(CALLED);

/* Beyond the size of its buffers, ofi_rxm reports success with wrong data. */
enum { MOST_BYTES = 16384 };
#define BUFFER_SETTING "!FI_OFI_RXM_BUFFER_SIZE=16384"

enum { NAME_BYTES = 256, SET = 0, CHANNEL = 1 };

_Static_assert(sizeof(struct fi_context2) <= sizeof((struct keel_outside_run *)0)->scratch,
               "a run is its own context");

static struct {
    struct fi_info *offers, *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *vector;
    struct fid_eq *events;
    struct fid_cq *completions;
    struct fid_ep *endpoint;
    fi_addr_t *addresses; /* of the job's ranks */
} ofi;

static enum keel_status outcome(ssize_t result, const char *deed, struct keel_error *why)
{
    if (result >= 0)
        return KEEL_OK;
    return keel_fail(
        why, KEEL_ERR_SYSTEM,
        "libfabric cannot %s: %s; set FI_LOG_LEVEL=warn to learn more, or leave ofi out of --collectives",
        deed, lib.fi_strerror((int)-result));
}

static enum keel_status ofi_load(struct keel_error *why)
{
    struct keel_library library = keel_libfabric;
    library.symbols = symbols;
    library.symbol_count = KEEL_COUNT_OF(symbols);
    if (keel_library_load(&keel_libfabric, why) || keel_library_load(&library, why))
        return why->status;
    struct fi_info *hints = lib.fi_dupinfo(NULL);
    if (!hints)
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "out of memory");
    hints->caps = FI_MSG | FI_COLLECTIVE;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->control_progress = hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    lib.fi_getinfo(FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION), NULL, NULL, 0, hints, &ofi.offers);
    lib.fi_freeinfo(hints);
    keel_library_outlive_exit(&keel_libfabric);
    return KEEL_OK;
}

/* Only this one has been seen to give right results. */
static bool suits(const struct fi_info *info, const char *interface)
{
    return !strcmp(info->fabric_attr->prov_name, "tcp;ofi_rxm") && info->addr_format == FI_SOCKADDR_IN &&
           (getenv("FI_TCP_IFACE") || !strcmp(info->domain_attr->name, interface));
}

static int open_endpoint(size_t ranks)
{
    int result = lib.fi_fabric(ofi.info->fabric_attr, &ofi.fabric, NULL);
    if (!result)
        result = fi_eq_open(ofi.fabric, &(struct fi_eq_attr){.wait_obj = FI_WAIT_NONE}, &ofi.events, NULL);
    if (!result)
        result = fi_domain(ofi.fabric, ofi.info, &ofi.domain, NULL);
    if (!result)
        result = fi_cq_open(ofi.domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_CONTEXT},
                            &ofi.completions, NULL);
    if (!result)
        result = fi_av_open(ofi.domain, &(struct fi_av_attr){.type = FI_AV_TABLE, .count = ranks},
                            &ofi.vector, NULL);
    if (!result)
        result = fi_endpoint(ofi.domain, ofi.info, &ofi.endpoint, NULL);
    struct fid *const parts[] = {result ? NULL : &ofi.events->fid, result ? NULL : &ofi.vector->fid};
    for (size_t i = 0; i < KEEL_COUNT_OF(parts) && !result; i++)
        result = fi_ep_bind(ofi.endpoint, parts[i], 0);
    if (!result)
        result = fi_ep_bind(ofi.endpoint, &ofi.completions->fid, FI_TRANSMIT | FI_RECV);
    return result ? result : fi_enable(ofi.endpoint);
}

static enum keel_status learn_addresses(struct keel_outside_setup *setup, char (*names)[NAME_BYTES],
                                        struct keel_error *why)
{
    char name[NAME_BYTES] = {0};
    if (outcome(fi_getname(&ofi.endpoint->fid, name, &(size_t){sizeof name}), "name its endpoint", why) ||
        keel_outside_allgather(setup, name, names, sizeof name, why))
        return why->status;
    for (int rank = 0; rank < setup->everyone.local.size; rank++)
        if (fi_av_insert(ofi.vector, names[rank], 1, &ofi.addresses[rank], 0, NULL) != 1)
            return outcome(-FI_EADDRNOTAVAIL, "take a rank's address", why);
    return KEEL_OK;
}

static enum keel_status ofi_connect(struct keel_outside_setup *setup, struct keel_error *why)
{
    const size_t ranks = (size_t)setup->everyone.local.size;
    const char *interface = setup->interface ? setup->interface : "lo";
    for (ofi.info = ofi.offers; ofi.info && !suits(ofi.info, interface);)
        ofi.info = ofi.info->next;
    if (!ofi.info)
        return keel_fail(why, KEEL_ERR_UNSUPPORTED,
                         "libfabric has no provider tcp;ofi_rxm with collectives on %s; see fi_info -c "
                         "FI_COLLECTIVE, and check FI_PROVIDER",
                         interface);
    if (outcome(open_endpoint(ranks), "open an endpoint for collectives", why))
        return why->status;
    ofi.addresses = calloc(ranks, sizeof *ofi.addresses);
    void *names = calloc(ranks, NAME_BYTES);
    const enum keel_status status =
        ofi.addresses && names ? learn_addresses(setup, names, why)
                               : keel_fail(why, KEEL_ERR_NO_MEMORY, "no memory for the ranks' addresses");
    free(names);
    return status;
}

/* A broadcast that the members do not divide writes past its buffer. */
static enum keel_verdict ofi_query(const struct keel_query *query)
{
    if (query->kind == KEEL_REDUCE)
        return KEEL_DECLINED_KIND;
    if (query->kind == KEEL_ALLREDUCE && !keel_query_is_plain(query))
        return KEEL_DECLINED_OPERATION;
    if (query->bytes > MOST_BYTES || (query->kind == KEEL_BCAST && query->bytes % (size_t)query->members))
        return KEEL_DECLINED_SIZE;
    return KEEL_TAKEN;
}

static int begin_join(struct keel_outside_group *group)
{
    const fi_addr_t first = ofi.addresses[group->ranks[0]];
    struct fi_av_set_attr attributes = {
        .count = (size_t)group->size, .start_addr = first, .end_addr = first, .stride = 1};
    struct fid_av_set *set = NULL;
    struct fid_mc *channel = NULL;
    fi_addr_t members;
    int result = fi_av_set(ofi.vector, &attributes, &set, NULL);
    for (int member = 1; member < group->size && !result; member++)
        result = fi_av_set_insert(set, ofi.addresses[group->ranks[member]]);
    if (!result)
        result = fi_av_set_addr(set, &members);
    if (!result)
        result = fi_join_collective(ofi.endpoint, members, set, 0, &channel, NULL);
    group->handles[SET] = set;
    group->handles[CHANNEL] = channel;
    return result;
}

static enum keel_status ofi_join(struct keel_outside_group *group, struct keel_error *why)
{
    if (!group->handles[SET])
        return outcome(begin_join(group), "begin to join a group", why);
    struct fi_eq_err_entry entry[2]; /* room for the longest, in any version */
    uint32_t event;
    const ssize_t result = fi_eq_read(ofi.events, &event, entry, sizeof entry, 0);
    group->joined = result >= 0 && event == FI_JOIN_COMPLETE;
    return result == -FI_EAGAIN ? KEEL_OK : outcome(result, "join a group", why);
}

static void ofi_leave(struct keel_outside_group *group)
{
    fi_close(&((struct fid_mc *)group->handles[CHANNEL])->fid);
    fi_close(&((struct fid_av_set *)group->handles[SET])->fid);
}

static ssize_t post_allreduce(struct keel_outside_run *run, fi_addr_t members)
{
    static const enum fi_op operations[] = {
        [KEEL_MAX] = FI_MAX,   [KEEL_MIN] = FI_MIN,  [KEEL_SUM] = FI_SUM,   [KEEL_PROD] = FI_PROD,
        [KEEL_LAND] = FI_LAND, [KEEL_LOR] = FI_LOR,  [KEEL_LXOR] = FI_LXOR, [KEEL_BAND] = FI_BAND,
        [KEEL_BOR] = FI_BOR,   [KEEL_BXOR] = FI_BXOR};
    static const enum fi_datatype types[] = {
        [KEEL_INT8] = FI_INT8,     [KEEL_INT16] = FI_INT16,   [KEEL_INT32] = FI_INT32,
        [KEEL_INT64] = FI_INT64,   [KEEL_UINT8] = FI_UINT8,   [KEEL_UINT16] = FI_UINT16,
        [KEEL_UINT32] = FI_UINT32, [KEEL_UINT64] = FI_UINT64, [KEEL_FLOAT] = FI_FLOAT,
        [KEEL_DOUBLE] = FI_DOUBLE};
    const struct keel_query *query = run->query;
    return fi_allreduce(ofi.endpoint, run->in, query->bytes / query->element_bytes, NULL, run->out, NULL,
                        members, types[query->element], operations[query->operation], 0, run);
}

static enum keel_status ofi_post(struct keel_outside_run *run, struct keel_error *why)
{
    const struct keel_query *query = run->query;
    const fi_addr_t members = fi_mc_addr(run->group->handles[CHANNEL]);
    ssize_t result;
    if (query->kind == KEEL_BARRIER)
        result = fi_barrier(ofi.endpoint, members, run);
    else if (query->kind == KEEL_BCAST)
        result = fi_broadcast(ofi.endpoint, run->out ? run->out : (void *)run->in, query->bytes, NULL,
                              members, (fi_addr_t)query->root, FI_UINT8, 0, run);
    else
        result = post_allreduce(run, members);
    return result == -FI_EAGAIN ? KEEL_ERR_BUSY : outcome(result, "start a collective", why);
}

static enum keel_status ofi_progress(struct keel_error *why)
{
    struct fi_cq_entry entry;
    ssize_t result;
    while ((result = fi_cq_read(ofi.completions, &entry, 1)) == 1)
        if (entry.op_context)
            ((struct keel_outside_run *)entry.op_context)->done = true;
    struct fi_cq_err_entry error[2] = {0}; /* later versions have a longer one */
    if (result == -FI_EAVAIL && fi_cq_readerr(ofi.completions, error, 0) == 1)
        result = -error->err;
    return result == -FI_EAGAIN ? KEEL_OK : outcome(result, "finish a collective", why);
}

static const char *const settings[] = {
    "IPATH_NO_BACKTRACE=1", "HFI_NO_BACKTRACE=1", "FI_MR_CACHE_MONITOR=disabled", BUFFER_SETTING,
    /* By default it posts tens of MiB of buffers, and takes 10 ms for each step of connecting. */
    "FI_OFI_RXM_MSG_RX_SIZE=128", "FI_OFI_RXM_CM_PROGRESS_INTERVAL=100", NULL};

const struct keel_outside_driver keel_ofi_collectives = {.settings = settings,
                                                         .most_groups =
                                                             250, /* it has 256 ids, and reuses none */
                                                         .load = ofi_load,
                                                         .connect = ofi_connect,
                                                         .query = ofi_query,
                                                         .join = ofi_join,
                                                         .leave = ofi_leave,
                                                         .post = ofi_post,
                                                         .progress = ofi_progress};

#else

static enum keel_status refuse(struct keel_error *why)
{
    return keel_fail(
        why, KEEL_ERR_UNSUPPORTED,
        "this Keel was built without libfabric's headers; install libfabric-dev and build it again");
}

const struct keel_outside_driver keel_ofi_collectives = {.settings = (const char *const[]){NULL},
                                                         .load = refuse};

#endif
