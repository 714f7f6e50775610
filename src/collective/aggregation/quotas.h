/* What one aggregator takes on at a time. Whatever would exceed one of these is done in software. */
#ifndef KEEL_COLLECTIVE_AGGREGATION_QUOTAS_H
#define KEEL_COLLECTIVE_AGGREGATION_QUOTAS_H

#include <stdint.h>

struct keel_quotas {
    uint64_t groups, operations;
    uint64_t payload_bytes; /* memory for operands */
};

#endif
