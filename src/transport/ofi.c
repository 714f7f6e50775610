/* The driver for libfabric: one reliable datagram endpoint, with messages and RMA. */
#include "transport/driver.h"

#ifdef KEEL_HAVE_OFI

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>

#include "transport/library.h"

/* The rest of the interface is inline, and calls through the objects' own tables. */
#define OFI_SYMBOLS(X) \
    X(fi_version)      \
    X(fi_getinfo)      \
    X(fi_dupinfo)      \
    X(fi_freeinfo)     \
    X(fi_fabric)       \
    X(fi_strerror)

KEEL_SYMBOLS(OFI_SYMBOLS);

enum { LEAST_MAJOR = 1, LEAST_MINOR = 11 };
enum { POSTED_INBOXES = 8, INBOXES = 128, COMPLETIONS_PER_READ = 8, LEAST_RETAINED_BYTES = 8192 };

/* A receive. ofi_rxm reports some failures twice, so inboxes are used in turn: the second report then finds
 * one that is not posted. */
struct inbox {
    struct fi_context2 context;
    struct keel_parcel *parcel; /* NULL unless it is posted */
};

_Static_assert(sizeof(struct fi_context2) <= sizeof((struct keel_driver_operation *)0)->scratch,
               "an operation is its own context");

struct ofi {
    struct keel_driver driver;
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *vector;
    struct fid_wait *wait_set; /* or NULL */
    struct fid_cq *queue;
    struct fid_ep *endpoint;
    int fd;
    uint64_t keys; /* that have been asked for */
    unsigned posted, turn;
    struct inbox inboxes[INBOXES];
    fi_addr_t peers[];
};

static void version(unsigned *major, unsigned *minor)
{
    *major = FI_MAJOR(lib.fi_version());
    *minor = FI_MINOR(lib.fi_version());
}

static const char *const family[] = {"libfabric", "libibverbs", "librdmacm", "libmlx",
                                     "libefa",    "libpsm2",    NULL};

const struct keel_library keel_libfabric = {.title = "libfabric",
                                            .soname = "libfabric.so.1",
                                            .setting = "KEEL_OFI_LIBRARY",
                                            .package = "libfabric1",
                                            .family = family,
                                            .least_major = LEAST_MAJOR,
                                            .least_minor = LEAST_MINOR,
                                            .version = version,
                                            .symbols = symbols,
                                            .symbol_count = KEEL_COUNT_OF(symbols)};

static struct ofi *ofi_of(struct keel_driver *driver)
{
    return KEEL_CONTAINER_OF(driver, struct ofi, driver);
}

static void post_inboxes(struct ofi *ofi)
{
    while (ofi->posted < POSTED_INBOXES) {
        struct inbox *inbox = &ofi->inboxes[ofi->turn++ % INBOXES];
        if (inbox->parcel)
            continue;
        struct keel_parcel *parcel = keel_carrier_parcel(ofi->driver.carrier, KEEL_PACKET_MAX_BODY);
        if (!parcel)
            return;
        if (fi_recv(ofi->endpoint, parcel->room, sizeof(struct keel_label) + KEEL_PACKET_MAX_BODY, NULL,
                    FI_ADDR_UNSPEC, &inbox->context)) {
            keel_carrier_recycle(ofi->driver.carrier, parcel);
            return;
        }
        inbox->parcel = parcel;
        ofi->posted++;
    }
}

/* A long packet keeps the buffer that it arrived in. */
static void empty_inbox(struct ofi *ofi, struct inbox *inbox, size_t received_bytes)
{
    struct keel_carrier *carrier = ofi->driver.carrier;
    struct keel_parcel *parcel = inbox->parcel;
    if (!parcel)
        return;
    inbox->parcel = NULL;
    ofi->posted--;
    if (received_bytes >= sizeof(struct keel_label)) {
        struct keel_packet *packet = &parcel->packet;
        packet->body = parcel->room + sizeof(struct keel_label);
        packet->bytes = received_bytes - sizeof(struct keel_label);
        if (packet->bytes >= LEAST_RETAINED_BYTES) {
            keel_carrier_arrived(carrier, parcel->room, parcel);
            return;
        }
        keel_carrier_arrived(carrier, parcel->room, keel_carrier_copy(carrier, packet->body, packet->bytes));
    }
    keel_carrier_recycle(carrier, parcel);
}

static void complete(struct ofi *ofi, void *context, size_t bytes, bool succeeded)
{
    if ((uintptr_t)context - (uintptr_t)ofi->inboxes < sizeof ofi->inboxes)
        empty_inbox(ofi, context, succeeded ? bytes : 0);
    else if (context)
        keel_carrier_done(ofi->driver.carrier, context, succeeded);
}

static void ofi_progress(struct keel_driver *driver)
{
    struct ofi *ofi = ofi_of(driver);
    struct fi_cq_msg_entry entries[COMPLETIONS_PER_READ];
    post_inboxes(ofi);
    const ssize_t count = fi_cq_read(ofi->queue, entries, COMPLETIONS_PER_READ);
    for (ssize_t i = 0; i < count; i++)
        complete(ofi, entries[i].op_context, entries[i].len, true);
    if (count != -FI_EAVAIL)
        return;
    struct fi_cq_err_entry error[2] = {0}; /* later versions have a longer one */
    if (fi_cq_readerr(ofi->queue, error, 0) == 1)
        complete(ofi, error->op_context, 0, false);
}

static ssize_t start_access(struct ofi *ofi, struct keel_driver_operation *operation)
{
    const struct iovec local = {operation->local, operation->bytes};
    struct fi_rma_iov remote = {.addr = operation->remote->address, .len = operation->bytes};
    memcpy(&remote.key, operation->remote->key, sizeof remote.key);
    const struct fi_msg_rma access = {.msg_iov = &local,
                                      .iov_count = 1,
                                      .addr = ofi->peers[operation->peer],
                                      .rma_iov = &remote,
                                      .rma_iov_count = 1,
                                      .context = operation};
    if (operation->kind == KEEL_OPERATION_READ)
        return fi_readmsg(ofi->endpoint, &access, FI_COMPLETION);
    return fi_writemsg(ofi->endpoint, &access, FI_COMPLETION | FI_DELIVERY_COMPLETE);
}

static enum keel_send_outcome ofi_post(struct keel_driver *driver, struct keel_driver_operation *operation)
{
    struct ofi *ofi = ofi_of(driver);
    const struct iovec parts[] = {{&operation->label, sizeof operation->label},
                                  {operation->local, operation->bytes}};
    const ssize_t result = operation->kind == KEEL_OPERATION_SEND
                               ? fi_sendv(ofi->endpoint, parts, NULL, operation->bytes ? 2 : 1,
                                          ofi->peers[operation->peer], operation)
                               : start_access(ofi, operation);
    if (result == -FI_EAGAIN)
        return KEEL_SEND_FULL;
    return result ? KEEL_SEND_BROKEN : KEEL_SENT;
}

static int ofi_arm(struct keel_driver *driver)
{
    struct ofi *ofi = ofi_of(driver);
    struct fid *queue = &ofi->queue->fid;
    ofi_progress(driver);
    if (ofi->wait_set)
        return fi_wait(ofi->wait_set, 0) == -FI_ETIMEDOUT ? ofi->fd : -1;
    return fi_trywait(ofi->fabric, &queue, 1) == FI_SUCCESS ? ofi->fd : -1;
}

static enum keel_status ofi_connect(struct keel_driver *driver, int peer, const void *address, size_t bytes,
                                    struct keel_error *why)
{
    struct ofi *ofi = ofi_of(driver);
    if (bytes != ofi->info->src_addrlen && ofi->info->src_addrlen && ofi->info->addr_format != FI_ADDR_STR)
        return keel_fail(
            why, KEEL_ERR_UNSUPPORTED,
            "its address does not suit the provider %s; set FI_PROVIDER to one that all hosts have",
            ofi->info->fabric_attr->prov_name);
    if (ofi->peers[peer] != FI_ADDR_NOTAVAIL)
        fi_av_remove(ofi->vector, &ofi->peers[peer], 1, 0);
    if (fi_av_insert(ofi->vector, address, 1, &ofi->peers[peer], 0, NULL) == 1)
        return KEEL_OK;
    ofi->peers[peer] = FI_ADDR_NOTAVAIL;
    return keel_fail(why, KEEL_ERR_SYSTEM,
                     "libfabric refuses its address; set FI_LOG_LEVEL=warn to learn more");
}

static bool ofi_has_rdma(struct keel_driver *driver, int peer)
{
    (void)peer;
    return driver->on_device;
}

static bool ofi_expose(struct keel_driver *driver, void *start, size_t bytes, bool writable,
                       struct keel_region *region)
{
    struct ofi *ofi = ofi_of(driver);
    const int mode = ofi->info->domain_attr->mr_mode;
    struct fid_mr *memory;
    if (fi_mr_reg(ofi->domain, start, bytes, writable ? FI_REMOTE_WRITE : FI_REMOTE_READ, 0, ++ofi->keys, 0,
                  &memory, NULL))
        return false;
    if (mode & FI_MR_ENDPOINT && (fi_mr_bind(memory, &ofi->endpoint->fid, 0) || fi_mr_enable(memory))) {
        fi_close(&memory->fid);
        return false;
    }
    const uint64_t key = fi_mr_key(memory);
    *region = (struct keel_region){
        memory, {.address = mode & FI_MR_VIRT_ADDR ? (uintptr_t)start : 0, .key_bytes = sizeof key}};
    memcpy(region->start.key, &key, sizeof key);
    return true;
}

static void ofi_conceal(struct keel_driver *driver, struct keel_region *region)
{
    (void)driver;
    fi_close(&((struct fid_mr *)region->handle)->fid);
}

static size_t ofi_address(struct keel_driver *driver, void *room, size_t room_bytes)
{
    return fi_getname(&ofi_of(driver)->endpoint->fid, room, &room_bytes) ? SIZE_MAX : room_bytes;
}

static void ofi_close(struct keel_driver *driver)
{
    struct ofi *ofi = ofi_of(driver);
    void *const objects[] = {ofi->endpoint, ofi->queue, ofi->wait_set, ofi->vector, ofi->domain, ofi->fabric};
    for (size_t i = 0; i < KEEL_COUNT_OF(objects); i++)
        if (objects[i])
            fi_close(objects[i]); /* each begins with its fid */
    for (int i = 0; i < INBOXES; i++)
        if (ofi->inboxes[i].parcel)
            keel_carrier_recycle(driver->carrier, ofi->inboxes[i].parcel);
    if (ofi->info)
        lib.fi_freeinfo(ofi->info);
    free(ofi);
}

enum merit { UNFIT, UNKNOWN, LAYERED_SOCKETS, SOCKETS, DEVICE };

static bool is_one_of(const char *provider, const char *const *names)
{
    const size_t bytes = strcspn(provider, ";");
    while (*names && (strlen(*names) != bytes || strncmp(provider, *names, bytes) != 0))
        names++;
    return *names;
}

/* TCP under ofi_rxm is slower and larger than the providers that do without, and never ends some sends to a
 * dead peer. */
static enum merit merit_of(const struct fi_info *info, const char *interface)
{
    static const char *const devices[] = {"verbs", "efa", "cxi", "opx", "psm2", "gni", NULL};
    static const char *const sockets[] = {"tcp", "net", NULL};
    const char *provider = info->fabric_attr->prov_name;
    if (info->ep_attr->max_msg_size < sizeof(struct keel_label) + KEEL_PACKET_MAX_BODY)
        return UNFIT;
    if (is_one_of(provider, devices) && !strstr(provider, "ofi_rxd"))
        return DEVICE;
    if (!is_one_of(provider, sockets))
        return getenv("FI_PROVIDER") ? UNKNOWN : UNFIT;
    if (interface && !getenv("FI_TCP_IFACE") && !getenv("FI_NET_IFACE") &&
        strcmp(info->domain_attr->name, interface) != 0)
        return UNFIT;
    return strchr(provider, ';') ? LAYERED_SOCKETS : SOCKETS;
}

static enum keel_status choose_provider(struct ofi *ofi, const char *interface, struct keel_error *why)
{
    struct fi_info *hints = lib.fi_dupinfo(NULL), *found = NULL, *best = NULL;
    if (!hints)
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "out of memory");
    hints->caps = FI_MSG | FI_RMA;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->tx_attr->iov_limit = 2;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    hints->domain_attr->control_progress = hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
    lib.fi_getinfo(FI_VERSION(LEAST_MAJOR, LEAST_MINOR), NULL, NULL, 0, hints, &found);

    /* IPv4 first, since a link-local IPv6 address means nothing on another host. */
    unsigned best_score = 1;
    for (struct fi_info *info = found; info; info = info->next) {
        const unsigned score = 2 * merit_of(info, interface) + (info->addr_format != FI_SOCKADDR_IN6);
        if (score > best_score) {
            best = info;
            best_score = score;
        }
    }
    ofi->info = best ? lib.fi_dupinfo(best) : NULL;
    ofi->driver.on_device = best_score / 2 == DEVICE;
    lib.fi_freeinfo(found);
    lib.fi_freeinfo(hints);
    if (!ofi->info)
        return keel_fail(why, KEEL_ERR_UNSUPPORTED,
                         "libfabric has no provider of reliable datagrams with RMA for %s; see fi_info, and "
                         "check FI_PROVIDER",
                         interface ? interface : "any device");
    return KEEL_OK;
}

/* With the provider net, fi_trywait leaves the descriptor readable for ever. A wait set, which later versions
 * no longer have, does not. */
static int open_queue(struct ofi *ofi)
{
    struct fi_cq_attr queue = {.format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD};
    int result = 0;
    if (strcmp(ofi->info->fabric_attr->prov_name, "net") == 0) {
        result = fi_wait_open(ofi->fabric, &(struct fi_wait_attr){.wait_obj = FI_WAIT_FD}, &ofi->wait_set);
        queue.wait_obj = FI_WAIT_SET;
        queue.wait_set = ofi->wait_set;
    }
    if (!result)
        result = fi_cq_open(ofi->domain, &queue, &ofi->queue, NULL);
    return result ? result
                  : fi_control(ofi->wait_set ? &ofi->wait_set->fid : &ofi->queue->fid, FI_GETWAIT, &ofi->fd);
}

static int start_endpoint(struct ofi *ofi, int ranks)
{
    struct fi_av_attr vector = {.type = FI_AV_UNSPEC, .count = (size_t)ranks};
    int result = lib.fi_fabric(ofi->info->fabric_attr, &ofi->fabric, NULL);
    if (!result)
        result = fi_domain(ofi->fabric, ofi->info, &ofi->domain, NULL);
    if (!result)
        result = fi_av_open(ofi->domain, &vector, &ofi->vector, NULL);
    if (!result)
        result = open_queue(ofi);
    if (!result)
        result = fi_endpoint(ofi->domain, ofi->info, &ofi->endpoint, NULL);
    if (!result)
        result = fi_ep_bind(ofi->endpoint, &ofi->vector->fid, 0);
    if (!result)
        result = fi_ep_bind(ofi->endpoint, &ofi->queue->fid, FI_TRANSMIT | FI_RECV);
    return result ? result : fi_enable(ofi->endpoint);
}

static enum keel_status start(struct ofi *ofi, const struct keel_transport_options *options,
                              struct keel_error *why)
{
    enum keel_status status = keel_library_load(&keel_libfabric, why);
    if (!status)
        status = choose_provider(ofi, options->interface, why);
    if (!ofi->info)
        return status;
    const int result = start_endpoint(ofi, options->ranks);
    if (result)
        return keel_fail(why, KEEL_ERR_SYSTEM,
                         "libfabric cannot start its provider %s on %s: %s; choose another with FI_PROVIDER",
                         ofi->info->fabric_attr->prov_name, ofi->info->domain_attr->name,
                         lib.fi_strerror(-result));
    post_inboxes(ofi);
    return KEEL_OK;
}

static enum keel_status ofi_open(struct keel_carrier *carrier, const struct keel_transport_options *options,
                                 struct keel_driver **made, struct keel_error *why)
{
    static const char *const settings[] = {
        /* No signal handlers from the PSM libraries, and no patches in the C library. */
        "IPATH_NO_BACKTRACE=1", "HFI_NO_BACKTRACE=1", "FI_MR_CACHE_MONITOR=disabled",
        /* The pools of ofi_rxm, which every image holds, are a thousand buffers each. */
        "FI_OFI_RXM_BUFFER_SIZE=1024", "FI_OFI_RXM_MSG_RX_SIZE=128", "FI_OFI_RXM_RX_SIZE=1024",
        "FI_OFI_RXM_TX_SIZE=1024",
        /* So is that of tcp, for tagged messages that come early. Keel sends none. */
        "FI_TCP_MAX_RX_SIZE=256",
        /* It crashes if a connection ends in the middle of a message that it has cut into segments. */
        "FI_OFI_RXM_SAR_LIMIT=1024", NULL};
    struct ofi *ofi = calloc(1, sizeof *ofi + (size_t)options->ranks * sizeof *ofi->peers);
    if (!ofi)
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "out of memory");
    ofi->driver.carrier = carrier;
    for (int peer = 0; peer < options->ranks; peer++)
        ofi->peers[peer] = FI_ADDR_NOTAVAIL;
    *made = &ofi->driver;

    enum keel_status status = keel_shelter_enter(settings, why);
    if (status)
        return status;
    status = start(ofi, options, why);
    if (!status)
        keel_library_outlive_exit(&keel_libfabric);
    keel_shelter_leave();
    return status;
}

const struct keel_driver_ops keel_ofi_driver = {.open = ofi_open,
                                                .close = ofi_close,
                                                .address = ofi_address,
                                                .connect = ofi_connect,
                                                .has_rdma = ofi_has_rdma,
                                                .post = ofi_post,
                                                .progress = ofi_progress,
                                                .arm = ofi_arm,
                                                .expose = ofi_expose,
                                                .conceal = ofi_conceal};

#endif
