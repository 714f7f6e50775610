/* What a rank says to its agent. Each part is a message on one connection, and an empty one makes a new
 * connection. */
#include <sys/socket.h>
#include <unistd.h>

#include "agent.h"

static bool joined;

void __wrap_keel_seat_joined(struct keel_seat *seat, pid_t pid)
{
    joined = seat->joined = true;
}

static void on_event(void *context, const struct keel_event *event)
{
    require_rank(event->rank);
    REQUIRE(!event->text || strlen(event->text) < 2 * KEEL_ERROR_TEXT_BYTES);
}

static void on_warning(void *context, int rank, const char *text)
{
    require_rank(rank);
    REQUIRE(*text);
}

static void on_address(void *context, int rank, const char *transport, const void *address, size_t size)
{
    require_rank(rank);
    REQUIRE(size <= KEEL_ADDRESS_MAX_BYTES && strlen(transport) < KEEL_ERROR_TEXT_BYTES);
}

/* Each seat looks as if its process had been started. */
static void occupy_seats(struct keel_agent *agent, bool occupied)
{
    for (int rank = 0; rank < RANKS; rank++) {
        agent->seats[rank].occupied = occupied;
        agent->seats[rank].incarnation = 1;
        agent->seats[rank].child.pid = occupied ? getpid() : 0;
    }
}

bool fuzz_one(const char *bytes, size_t size)
{
    struct keel_reader input = {.bytes = bytes, .size = size};
    struct keel_agent *agent;
    const struct keel_agent_config config = {
        .ranks = RANKS,
        .command = (char *[]){"program", NULL},
        .spill_fd = -1,
        .hooks = {.event = on_event, .warning = on_warning, .address = on_address}};
    struct keel_error why;
    REQUIRE(!keel_agent_create(EV_DEFAULT, &config, &agent, &why));
    REQUIRE(
        !keel_agent_renew(agent, &(struct keel_agent_plan){.log_limit_bytes = KEEL_LOG_LEAST_BYTES}, &why));
    occupy_seats(agent, true);
    joined = false;
    int fd = keel_local_connect(SOCK_SEQPACKET, agent->address);
    for (struct fuzz_part part = {0}; fuzz_next_part(&input, &part);) {
        if (part.size) {
            send(fd, part.bytes, part.size, MSG_DONTWAIT | MSG_NOSIGNAL);
        } else {
            close(fd);
            fd = keel_local_connect(SOCK_SEQPACKET, agent->address);
        }
        keel_links_drain(agent, NULL);
    }
    close(fd);
    occupy_seats(agent, false);
    keel_agent_destroy(agent, false);
    return joined;
}

void fuzz_make_seeds(void)
{
    const struct keel_link_message hello = {.kind = KEEL_LINK_HELLO, .rank = 1, .text = KEEL_VERSION};
    const size_t short_bytes = offsetof(struct keel_link_message, text) + 16;
    struct keel_buffer seed = {0};
    fuzz_put_part(&seed, &hello, short_bytes, NULL, 0);
    for (uint32_t kind = KEEL_LINK_CAUGHT_UP; kind <= KEEL_LINK_ADDRESS; kind++)
        fuzz_put_part(&seed, &(struct keel_link_message){.kind = kind, .bytes = 8, .text = "why"},
                      short_bytes, NULL, 0);
    fuzz_seed(&seed);
}
