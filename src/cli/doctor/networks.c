/* The checks of the transports: each sends itself a packet over the loopback device. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/doctor/doctor.h"
#include "transport/transport.h"

#define PATIENCE_NS (20 * KEEL_SECOND)

struct network {
    const char *name, *title;
    const char *variable, *soname;
    void (*version)(void *library, char *text, size_t size);
    const char *remedy;
};

static enum keel_status echo(struct keel_transport *transport, const char *body, size_t bytes,
                             struct keel_error *why)
{
    const char header[KEEL_PACKET_HEADER_BYTES] = "keel doctor";
    char address[KEEL_ADDRESS_MAX_BYTES];
    const size_t address_bytes = transport->ops->address(transport, address);
    if (transport->ops->connect(transport, 0, address, address_bytes, why))
        return why->status;
    enum keel_send_outcome outcome = KEEL_SEND_FULL;
    for (const uint64_t end_ns = keel_now_ns() + PATIENCE_NS;
         outcome != KEEL_SEND_BROKEN && keel_now_ns() < end_ns; usleep(100)) {
        if (outcome == KEEL_SEND_FULL)
            outcome = transport->ops->send(transport, 0, header, body, bytes);
        const struct keel_packet *packet = transport->ops->receive(transport);
        if (packet && packet->bytes == bytes && !memcmp(packet->body, body, bytes))
            return KEEL_OK;
    }
    return keel_fail(why, KEEL_ERR_SYSTEM, "a packet sent over the loopback device did not arrive whole");
}

static json_t *check(const struct network *network)
{
    static char body[4096] = "a packet";
    static const char *const pins[][2] = {{"UCX_NET_DEVICES", "lo"},
                                          {"UCX_TLS", "tcp"},
                                          {"FI_PROVIDER", "tcp,net,ofi_rxm"},
                                          {"FI_TCP_IFACE", "lo"},
                                          {"FI_NET_IFACE", "lo"}};
    for (size_t i = 0; i < KEEL_COUNT_OF(pins); i++)
        setenv(pins[i][0], pins[i][1], true);
    const struct keel_transport_options options = {
        .ranks = 1, .interface = "lo", .log = body, .log_bytes = sizeof body};
    struct keel_transport *transport;
    struct keel_error why;
    if (keel_transport_open(network->name, &options, &transport, &why) ||
        echo(transport, body, sizeof body, &why))
        return keel_finding(KEEL_LACKING, network->remedy, "%s", why.text);
    const char *chosen = getenv(network->variable);
    void *library = dlopen(chosen && *chosen ? chosen : network->soname, RTLD_NOW | RTLD_NOLOAD);
    char version[32] = "";
    network->version(library, version, sizeof version);
    return keel_finding_with(
        keel_finding(KEEL_HEALTHY, NULL, "%s %s carried a packet over TCP within this host%s", network->title,
                     version, access("/dev/infiniband", F_OK) ? "" : "; the RDMA devices were not tried"),
        json_pack("{ss}", "version", version));
}

static void ucx_version(void *library, char *text, size_t size)
{
    const char *(*get)(void) = (const char *(*)(void))dlsym(library, "ucp_get_version_string");
    snprintf(text, size, "%s", get ? get() : "");
}

static void ofi_version(void *library, char *text, size_t size)
{
    uint32_t (*get)(void) = (uint32_t(*)(void))dlsym(library, "fi_version");
    if (get)
        snprintf(text, size, "%u.%u", get() >> 16, get() & 0xffff);
}

#define ONLY_FOR_HOSTS "; a job on several hosts needs one transport, and any other none"

json_t *keel_check_ucx(const struct keel_patient *patient)
{
    (void)patient;
    return check(&(struct network){"ucx", "UCX", "KEEL_UCX_LIBRARY", "libucp.so.0", ucx_version,
                                   "install UCX (libucx0)" ONLY_FOR_HOSTS});
}

json_t *keel_check_ofi(const struct keel_patient *patient)
{
    (void)patient;
    return check(&(struct network){"ofi", "libfabric", "KEEL_OFI_LIBRARY", "libfabric.so.1", ofi_version,
                                   "install libfabric (libfabric1)" ONLY_FOR_HOSTS});
}
