/* Telling who has sent how much to whom. Each wait is twice the last, so that a job which is cut off has told
 * of about half of its time at least, and a long one does not tell much more than a short one. */
#include "job/agent/internal.h"

#define FIRST_SECONDS 2.0

enum { BATCH_FLOWS = 1024 };

struct batch {
    const struct keel_agent_hooks *hooks;
    size_t count;
    struct keel_flow flows[BATCH_FLOWS];
};

static void flush(struct batch *batch)
{
    if (batch->count)
        batch->hooks->traffic(batch->hooks->context, batch->flows, batch->count);
    batch->count = 0;
}

static void add(void *context, struct keel_flow flow)
{
    struct batch *batch = context;
    batch->flows[batch->count++] = flow;
    if (batch->count == BATCH_FLOWS)
        flush(batch);
}

static void tell(struct keel_agent *agent)
{
    struct batch batch = {.hooks = &agent->config.hooks};
    keel_keeper_traffic(&agent->keeper, add, &batch);
    flush(&batch);
}

static void on_due(struct ev_loop *loop, ev_timer *watcher, int events)
{
    (void)events;
    tell(KEEL_CONTAINER_OF(watcher, struct keel_agent, traffic));
    watcher->repeat *= 2;
    ev_timer_again(loop, watcher);
}

void keel_traffic_start(struct keel_agent *agent)
{
    if (!agent->config.hooks.traffic)
        return;
    ev_timer_init(&agent->traffic, on_due, FIRST_SECONDS, FIRST_SECONDS / 2);
    ev_timer_start(agent->loop, &agent->traffic);
}

void keel_traffic_stop(struct keel_agent *agent)
{
    if (!ev_is_active(&agent->traffic))
        return;
    ev_timer_stop(agent->loop, &agent->traffic);
    tell(agent);
}
