/* Carrying out the orders that need nothing from the store. */
#include "job/agent/internal.h"

static void read_logs(struct keel_agent *agent)
{
    for (int rank = 0; rank < agent->config.ranks; rank++)
        if (agent->seats[rank].here)
            keel_agent_report(agent, (struct keel_event){.kind = KEEL_EVENT_LOG,
                                                         .rank = rank,
                                                         .log = keel_keeper_usage(&agent->keeper, rank)});
}

static void obey_with_logs(struct keel_agent *agent, struct keel_order order)
{
    switch (order.kind) {
    case KEEL_ORDER_RELEASE:
        keel_seats_release(agent);
        break;
    case KEEL_ORDER_STOP:
        keel_pause_stop(agent);
        break;
    case KEEL_ORDER_GO_ON:
        keel_pause_go_on(agent);
        break;
    case KEEL_ORDER_READ_LOGS:
        read_logs(agent);
        break;
    case KEEL_ORDER_ARM:
        keel_keeper_arm(&agent->keeper, order.rank, order.value);
        break;
    case KEEL_ORDER_SPILL:
        keel_logs_spill(agent, order.rank);
        break;
    case KEEL_ORDER_TRIM:
        keel_keeper_trim(&agent->keeper);
        break;
    case KEEL_ORDER_SET_LOGGING:
        keel_keeper_set_logging(&agent->keeper, order.value);
        break;
    default:
        break;
    }
}

void keel_agent_obey(struct keel_agent *agent, struct keel_order order)
{
    if (order.kind == KEEL_ORDER_SIGNAL)
        keel_seats_signal(agent, (int)order.value);
    else if (order.kind == KEEL_ORDER_KILL)
        keel_agent_kill(agent, order.rank);
    else if (order.kind == KEEL_ORDER_PAUSE_OUTPUT)
        keel_pipes_pause(agent, order.value);
    else if (keel_agent_keeper(agent))
        obey_with_logs(agent, order);
}
