/* Stopping the ranks for a checkpoint, having them save, and letting them go on. */
#include <signal.h>

#include "image/image.h"
#include "job/agent/internal.h"

/* A rank in Keel stops by itself; one that computes gets this long to arrive, and then a signal. */
#define NUDGE_SECONDS 0.002
/* An image may take any time to write, so only a rank that is not running at all is given up. */
#define SAVING_CHECK_SECONDS 1.0
enum { MOST_FROZEN_CHECKS = 5 };

static void check_savers(struct keel_agent *agent)
{
    struct keel_seat *seat = agent->seats, *end = seat + agent->config.ranks;
    while (seat < end && !(seat->saving && seat->link && keel_process_is_stopped(seat->link->pid)))
        seat++;
    agent->frozen_checks = seat < end ? agent->frozen_checks + 1 : 0;
    if (agent->frozen_checks == MOST_FROZEN_CHECKS)
        keel_agent_report(agent, (struct keel_event){.kind = KEEL_EVENT_CHECKPOINT_FAILED,
                                                     .rank = seat->rank,
                                                     .text = "it was suspended while it saved its image"});
}

static void on_nudge(struct ev_loop *loop, ev_timer *watcher, int events)
{
    (void)loop, (void)events;
    struct keel_agent *agent = KEEL_CONTAINER_OF(watcher, struct keel_agent, nudge);
    if (watcher->repeat >= SAVING_CHECK_SECONDS) {
        check_savers(agent);
        return;
    }
    for (struct keel_seat *seat = agent->seats; seat < agent->seats + agent->config.ranks; seat++)
        if (seat->link && !seat->waiting)
            keel_image_request(seat->link->pid);
    /* The signals queue up in a rank that cannot take them. */
    if (watcher->repeat < SAVING_CHECK_SECONDS / 16) {
        watcher->repeat *= 1.25;
        ev_timer_again(loop, watcher);
    }
}

void keel_pause_init(struct keel_agent *agent)
{
    ev_init(&agent->nudge, on_nudge);
}

static void nudge_every(struct keel_agent *agent, double seconds)
{
    agent->nudge.repeat = seconds;
    agent->frozen_checks = 0;
    ev_now_update(agent->loop);
    ev_timer_again(agent->loop, &agent->nudge);
}

void keel_pause_stop(struct keel_agent *agent)
{
    agent->stopping = true;
    keel_logs_cancel_spills(agent);
    keel_logs_call(agent, KEEL_ATTENTION_STOP);
    nudge_every(agent, NUDGE_SECONDS);
}

static void let_go(struct keel_seat *seat)
{
    if (seat->link && seat->waiting)
        keel_link_tell(seat->link, &(struct keel_link_message){.kind = KEEL_LINK_GO_ON}, NULL, 0);
    seat->waiting = false;
}

void keel_pause_heard(struct keel_seat *seat, struct keel_event event)
{
    if (event.kind == KEEL_EVENT_STOPPED)
        keel_origin_note_surroundings(seat, seat->link->pid);
    else if (!event.status)
        event.text = NULL;
    else if (!event.text)
        event.text = "it could not save its image";
    seat->waiting = true;
    seat->saving = false;
    /* Late for a checkpoint that has been given up. */
    if (!seat->agent->stopping)
        let_go(seat);
    keel_agent_report(seat->agent, event);
}

void keel_agent_save(struct keel_agent *agent, int rank, int fd)
{
    struct keel_seat *seat = &agent->seats[rank];
    nudge_every(agent, SAVING_CHECK_SECONDS);
    if (seat->link) {
        seat->waiting = false;
        seat->saving = true;
        keel_link_tell(seat->link, &(struct keel_link_message){.kind = KEEL_LINK_SAVE}, &fd, 1);
    }
}

void keel_pause_go_on(struct keel_agent *agent)
{
    agent->stopping = agent->stop_now = false;
    ev_timer_stop(agent->loop, &agent->nudge);
    keel_logs_call(agent, 0);
    for (struct keel_seat *seat = agent->seats; seat < agent->seats + agent->config.ranks; seat++) {
        keel_seat_announce(seat);
        let_go(seat);
    }
}
