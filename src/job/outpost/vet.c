/* Whether a note from the coordinator makes sense here. The channel vouches for who sent it, but a fault
 * there must end the job with a message, and not spoil this host's memory. */
#include <string.h>

#include "job/outpost/internal.h"

bool keel_setup_is_sound(const struct keel_setup *setup)
{
    return setup->ranks >= 1 && setup->ranks <= KEEL_MAX_RANKS && setup->aggregators >= 0 &&
           setup->aggregators < setup->ranks && setup->share >= 1 && setup->share <= KEEL_MAX_RANKS &&
           setup->log_limit_bytes >= KEEL_LOG_LEAST_BYTES;
}

static bool is_rank(const struct keel_outpost *outpost, int rank)
{
    return rank >= 0 && rank < outpost->setup.ranks;
}

static bool renewal_is_sound(const struct keel_outpost *outpost, struct keel_reader body)
{
    struct keel_renewal renewal;
    return keel_reader_copy(&body, &renewal, sizeof renewal) &&
           body.size >= (size_t)outpost->setup.ranks * sizeof *outpost->hosts &&
           renewal.log_limit_bytes >= KEEL_LOG_LEAST_BYTES &&
           renewal.log_limit_bytes <= outpost->setup.log_limit_bytes &&
           memchr(renewal.interface, 0, sizeof renewal.interface) &&
           is_rank(outpost, renewal.first_neighbour) && renewal.neighbours >= 0 &&
           renewal.neighbours <= outpost->setup.ranks;
}

static bool order_is_sound(const struct keel_outpost *outpost, struct keel_reader body)
{
    struct keel_order order;
    return keel_reader_copy(&body, &order, sizeof order) &&
           (is_rank(outpost, order.rank) ||
            (order.rank == KEEL_ALL_RANKS && order.kind != KEEL_ORDER_ARM && order.kind != KEEL_ORDER_SPILL));
}

bool keel_outpost_expects(struct keel_outpost *outpost, struct keel_note note, const struct keel_reader *body)
{
    /* After a fault, what needs the logs is refused with that as the cause. */
    const bool has_logs = keel_agent_keeper(outpost->agent), faulty = outpost->fault.status;
    if (!is_rank(outpost, note.rank))
        return false;
    switch (note.kind) {
    case KEEL_NOTE_RENEW:
        return renewal_is_sound(outpost, *body);
    case KEEL_NOTE_ORDER:
        return order_is_sound(outpost, *body);
    case KEEL_NOTE_START:
        return faulty || (has_logs && keel_outpost_has(outpost, note.rank));
    case KEEL_NOTE_SAVE:
        return has_logs && outpost->relay;
    case KEEL_NOTE_RECORD:
        return has_logs;
    case KEEL_NOTE_FILES:
        return outpost->relay;
    case KEEL_NOTE_FRAMES:
    case KEEL_NOTE_COMMONS:
        return faulty || has_logs;
    default:
        return true;
    }
}
