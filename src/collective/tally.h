/* What became of a rank's collective calls, for the job's summary. */
#ifndef KEEL_COLLECTIVE_TALLY_H
#define KEEL_COLLECTIVE_TALLY_H

#include <stdint.h>

enum keel_provider_id {
    KEEL_PROVIDER_AGGREGATORS,
    KEEL_PROVIDER_UCC,
    KEEL_PROVIDER_OFI,
    KEEL_PROVIDERS,
};

/* A provider's answer. Any but the first sends the collective to software. */
enum keel_verdict {
    KEEL_TAKEN,
    KEEL_DECLINED_KIND,
    KEEL_DECLINED_OPERATION, /* or its type */
    KEEL_DECLINED_SIZE,
    KEEL_DECLINED_TEAM, /* it has one member, or two sides, or could not be joined */
    KEEL_DECLINED_PERSISTENT,
    KEEL_DECLINED_GROUP_QUOTA,
    KEEL_DECLINED_OPERATION_QUOTA,
    KEEL_DECLINED_PAYLOAD_QUOTA,
    KEEL_VERDICTS,
};

/* Of runs: a persistent plan counts each time. Nothing is counted in a job without providers. */
struct keel_tally {
    uint64_t software;
    uint64_t verdicts[KEEL_PROVIDERS][KEEL_VERDICTS];
};

/* A rank that has finished tells its counts as text: in this order and base, with spaces between. */
enum { KEEL_TALLY_COUNTS = 1 + KEEL_PROVIDERS * KEEL_VERDICTS, KEEL_TALLY_BASE = 16 };

static inline uint64_t *keel_tally_count(struct keel_tally *tally, int index)
{
    return index ? &tally->verdicts[(index - 1) / KEEL_VERDICTS][(index - 1) % KEEL_VERDICTS]
                 : &tally->software;
}

#endif
