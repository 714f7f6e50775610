/* The measurement of link.h on bare libfabric: a reliable datagram endpoint of the provider that Keel
 * chooses.
 *
 *     link_ofi SIDE DEVICE */
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

#include "link.h"

static struct fid_ep *endpoint;
static struct fid_cq *queue;
static fi_addr_t peer;
static int unfinished;

static void progress(void)
{
    struct fi_cq_entry entries[WINDOW];
    const ssize_t count = fi_cq_read(queue, entries, WINDOW);
    require(count > 0 || count == -FI_EAGAIN, "a message");
    unfinished -= count > 0 ? (int)count : 0;
}

static void start_send(void *message, size_t bytes)
{
    ssize_t result;
    while ((result = fi_send(endpoint, message, bytes, NULL, peer, NULL)) == -FI_EAGAIN)
        progress();
    require(!result, "sending");
    unfinished++;
}

static void start_receive(void *message, size_t bytes)
{
    require(!fi_recv(endpoint, message, bytes, NULL, FI_ADDR_UNSPEC, NULL), "receiving");
    unfinished++;
}

static void finish_all(void)
{
    while (unfinished)
        progress();
}

static struct fi_info *choose_provider(const char *device)
{
    struct fi_info *hints = fi_allocinfo(), *found = NULL, *best = NULL;
    hints->caps = FI_MSG;
    hints->addr_format = FI_SOCKADDR_IN;
    hints->ep_attr->type = FI_EP_RDM;
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->control_progress = hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    fi_getinfo(FI_VERSION(1, 11), NULL, NULL, 0, hints, &found);
    for (; found; found = found->next)
        if (strcmp(found->domain_attr->name, device) == 0 &&
            (!best || strchr(best->fabric_attr->prov_name, ';')))
            best = found;
    require(best != NULL, "finding a provider");
    return best;
}

int main(int count, char **arguments)
{
    require(count == 3, "reading the side and the device");
    const int side = arguments[1][0] == '1';
    struct fi_info *info = choose_provider(arguments[2]);
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *vector;
    char own[256], other[256];
    size_t own_bytes = sizeof own;
    require(!fi_fabric(info->fabric_attr, &fabric, NULL) && !fi_domain(fabric, info, &domain, NULL) &&
                !fi_av_open(domain, &(struct fi_av_attr){0}, &vector, NULL) &&
                !fi_cq_open(domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_CONTEXT}, &queue, NULL) &&
                !fi_endpoint(domain, info, &endpoint, NULL) && !fi_ep_bind(endpoint, &vector->fid, 0) &&
                !fi_ep_bind(endpoint, &queue->fid, FI_TRANSMIT | FI_RECV) && !fi_enable(endpoint) &&
                !fi_getname(&endpoint->fid, own, &own_bytes),
            "starting libfabric");
    swap_addresses(side, own, own_bytes, other, sizeof other);
    require(fi_av_insert(vector, other, 1, &peer, 0, NULL) == 1, "connecting");
    measure(side);
    swap_addresses(side, own, own_bytes, other,
                   sizeof other); /* neither leaves before the other has finished */
    fflush(stdout);
    _exit(EXIT_SUCCESS);
}
