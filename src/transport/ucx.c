/* The driver for UCX: active messages, and get, put and flush on registered memory. */
#include "transport/driver.h"

#ifdef KEEL_HAVE_UCX

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucp/api/ucp.h>

#include "base/clock.h"
#include "transport/library.h"

#define UCX_SYMBOLS(X)                \
    X(ucp_get_version)                \
    X(ucp_init_version)               \
    X(ucp_cleanup)                    \
    X(ucp_worker_create)              \
    X(ucp_worker_destroy)             \
    X(ucp_worker_get_address)         \
    X(ucp_worker_release_address)     \
    X(ucp_worker_set_am_recv_handler) \
    X(ucp_worker_progress)            \
    X(ucp_worker_get_efd)             \
    X(ucp_worker_arm)                 \
    X(ucp_ep_create)                  \
    X(ucp_ep_close_nbx)               \
    X(ucp_ep_flush_nbx)               \
    X(ucp_ep_print_info)              \
    X(ucp_am_send_nbx)                \
    X(ucp_am_data_release)            \
    X(ucp_mem_map)                    \
    X(ucp_mem_unmap)                  \
    X(ucp_rkey_pack)                  \
    X(ucp_rkey_buffer_release)        \
    X(ucp_ep_rkey_unpack)             \
    X(ucp_rkey_destroy)               \
    X(ucp_get_nbx)                    \
    X(ucp_put_nbx)                    \
    X(ucp_request_check_status)       \
    X(ucp_request_free)               \
    X(ucs_status_string)

KEEL_SYMBOLS(UCX_SYMBOLS);

enum { MESSAGE_ID = 0, LEAST_RETAINED_BYTES = 2048, LEAST_LONG_BYTES = 65536, DEVICES_TEXT_BYTES = 1024 };

#define CLOSE_NS (200 * KEEL_MS)

/* The words of an operation's scratch. */
enum { SCRATCH_DRIVER, SCRATCH_KEY };

struct connection {
    ucp_ep_h endpoint;
    void *opening; /* a flush, which ends when the connection has been made; NULL after that */
    struct keel_driver_operation *leaving; /* see send_short */
};

struct ucx {
    struct keel_driver driver;
    ucp_context_h context;
    ucp_worker_h worker;
    int fd, ranks;
    unsigned requests; /* that have yet to call back */
    bool closing;
    /* Any message but a "short" one makes UCX exchange greetings, and over TCP old versions abort if the peer
     * dies meanwhile. With suitable settings every packet is short. */
    bool short_only;
    unsigned leaving; /* connections with such an operation */
    struct connection peers[];
};

static void version(unsigned *major, unsigned *minor)
{
    unsigned release;
    lib.ucp_get_version(major, minor, &release);
}

static const char *const family[] = {"libucp.", "libuct", "libucs", "libucm", "libibverbs", "libmlx", NULL};

static const struct keel_library library = {.title = "UCX",
                                            .soname = "libucp.so.0",
                                            .setting = "KEEL_UCX_LIBRARY",
                                            .package = "libucx0",
                                            .family = family,
                                            .least_major = 1,
                                            .least_minor = 12,
                                            .version = version,
                                            .symbols = symbols,
                                            .symbol_count = KEEL_COUNT_OF(symbols)};

static struct ucx *ucx_of(struct keel_driver *driver)
{
    return KEEL_CONTAINER_OF(driver, struct ucx, driver);
}

static ucs_status_t on_message(void *argument, const void *header, size_t header_bytes, void *data,
                               size_t bytes, const ucp_am_recv_param_t *details)
{
    struct ucx *ucx = argument;
    struct keel_carrier *carrier = ucx->driver.carrier;
    if (ucx->closing || header_bytes != sizeof(struct keel_label) || bytes > KEEL_PACKET_MAX_BODY ||
        details->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV)
        return UCS_OK;
    const bool retain = details->recv_attr & UCP_AM_RECV_ATTR_FLAG_DATA && bytes >= LEAST_RETAINED_BYTES;
    struct keel_parcel *parcel =
        retain ? keel_carrier_parcel(carrier, 0) : keel_carrier_copy(carrier, data, bytes);
    if (parcel && retain) {
        parcel->packet.body = parcel->retained = data;
        parcel->packet.bytes = bytes;
    }
    keel_carrier_arrived(carrier, header, parcel);
    return parcel && retain ? UCS_INPROGRESS : UCS_OK;
}

static void on_error(void *argument, ucp_ep_h endpoint, ucs_status_t status)
{
    (void)status;
    struct ucx *ucx = argument;
    for (int peer = 0; peer < ucx->ranks; peer++)
        if (ucx->peers[peer].endpoint == endpoint)
            keel_carrier_lost(ucx->driver.carrier, peer);
}

static void on_closed(void *request, ucs_status_t status, void *argument)
{
    (void)status;
    ((struct ucx *)argument)->requests--;
    lib.ucp_request_free(request);
}

static void finish(struct keel_driver_operation *operation, bool succeeded)
{
    const struct ucx *ucx = operation->scratch[SCRATCH_DRIVER];
    if (operation->scratch[SCRATCH_KEY])
        lib.ucp_rkey_destroy(operation->scratch[SCRATCH_KEY]);
    keel_carrier_done(ucx->driver.carrier, operation, succeeded);
}

static void let_go(struct ucx *ucx, struct connection *connection)
{
    struct keel_driver_operation *operation = connection->leaving;
    connection->leaving = NULL;
    ucx->leaving -= operation != NULL;
    if (operation)
        finish(operation, true);
}

static void disconnect(struct ucx *ucx, int peer)
{
    const ucp_request_param_t how = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FIELD_CALLBACK |
                                                     UCP_OP_ATTR_FIELD_USER_DATA,
                                     .flags = UCP_EP_CLOSE_FLAG_FORCE,
                                     .cb.send = on_closed,
                                     .user_data = ucx};
    let_go(ucx, &ucx->peers[peer]);
    const struct connection old = ucx->peers[peer];
    ucx->peers[peer] = (struct connection){0};
    if (!old.endpoint)
        return;
    void *request = lib.ucp_ep_close_nbx(old.endpoint, &how);
    if (old.opening)
        lib.ucp_request_free(old.opening);
    ucx->requests += UCS_PTR_IS_PTR(request);
}

static enum keel_status ucx_connect(struct keel_driver *driver, int peer, const void *address, size_t bytes,
                                    struct keel_error *why)
{
    (void)bytes;
    struct ucx *ucx = ucx_of(driver);
    const ucp_ep_params_t parameters = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                                                      UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                                                      UCP_EP_PARAM_FIELD_ERR_HANDLER,
                                        .address = address,
                                        .err_mode = UCP_ERR_HANDLING_MODE_PEER,
                                        .err_handler = {on_error, ucx}};
    disconnect(ucx, peer);
    const ucs_status_t status = lib.ucp_ep_create(ucx->worker, &parameters, &ucx->peers[peer].endpoint);
    if (status != UCS_OK) {
        ucx->peers[peer].endpoint = NULL;
        return keel_fail(why, KEEL_ERR_SYSTEM, "UCX says: %s; set UCX_LOG_LEVEL=warn to learn more",
                         lib.ucs_status_string(status));
    }
    void *flush = lib.ucp_ep_flush_nbx(ucx->peers[peer].endpoint, &(ucp_request_param_t){0});
    ucx->peers[peer].opening = UCS_PTR_IS_PTR(flush) ? flush : NULL;
    return KEEL_OK;
}

/* Nothing is posted on a connection that is still being made. UCX would queue its greeting there, and may
 * abort if the peer is dead by the time that is sent. */
static bool is_open(struct connection *connection)
{
    if (KEEL_LIKELY(!connection->opening))
        return true;
    if (lib.ucp_request_check_status(connection->opening) == UCS_INPROGRESS)
        return false;
    lib.ucp_request_free(connection->opening);
    connection->opening = NULL;
    return true;
}

/* Over TCP, UCX aborts a process whose memory is being read when the reader dies. Its description of the
 * endpoint is the only way, in all versions, to learn what carries it. */
static bool ucx_has_rdma(struct keel_driver *driver, int peer)
{
    char *text = NULL;
    size_t bytes;
    FILE *stream = driver->on_device ? open_memstream(&text, &bytes) : NULL;
    if (!stream)
        return false;
    lib.ucp_ep_print_info(ucx_of(driver)->peers[peer].endpoint, stream);
    const bool has = fclose(stream) == 0 && strstr(text, " rma_bw") && !strstr(text, "tcp/");
    free(text);
    return has;
}

static void on_done(void *request, ucs_status_t status, void *argument)
{
    struct keel_driver_operation *operation = argument;
    on_closed(request, status, operation->scratch[SCRATCH_DRIVER]);
    finish(operation, status == UCS_OK);
}

static void *start_access(ucp_ep_h endpoint, struct keel_driver_operation *operation,
                          const ucp_request_param_t *how)
{
    const struct keel_remote *remote = operation->remote;
    ucp_rkey_h key;
    const ucs_status_t status = lib.ucp_ep_rkey_unpack(endpoint, remote->key, &key);
    if (status != UCS_OK)
        return UCS_STATUS_PTR(status);
    operation->scratch[SCRATCH_KEY] = key;
    if (operation->kind == KEEL_OPERATION_READ)
        return lib.ucp_get_nbx(endpoint, operation->local, operation->bytes, remote->address, key, how);

    /* A put completes locally. The flush that follows covers both that and its arrival. */
    void *put = lib.ucp_put_nbx(endpoint, operation->local, operation->bytes, remote->address, key,
                                &(ucp_request_param_t){0});
    if (UCS_PTR_IS_ERR(put))
        return put;
    if (put)
        lib.ucp_request_free(put);
    return lib.ucp_ep_flush_nbx(endpoint, how);
}

static ucs_status_t try_short(struct ucx *ucx, int peer, const struct keel_driver_operation *operation)
{
    static const ucp_request_param_t how = {.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL};
    void *result =
        lib.ucp_am_send_nbx(ucx->peers[peer].endpoint, MESSAGE_ID, operation ? &operation->label : NULL,
                            operation ? sizeof operation->label : 0, operation ? operation->local : NULL,
                            operation ? operation->bytes : 0, &how);
    return UCS_PTR_STATUS(result);
}

/* UCX keeps what the socket has no room for without saying so, and refuses the next message until that has
 * left. So a long packet is done only once another has been accepted, if need be an empty one. */
static enum keel_send_outcome send_short(struct ucx *ucx, struct keel_driver_operation *operation)
{
    struct connection *connection = &ucx->peers[operation->peer];
    const ucs_status_t status = try_short(ucx, operation->peer, operation);
    if (status != UCS_OK)
        return status == UCS_ERR_NO_RESOURCE ? KEEL_SEND_FULL : KEEL_SEND_BROKEN;
    let_go(ucx, connection);
    if (operation->bytes < LEAST_LONG_BYTES) {
        finish(operation, true);
    } else {
        connection->leaving = operation;
        ucx->leaving++;
    }
    return KEEL_SENT;
}

static void probe_leaving(struct ucx *ucx)
{
    for (int peer = 0; ucx->leaving && peer < ucx->ranks; peer++)
        if (ucx->peers[peer].leaving && try_short(ucx, peer, NULL) != UCS_ERR_NO_RESOURCE)
            let_go(ucx, &ucx->peers[peer]);
}

static enum keel_send_outcome ucx_post(struct keel_driver *driver, struct keel_driver_operation *operation)
{
    struct ucx *ucx = ucx_of(driver);
    ucp_ep_h endpoint = ucx->peers[operation->peer].endpoint;
    ucp_request_param_t how = {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
                               .cb.send = on_done,
                               .user_data = operation};
    void *request;
    if (!is_open(&ucx->peers[operation->peer]))
        return KEEL_SEND_FULL;
    operation->scratch[SCRATCH_DRIVER] = ucx;
    operation->scratch[SCRATCH_KEY] = NULL;
    if (operation->kind == KEEL_OPERATION_SEND && ucx->short_only)
        return send_short(ucx, operation);
    if (operation->kind == KEEL_OPERATION_SEND) {
        /* UCX 1.13 aborts the sender of a rendezvous if the receiver dies. */
        how.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
        how.flags = UCP_AM_SEND_FLAG_EAGER;
        request = lib.ucp_am_send_nbx(endpoint, MESSAGE_ID, &operation->label, sizeof operation->label,
                                      operation->local, operation->bytes, &how);
    } else {
        request = start_access(endpoint, operation, &how);
    }
    if (UCS_PTR_IS_PTR(request))
        ucx->requests++;
    else
        finish(operation, !request);
    return KEEL_SENT;
}

static void ucx_progress(struct keel_driver *driver)
{
    lib.ucp_worker_progress(ucx_of(driver)->worker);
    probe_leaving(ucx_of(driver));
}

static void ucx_give_back(struct keel_driver *driver, void *retained)
{
    lib.ucp_am_data_release(ucx_of(driver)->worker, retained);
}

static int ucx_arm(struct keel_driver *driver)
{
    const struct ucx *ucx = ucx_of(driver);
    return !lib.ucp_worker_progress(ucx->worker) && lib.ucp_worker_arm(ucx->worker) == UCS_OK ? ucx->fd : -1;
}

static bool ucx_expose(struct keel_driver *driver, void *start, size_t bytes, bool writable,
                       struct keel_region *region)
{
    ucp_context_h context = ucx_of(driver)->context;
    const ucp_mem_map_params_t parameters = {
        .field_mask =
            UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_PROT,
        .address = start,
        .length = bytes,
        .prot = UCP_MEM_MAP_PROT_LOCAL_READ | UCP_MEM_MAP_PROT_LOCAL_WRITE |
                (writable ? UCP_MEM_MAP_PROT_REMOTE_WRITE : UCP_MEM_MAP_PROT_REMOTE_READ)};
    ucp_mem_h memory;
    void *key;
    size_t key_bytes = SIZE_MAX;
    if (lib.ucp_mem_map(context, &parameters, &memory) != UCS_OK)
        return false;
    if (lib.ucp_rkey_pack(context, memory, &key, &key_bytes) == UCS_OK) {
        if (key_bytes <= KEEL_KEY_MAX_BYTES) {
            *region = (struct keel_region){memory, {.address = (uintptr_t)start, .key_bytes = key_bytes}};
            memcpy(region->start.key, key, key_bytes);
        }
        lib.ucp_rkey_buffer_release(key);
    }
    if (!region->handle)
        lib.ucp_mem_unmap(context, memory);
    return region->handle;
}

static void ucx_conceal(struct keel_driver *driver, struct keel_region *region)
{
    lib.ucp_mem_unmap(ucx_of(driver)->context, region->handle);
}

static size_t ucx_address(struct keel_driver *driver, void *room, size_t room_bytes)
{
    ucp_worker_h worker = ucx_of(driver)->worker;
    ucp_address_t *address;
    size_t bytes;
    if (lib.ucp_worker_get_address(worker, &address, &bytes) != UCS_OK)
        return SIZE_MAX;
    if (bytes <= room_bytes)
        memcpy(room, address, bytes);
    lib.ucp_worker_release_address(worker, address);
    return bytes;
}

static void ucx_close(struct keel_driver *driver)
{
    struct ucx *ucx = ucx_of(driver);
    ucx->closing = true;
    for (int peer = 0; peer < ucx->ranks; peer++)
        disconnect(ucx, peer);
    for (const uint64_t end_ns = keel_now_ns() + CLOSE_NS; ucx->requests && keel_now_ns() < end_ns;)
        lib.ucp_worker_progress(ucx->worker);
    if (ucx->worker)
        lib.ucp_worker_destroy(ucx->worker);
    if (ucx->context)
        lib.ucp_cleanup(ucx->context);
    free(ucx);
}

static ucs_status_t start_worker(struct ucx *ucx)
{
    const ucp_params_t context = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                  .features = UCP_FEATURE_AM | UCP_FEATURE_RMA | UCP_FEATURE_WAKEUP};
    const ucp_worker_params_t worker = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                        .thread_mode = UCS_THREAD_MODE_SERIALIZED};
    const ucp_am_handler_param_t handler = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = MESSAGE_ID,
        .flags = UCP_AM_FLAG_WHOLE_MSG,
        .cb = on_message,
        .arg = ucx};
    ucs_status_t status = lib.ucp_init_version(UCP_API_MAJOR, UCP_API_MINOR, &context, NULL, &ucx->context);
    if (status == UCS_OK)
        status = lib.ucp_worker_create(ucx->context, &worker, &ucx->worker);
    if (status == UCS_OK)
        status = lib.ucp_worker_set_am_recv_handler(ucx->worker, &handler);
    return status == UCS_OK ? lib.ucp_worker_get_efd(ucx->worker, &ucx->fd) : status;
}

/* UCX has one list for both kinds of device, so TCP's is named with every RDMA port. Returns whether there
 * is such a port. */
static bool list_devices(const char *interface, char text[DEVICES_TEXT_BYTES])
{
    glob_t ports = {0};
    (void)snprintf(text, DEVICES_TEXT_BYTES, "UCX_NET_DEVICES=%s", interface ? interface : "all");
    const bool found = glob("/sys/class/infiniband/*/ports/*", 0, NULL, &ports) == 0;
    for (size_t i = 0; interface && i < ports.gl_pathc; i++) {
        const char *device = ports.gl_pathv[i] + strlen("/sys/class/infiniband/");
        const size_t used = strlen(text);
        (void)snprintf(text + used, DEVICES_TEXT_BYTES - used, ",%.*s:%s", (int)strcspn(device, "/"), device,
                       strrchr(device, '/') + 1);
    }
    globfree(&ports);
    return found;
}

/* No patches in the C library, no signal handlers and no output. */
#ifdef KEEL_LINK_NETWORKS
#define QUIET_SETTINGS /* too late: UCX would only warn that it has not used them */
#else
#define QUIET_SETTINGS                                                                                  \
    "UCX_MEM_EVENTS=n", "UCX_MEMTYPE_CACHE=n", "UCX_HANDLE_ERRORS=none",                                \
        "UCX_ERROR_SIGNALS=", "UCX_DEBUG_SIGNO=0", "UCX_LOG_LEVEL=fatal", "UCX_WARN_UNUSED_ENV_VARS=n", \
        "UCX_VFS_ENABLE=n",
#endif

static enum keel_status load(struct keel_error *why)
{
    enum keel_status status = keel_shelter_enter((const char *[]){QUIET_SETTINGS NULL}, why);
    if (status)
        return status;
    status = keel_library_load(&library, why);
    keel_shelter_leave();
    return status;
}

static enum keel_status start(struct ucx *ucx, const char *devices, struct keel_error *why)
{
    const char *const settings[] = {
        QUIET_SETTINGS devices,
        /* Memory shared with other processes does not fit in an image. */
        "UCX_TLS=^sm,self",
        /* Connecting to a silent host would block, and it is the agents who find out that it is silent. */
        "!UCX_TCP_CONN_NB=y", "UCX_KEEPALIVE_INTERVAL=inf", "!UCX_RESOLVE_REMOTE_EP_ID=off",
        /* A packet is one system call at each end. */
        "!UCX_TCP_TX_SEG_SIZE=132k", "!UCX_TCP_RX_SEG_SIZE=132k",
        ucx->short_only         ? "!UCX_ZCOPY_THRESH=inf"
        : ucx->driver.on_device ? NULL
                                : "UCX_ZCOPY_THRESH=8k",
        ucx->short_only ? "!UCX_RNDV_THRESH=inf" : NULL, "!UCX_PROTO_ENABLE=n", NULL};
    enum keel_status status = keel_shelter_enter(settings, why);
    if (status)
        return status;
    const ucs_status_t started = start_worker(ucx);
    if (started == UCS_OK)
        keel_library_outlive_exit(&library);
    else
        status =
            keel_fail(why, KEEL_ERR_SYSTEM,
                      "UCX cannot start on the devices %s: %s; set UCX_NET_DEVICES, or UCX_LOG_LEVEL=warn "
                      "to learn more",
                      getenv("UCX_NET_DEVICES"), lib.ucs_status_string(started));
    keel_shelter_leave();
    return status;
}

static enum keel_status ucx_open(struct keel_carrier *carrier, const struct keel_transport_options *options,
                                 struct keel_driver **made, struct keel_error *why)
{
    const enum keel_status status = load(why);
    if (status)
        return status;
    struct ucx *ucx = calloc(1, sizeof *ucx + (size_t)options->ranks * sizeof *ucx->peers);
    if (!ucx)
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "out of memory");
    char devices[DEVICES_TEXT_BYTES];
    unsigned major, minor;
    version(&major, &minor);
    ucx->driver = (struct keel_driver){carrier, .on_device = list_devices(options->interface, devices)};
    ucx->short_only = !ucx->driver.on_device && UCP_VERSION(major, minor) < UCP_VERSION(1, 16);
    ucx->ranks = options->ranks;
    *made = &ucx->driver;
    return start(ucx, devices, why);
}

const struct keel_driver_ops keel_ucx_driver = {.open = ucx_open,
                                                .close = ucx_close,
                                                .address = ucx_address,
                                                .connect = ucx_connect,
                                                .has_rdma = ucx_has_rdma,
                                                .post = ucx_post,
                                                .progress = ucx_progress,
                                                .give_back = ucx_give_back,
                                                .arm = ucx_arm,
                                                .expose = ucx_expose,
                                                .conceal = ucx_conceal};

#endif
