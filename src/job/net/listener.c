#include "job/net/listener.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/bits.h"
#include "job/buffer.h"

enum { MOST_STRANGERS = 256, MOST_ADDRESSES = 64 };

#define STRANGER_SECONDS 10.0
#define ACCEPT_PAUSE_SECONDS 0.1
#define NEXT_ADDRESS_SECONDS 0.5

struct stranger {
    struct keel_listener *listener;
    struct keel_channel *channel; /* NULL if the place is free */
    ev_timer patience;
};

struct keel_listener {
    struct ev_loop *loop;
    struct keel_key key;
    keel_caller_fn *on_caller;
    void *context;
    ev_io watcher;
    ev_timer pause;
    struct keel_buffer contact;
    struct stranger strangers[MOST_STRANGERS];
    unsigned next_stranger;
};

static struct keel_channel *let_go(struct stranger *stranger)
{
    struct keel_channel *channel = stranger->channel;
    ev_timer_stop(stranger->listener->loop, &stranger->patience);
    stranger->channel = NULL;
    return channel;
}

static void on_proof(void *context, struct keel_channel *channel)
{
    struct stranger *stranger = context;
    let_go(stranger);
    stranger->listener->on_caller(stranger->listener->context, channel);
}

static void on_stranger_closed(void *context, struct keel_channel *channel, const char *cause)
{
    (void)channel, (void)cause;
    keel_channel_destroy(let_go(context));
}

static void on_patience(struct ev_loop *loop, ev_timer *watcher, int events)
{
    (void)loop, (void)events;
    keel_channel_destroy(let_go(KEEL_CONTAINER_OF(watcher, struct stranger, patience)));
}

static void on_pause_over(struct ev_loop *loop, ev_timer *watcher, int events)
{
    (void)events;
    ev_io_start(loop, &KEEL_CONTAINER_OF(watcher, struct keel_listener, pause)->watcher);
}

/* A new caller takes the oldest stranger's place, so idle connections cannot lock agents out. */
static void on_connection(struct ev_loop *loop, ev_io *watcher, int events)
{
    (void)events;
    struct keel_listener *listener = KEEL_CONTAINER_OF(watcher, struct keel_listener, watcher);
    const int fd = accept4(watcher->fd, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0) {
        if (errno == EMFILE || errno == ENFILE) {
            ev_io_stop(loop, watcher);
            ev_timer_set(&listener->pause, ACCEPT_PAUSE_SECONDS, 0);
            ev_timer_start(loop, &listener->pause);
        }
        return;
    }
    struct stranger *stranger = &listener->strangers[listener->next_stranger++ % MOST_STRANGERS];
    keel_channel_destroy(let_go(stranger));
    stranger->channel = keel_channel_create(
        loop, fd, &listener->key, KEEL_CHANNEL_CALLED,
        (struct keel_channel_hooks){.context = stranger, .opened = on_proof, .closed = on_stranger_closed});
    ev_timer_set(&stranger->patience, STRANGER_SECONDS, 0);
    ev_timer_start(loop, &stranger->patience);
}

static struct in_addr address_in(const struct sockaddr *address)
{
    struct sockaddr_in internet;
    memcpy(&internet, address, sizeof internet);
    return internet.sin_addr;
}

static bool is_internet(const struct ifaddrs *device)
{
    return device->ifa_addr && device->ifa_addr->sa_family == AF_INET && device->ifa_flags & IFF_UP;
}

/* Appends ",ADDRESS" for each. `only` is set to the interface's. Returns how many. */
static int list_addresses(struct keel_buffer *list, const char *interface, struct in_addr *only)
{
    struct ifaddrs *devices = NULL;
    int count = 0;
    getifaddrs(&devices);
    for (const struct ifaddrs *device = devices; device && count < (interface ? 1 : MOST_ADDRESSES);
         device = device->ifa_next) {
        if (!is_internet(device) || (interface && strcmp(interface, device->ifa_name) != 0))
            continue;
        char text[1 + INET_ADDRSTRLEN] = ",";
        const struct in_addr address = address_in(device->ifa_addr);
        inet_ntop(AF_INET, &address, text + 1, INET_ADDRSTRLEN);
        keel_buffer_append(list, text, strlen(text));
        if (interface)
            *only = address;
        count++;
    }
    freeifaddrs(devices);
    return count;
}

static enum keel_status open_port(struct keel_listener *listener, const char *interface,
                                  struct keel_error *why)
{
    struct sockaddr_in address = {.sin_family = AF_INET};
    socklen_t size = sizeof address;
    struct keel_buffer list = {0};
    const int fd = listener->watcher.fd;
    enum keel_status status = KEEL_OK;
    if (!list_addresses(&list, interface, &address.sin_addr))
        status =
            keel_fail(why, KEEL_ERR_ARGUMENT, "%s has no IPv4 address", interface ? interface : "this host");
    else if (fd < 0 || bind(fd, (struct sockaddr *)&address, size) || listen(fd, SOMAXCONN) ||
             getsockname(fd, (struct sockaddr *)&address, &size))
        status =
            keel_fail(why, KEEL_ERR_SYSTEM, "cannot listen for the job's other hosts: %s", strerror(errno));
    char port[8];
    keel_buffer_append(&listener->contact, port,
                       (size_t)snprintf(port, sizeof port, "%u", ntohs(address.sin_port)));
    keel_buffer_append(&listener->contact, list.bytes, list.size);
    if (!keel_buffer_append(&listener->contact, "", 1) && !status)
        status = keel_fail(why, KEEL_ERR_NO_MEMORY, "the coordinator is out of memory");
    keel_buffer_free(&list);
    return status;
}

enum keel_status keel_listener_create(struct ev_loop *loop, const struct keel_key *key, const char *interface,
                                      keel_caller_fn *on_caller, void *context,
                                      struct keel_listener **listener, struct keel_error *why)
{
    struct keel_listener *made = malloc(sizeof *made);
    if (!made)
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "the coordinator is out of memory");
    *made = (struct keel_listener){.loop = loop, .key = *key, .on_caller = on_caller, .context = context};
    for (int i = 0; i < MOST_STRANGERS; i++) {
        made->strangers[i].listener = made;
        ev_init(&made->strangers[i].patience, on_patience);
    }
    ev_init(&made->pause, on_pause_over);
    ev_io_init(&made->watcher, on_connection, socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
               EV_READ);
    const enum keel_status status = open_port(made, interface, why);
    if (status) {
        keel_listener_destroy(made);
        return status;
    }
    ev_io_start(loop, &made->watcher);
    *listener = made;
    return KEEL_OK;
}

void keel_listener_destroy(struct keel_listener *listener)
{
    if (!listener)
        return;
    for (int i = 0; i < MOST_STRANGERS; i++)
        keel_channel_destroy(let_go(&listener->strangers[i]));
    ev_timer_stop(listener->loop, &listener->pause);
    ev_io_stop(listener->loop, &listener->watcher);
    if (listener->watcher.fd >= 0)
        close(listener->watcher.fd);
    keel_buffer_free(&listener->contact);
    free(listener);
}

const char *keel_listener_contact(const struct keel_listener *listener)
{
    return listener->contact.bytes;
}

/* The device whose network holds the address, or with `exactly` whose own address it is. */
static bool find_device(struct in_addr address, bool exactly, char name[IF_NAMESIZE])
{
    struct ifaddrs *devices = NULL;
    *name = '\0';
    getifaddrs(&devices);
    for (const struct ifaddrs *device = devices; device && !*name; device = device->ifa_next)
        if (is_internet(device) && !((address_in(device->ifa_addr).s_addr ^ address.s_addr) &
                                     (exactly ? ~0U : address_in(device->ifa_netmask).s_addr)))
            snprintf(name, IF_NAMESIZE, "%s", device->ifa_name);
    freeifaddrs(devices);
    return *name;
}

void keel_channel_interface(const struct keel_channel *channel, char name[IF_NAMESIZE])
{
    struct sockaddr_in own = {0};
    socklen_t size = sizeof own;
    *name = '\0';
    if (!getsockname(keel_channel_fd(channel), (struct sockaddr *)&own, &size) && own.sin_family == AF_INET)
        find_device(own.sin_addr, true, name);
}

/* Calls overlap: a silent address must not hold up the next. */
struct dialling {
    struct sockaddr_in addresses[MOST_ADDRESSES];
    struct keel_channel *calls[MOST_ADDRESSES];
    int count, started, failed;
    struct keel_channel *answered;
    const char *cause;
};

static int distance(struct in_addr address)
{
    char device[IF_NAMESIZE];
    if (ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET)
        return 2;
    return find_device(address, false, device) ? 0 : 1;
}

static void read_contact(struct dialling *dialling, const char *contact)
{
    const uint16_t port = htons((uint16_t)strtoul(contact, NULL, 10));
    for (int wanted = 0; wanted <= 2; wanted++)
        for (const char *comma = strchr(contact, ','); comma && dialling->count < MOST_ADDRESSES;
             comma = strchr(comma + 1, ',')) {
            char text[INET_ADDRSTRLEN];
            struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = port};
            snprintf(text, sizeof text, "%.*s", (int)strcspn(comma + 1, ","), comma + 1);
            if (inet_pton(AF_INET, text, &address.sin_addr) == 1 && distance(address.sin_addr) == wanted)
                dialling->addresses[dialling->count++] = address;
        }
}

static void on_answer(void *context, struct keel_channel *channel)
{
    struct dialling *dialling = context;
    if (!dialling->answered)
        dialling->answered = channel;
}

static void ignore_message(void *context, struct keel_channel *channel, const char *bytes, size_t size)
{
    (void)context, (void)channel, (void)bytes, (void)size;
}

static void on_call_closed(void *context, struct keel_channel *channel, const char *cause)
{
    struct dialling *dialling = context;
    if (dialling->answered == channel)
        dialling->answered = NULL;
    if (!dialling->failed++)
        dialling->cause = cause;
}

static void call_next(struct ev_loop *loop, struct dialling *dialling, const struct keel_key *key)
{
    const int which = dialling->started++,
              fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 &&
        (!connect(fd, (struct sockaddr *)&dialling->addresses[which], sizeof *dialling->addresses) ||
         errno == EINPROGRESS)) {
        const struct keel_channel_hooks hooks = {
            .context = dialling, .opened = on_answer, .message = ignore_message, .closed = on_call_closed};
        dialling->calls[which] = keel_channel_create(loop, fd, key, KEEL_CHANNEL_CALLER, hooks);
    } else if (fd >= 0) {
        const int kept_errno = errno;
        close(fd);
        errno = kept_errno;
    }
    if (!dialling->calls[which] && !dialling->failed++)
        dialling->cause = strerrordesc_np(errno);
}

static void on_tick(struct ev_loop *loop, ev_timer *watcher, int events)
{
    (void)loop, (void)watcher, (void)events;
}

enum keel_status keel_dial(struct ev_loop *loop, const char *contact, const struct keel_key *key,
                           double timeout_seconds, struct keel_channel **channel, struct keel_error *why)
{
    struct dialling dialling = {.cause = "no answer"};
    ev_timer tick;
    read_contact(&dialling, contact);
    ev_now_update(loop);
    const double start = ev_now(loop);
    ev_timer_init(&tick, on_tick, NEXT_ADDRESS_SECONDS / 4, NEXT_ADDRESS_SECONDS / 4);
    ev_timer_start(loop, &tick);
    while (!dialling.answered && dialling.failed < dialling.count && ev_now(loop) - start < timeout_seconds) {
        if (dialling.started < dialling.count &&
            (dialling.failed == dialling.started ||
             ev_now(loop) - start >= dialling.started * NEXT_ADDRESS_SECONDS))
            call_next(loop, &dialling, key);
        else
            ev_run(loop, EVRUN_ONCE);
    }
    ev_timer_stop(loop, &tick);
    for (int i = 0; i < dialling.started; i++)
        if (dialling.calls[i] != dialling.answered)
            keel_channel_destroy(dialling.calls[i]);
    if (!dialling.answered)
        return keel_fail(why, KEEL_ERR_SYSTEM, "cannot reach the coordinator (port and addresses %s): %s",
                         contact, dialling.cause);
    keel_channel_rehook(dialling.answered, (struct keel_channel_hooks){0});
    *channel = dialling.answered;
    return KEEL_OK;
}
