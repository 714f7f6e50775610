/* What libfabric loads, and the answer to fi_getinfo. Neither joins the job, so any process may ask. */
#include <limits.h>
#include <rdma/providers/fi_log.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "fabric/provider.h"

#define PRIMARY_CAPS (FI_MSG | FI_COLLECTIVE)
#define DIRECTIONS (FI_SEND | FI_RECV)
#define REACH (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define DOMAIN_CAPS (REACH | FI_SHARED_AV)
#define TX_CAPS (PRIMARY_CAPS | FI_SEND)
#define RX_CAPS (PRIMARY_CAPS | FI_RECV | FI_DIRECTED_RECV | FI_SOURCE)
#define ALL_CAPS (TX_CAPS | RX_CAPS | DOMAIN_CAPS)

/* The interface has only grown up to this major version, and in ways that a table's `size` guards. */
enum { NEWEST_MAJOR = 2, MOST_OBJECTS = INT_MAX };

static struct fi_provider provider;

void keel_fi_warn(const char *function, int line, const char *format, ...)
{
    if (!fi_log_enabled(&provider, FI_LOG_WARN, FI_LOG_CORE))
        return;
    char text[KEEL_ERROR_TEXT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fi_log(&provider, FI_LOG_WARN, FI_LOG_CORE, function, line, "%s\n", text);
}

/* Each of these names the first hint that cannot be met, or gives NULL. */

static bool is_other_name(const char *name)
{
    return name && strcasecmp(name, KEEL_FI_NAME) != 0;
}

static const char *unmet_of_tx(const struct fi_tx_attr *tx)
{
    return tx->caps & ~ALL_CAPS                     ? "tx_attr->caps"
           : tx->op_flags & ~KEEL_FI_SEND_FLAGS     ? "tx_attr->op_flags"
           : tx->msg_order & ~FI_ORDER_SAS          ? "tx_attr->msg_order"
           : tx->comp_order                         ? "tx_attr->comp_order"
           : tx->inject_size > KEEL_FI_INJECT_BYTES ? "tx_attr->inject_size"
           : tx->size > KEEL_FI_QUEUE_SIZE          ? "tx_attr->size"
           : tx->iov_limit > KEEL_FI_IOV_LIMIT      ? "tx_attr->iov_limit"
           : tx->rma_iov_limit                      ? "tx_attr->rma_iov_limit"
                                                    : NULL;
}

static const char *unmet_of_rx(const struct fi_rx_attr *rx)
{
    return rx->caps & ~ALL_CAPS                 ? "rx_attr->caps"
           : rx->op_flags & ~KEEL_FI_RECV_FLAGS ? "rx_attr->op_flags"
           : rx->msg_order & ~FI_ORDER_SAS      ? "rx_attr->msg_order"
           : rx->comp_order                     ? "rx_attr->comp_order"
           : rx->size > KEEL_FI_QUEUE_SIZE      ? "rx_attr->size"
           : rx->iov_limit > KEEL_FI_IOV_LIMIT  ? "rx_attr->iov_limit"
                                                : NULL;
}

static const char *unmet_of_endpoint(const struct fi_ep_attr *ep)
{
    return ep->type != FI_EP_UNSPEC && ep->type != FI_EP_RDM ? "ep_attr->type"
           : ep->protocol != FI_PROTO_UNSPEC                 ? "ep_attr->protocol"
           : ep->max_msg_size > KEEL_FI_MOST_BYTES           ? "ep_attr->max_msg_size"
           : ep->tx_ctx_cnt > 1 || ep->rx_ctx_cnt > 1        ? "ep_attr's counts of contexts"
           : ep->auth_key_size                               ? "ep_attr->auth_key_size"
                                                             : NULL;
}

static const char *unmet_of_domain(const struct fi_domain_attr *domain)
{
    return is_other_name(domain->name)                              ? "domain_attr->name"
           : domain->control_progress == FI_PROGRESS_AUTO           ? "domain_attr->control_progress"
           : domain->data_progress == FI_PROGRESS_AUTO              ? "domain_attr->data_progress"
           : domain->caps & ~ALL_CAPS                               ? "domain_attr->caps"
           : domain->cq_data_size                                   ? "domain_attr->cq_data_size"
           : domain->cntr_cnt                                       ? "domain_attr->cntr_cnt"
           : domain->max_ep_tx_ctx > 1 || domain->max_ep_rx_ctx > 1 ? "domain_attr's counts of contexts"
           : domain->max_ep_stx_ctx || domain->max_ep_srx_ctx       ? "domain_attr's shared contexts"
           : domain->auth_key_size                                  ? "domain_attr->auth_key_size"
                                                                    : NULL;
}

static const char *unmet(const struct fi_info *hints)
{
    const char *what = hints->caps & ~ALL_CAPS                                         ? "caps"
                       : hints->addr_format != FI_FORMAT_UNSPEC                        ? "addr_format"
                       : hints->src_addr || hints->dest_addr                           ? "an address"
                       : hints->fabric_attr && is_other_name(hints->fabric_attr->name) ? "fabric_attr->name"
                                                                                       : NULL;
    if (!what && hints->tx_attr)
        what = unmet_of_tx(hints->tx_attr);
    if (!what && hints->rx_attr)
        what = unmet_of_rx(hints->rx_attr);
    if (!what && hints->ep_attr)
        what = unmet_of_endpoint(hints->ep_attr);
    if (!what && hints->domain_attr)
        what = unmet_of_domain(hints->domain_attr);
    return what;
}

/* A capability that changes what a call means is given only to a program that asks for it. */
static uint64_t grant(const struct fi_info *hints)
{
    if (!hints)
        return ALL_CAPS;
    uint64_t caps = hints->caps | REACH;
    if (hints->rx_attr)
        caps |= hints->rx_attr->caps & (FI_DIRECTED_RECV | FI_SOURCE);
    if (!(caps & PRIMARY_CAPS))
        caps |= PRIMARY_CAPS;
    return caps & DIRECTIONS ? caps : caps | DIRECTIONS;
}

/* Field by field, since the running libfabric's structures may be longer than those of these headers. */
static void describe_endpoint(struct fi_info *info, const struct fi_info *hints)
{
    info->ep_attr->type = FI_EP_RDM;
    info->ep_attr->max_msg_size = KEEL_FI_MOST_BYTES;
    info->ep_attr->tx_ctx_cnt = info->ep_attr->rx_ctx_cnt = 1;
    info->tx_attr->caps = info->caps & TX_CAPS;
    info->rx_attr->caps = info->caps & RX_CAPS;
    info->tx_attr->op_flags = hints && hints->tx_attr ? hints->tx_attr->op_flags : 0;
    info->rx_attr->op_flags = hints && hints->rx_attr ? hints->rx_attr->op_flags : 0;
    info->tx_attr->msg_order = info->rx_attr->msg_order = FI_ORDER_SAS;
    info->tx_attr->size = info->rx_attr->size = KEEL_FI_QUEUE_SIZE;
    info->tx_attr->iov_limit = info->rx_attr->iov_limit = KEEL_FI_IOV_LIMIT;
    info->tx_attr->inject_size = KEEL_FI_INJECT_BYTES;
}

static void describe_domain(struct fi_domain_attr *domain, const struct fi_domain_attr *wanted)
{
    domain->threading = wanted && wanted->threading ? wanted->threading : FI_THREAD_SAFE;
    domain->av_type = wanted && wanted->av_type ? wanted->av_type : FI_AV_TABLE;
    domain->control_progress = domain->data_progress = FI_PROGRESS_MANUAL;
    domain->resource_mgmt = FI_RM_ENABLED;
    domain->caps = DOMAIN_CAPS;
    domain->cq_cnt = domain->ep_cnt = domain->tx_ctx_cnt = domain->rx_ctx_cnt = domain->mr_cnt = MOST_OBJECTS;
    domain->max_ep_tx_ctx = domain->max_ep_rx_ctx = 1;
    domain->mr_key_size = sizeof(uint64_t);
    domain->mr_iov_limit = KEEL_FI_IOV_LIMIT;
}

static int get_info(uint32_t version, const char *node, const char *service, uint64_t flags,
                    const struct fi_info *hints, struct fi_info **found)
{
    (void)version, (void)flags;
    const char *what = node || service ? "a node or a service" : hints ? unmet(hints) : NULL;
    if (what) { /* no warning: most who ask want another provider, Keel's own transport among them */
        FI_INFO(&provider, FI_LOG_CORE, "cannot meet the hint: %s\n", what);
        return -FI_ENODATA;
    }
    struct fi_info *info = fi_allocinfo();
    if (!info || !(info->fabric_attr->name = strdup(KEEL_FI_NAME)) ||
        !(info->domain_attr->name = strdup(KEEL_FI_NAME))) {
        fi_freeinfo(info);
        return -FI_ENOMEM;
    }
    info->caps = grant(hints);
    describe_endpoint(info, hints);
    describe_domain(info->domain_attr, hints ? hints->domain_attr : NULL);
    *found = info;
    return 0;
}

static void clean_up(void)
{
}

FI_EXT_INI;

FI_EXT_INI
{
    /* libfabric passes over a provider whose version is below the one that a program asks for. */
    const uint32_t running = fi_version();
    provider.fi_version = FI_MAJOR(running) <= NEWEST_MAJOR ? running : FI_VERSION(NEWEST_MAJOR, UINT16_MAX);
    provider.version = FI_VERSION(KEEL_VERSION_MAJOR, KEEL_VERSION_MINOR);
    provider.name = KEEL_FI_NAME;
    provider.getinfo = get_info;
    provider.fabric = keel_fi_fabric_open;
    provider.cleanup = clean_up;
    return &provider;
}
