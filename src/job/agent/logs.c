/* The host's logs and commons, and spilling in the background. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "job/agent/internal.h"
#include "job/descriptor.h"
#include "log/archive.h"

/* A few milliseconds of writing, between which the event loop runs. */
#define SLICE_BYTES (8 * KEEL_MIB)

static void spill_slice(struct keel_agent *agent, int rank)
{
    struct keel_error why;
    struct keel_event event = {.kind = KEEL_EVENT_SPILT, .rank = rank, .text = "there is no spill"};
    if (agent->config.spill_fd >= 0) {
        const enum keel_status status =
            keel_keeper_spill(&agent->keeper, rank, agent->replaying, SLICE_BYTES, &event.bytes, &why);
        event.text = status ? why.text : NULL;
    }
    event.log = keel_keeper_usage(&agent->keeper, rank);
    keel_agent_report(agent, event);
}

static void on_spiller(struct ev_loop *loop, ev_timer *watcher, int events)
{
    (void)events;
    struct keel_agent *agent = KEEL_CONTAINER_OF(watcher, struct keel_agent, spiller);
    for (int tried = 0; tried < agent->config.ranks; tried++) {
        struct keel_seat *seat = &agent->seats[agent->next_to_spill];
        agent->next_to_spill = (agent->next_to_spill + 1) % agent->config.ranks;
        if (seat->wants_spill) {
            seat->wants_spill = false;
            ev_timer_set(watcher, 0, 0);
            ev_timer_start(loop, watcher);
            spill_slice(agent, seat->rank);
            return;
        }
    }
}

void keel_logs_call(struct keel_agent *agent, uint32_t attention)
{
    for (int rank = 0; rank < agent->config.ranks; rank++)
        if (agent->seats[rank].here)
            keel_keeper_call(&agent->keeper, rank, attention);
}

void keel_logs_spill(struct keel_agent *agent, int rank)
{
    agent->seats[rank].wants_spill = true;
    if (!ev_is_active(&agent->spiller)) {
        ev_timer_set(&agent->spiller, 0, 0);
        ev_timer_start(agent->loop, &agent->spiller);
    }
}

void keel_logs_cancel_spills(struct keel_agent *agent)
{
    for (int rank = 0; rank < agent->seat_count; rank++)
        agent->seats[rank].wants_spill = false;
    ev_timer_stop(agent->loop, &agent->spiller);
}

void keel_logs_init(struct keel_agent *agent)
{
    agent->shm.fd = agent->shm.doorbell_fd = agent->commons = -1;
    ev_init(&agent->spiller, on_spiller);
}

void keel_logs_close(struct keel_agent *agent)
{
    keel_logs_cancel_spills(agent);
    keel_traffic_stop(agent);
    /* A stand-in may still have the old arena mapped, and must not keep its memory. */
    if (agent->shm.fd >= 0)
        fallocate(agent->shm.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
                  (off_t)agent->shm.arena.bytes);
    keel_shm_close(&agent->shm);
    keel_close(&agent->commons);
}

enum keel_status keel_agent_renew(struct keel_agent *agent, const struct keel_agent_plan *plan,
                                  struct keel_error *why)
{
    const struct keel_agent_config *config = &agent->config;
    agent->stopping = agent->stop_now = plan->stop_now;
    ev_timer_stop(agent->loop, &agent->nudge);
    keel_logs_close(agent);
    agent->commons = memfd_create("keel-commons", MFD_CLOEXEC);
    if (agent->commons < 0 || fchmod(agent->commons, 0600))
        return keel_fail(why, KEEL_ERR_SYSTEM, "cannot make shared memory: %s", strerror(errno));
    keel_keeper_init(&agent->keeper, &agent->shm.arena, config->spill, config->spill_limit_bytes);
    enum keel_status status = keel_seats_assign(agent, plan, why);
    if (!status)
        status = keel_shm_create(&agent->shm, config->ranks, plan->log_limit_bytes, why);
    if (!status)
        keel_traffic_start(agent);
    if (!status && plan->hosts) {
        keel_keeper_place(&agent->keeper, plan->hosts, plan->here, plan->password);
        snprintf(agent->interface, sizeof agent->interface, "%s", plan->interface);
    }
    return status;
}

struct keel_keeper *keel_agent_keeper(struct keel_agent *agent)
{
    return agent->shm.arena.base ? &agent->keeper : NULL;
}

enum keel_status keel_agent_archive(struct keel_agent *agent, int rank, struct keel_sink file,
                                    struct keel_error *why)
{
    const int fd = agent->config.spill_fd;
    const off_t bytes = fd >= 0 ? lseek(fd, 0, SEEK_END) : 0;
    char *spill = bytes > 0 ? mmap(NULL, (size_t)bytes, PROT_READ, MAP_SHARED, fd, 0) : NULL;
    if (spill == MAP_FAILED)
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "cannot map the spill: %s", strerror(errno));
    const struct keel_shelf shelf = {
        .arena = &agent->shm.arena, .spill = spill, .spill_bytes = spill ? (size_t)bytes : 0};
    const enum keel_status status = keel_archive_write(&agent->keeper, shelf, rank, file, why);
    if (spill)
        munmap(spill, (size_t)bytes);
    return status;
}

int keel_agent_commons(const struct keel_agent *agent)
{
    return agent->commons;
}
