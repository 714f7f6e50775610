/* An aggregator: a rank whose whole program is to join the job and park. A parked rank makes progress, stops
 * for checkpoints and ends with the last of the others, and all of an aggregator's work is in callbacks. */
#include <signal.h>
#include <stdlib.h>

#include "collective/aggregation/aggregation.h"
#include "job/aggregators.h"
#include "job/units.h"
#include "rank/rank.h"

/* The coordinator has checked the values. */
static uint64_t quota(const char *variable, const char *standard)
{
    const char *text = getenv(variable);
    uint64_t amount = 0;
    if (!text || !keel_parse_size(text, &amount))
        keel_parse_size(standard, &amount);
    return amount;
}

int main(void)
{
    const struct keel_quotas quotas = {
        .groups = quota(KEEL_ENV_GROUP_QUOTA, KEEL_STANDARD_GROUP_QUOTA),
        .operations = quota(KEEL_ENV_OPERATION_QUOTA, KEEL_STANDARD_OPERATION_QUOTA),
        .payload_bytes = quota(KEEL_ENV_PAYLOAD_QUOTA, KEEL_STANDARD_PAYLOAD_QUOTA)};
    struct keel_error why;
    /* A batch system may send these to every process. They are meant for the program. */
    signal(SIGUSR1, SIG_IGN);
    signal(SIGUSR2, SIG_IGN);
    keel_rank_enter();
    if (keel_rank_join(&why))
        keel_rank_abort(EXIT_FAILURE, why.text);
    if (keel_self.rank < keel_self.ranks)
        keel_rank_abort(EXIT_FAILURE, "this program is for keel run --aggregators to start");
    if (!keel_aggregator_create(keel_self.engine, keel_self.rank, quotas))
        keel_rank_abort(EXIT_FAILURE, "it has no memory to be an aggregator");
    keel_rank_serve();
}
