/* The memory of packets: a few sizes, of which some are kept for reuse. */
#include <stdlib.h>
#include <string.h>

#include "transport/carrier.h"

enum { SPARES_PER_CLASS = 16 };

static size_t class_bytes(unsigned size_class)
{
    return (size_t)KEEL_PACKET_MAX_BODY >> 2 * (KEEL_PARCEL_CLASSES - 1 - size_class);
}

struct keel_parcel *keel_carrier_parcel(struct keel_carrier *carrier, size_t bytes)
{
    if (bytes > KEEL_PACKET_MAX_BODY)
        return NULL;
    unsigned size_class = 0;
    while (class_bytes(size_class) < bytes)
        size_class++;

    struct keel_link *spares = &carrier->spare_parcels[size_class];
    struct keel_parcel *parcel;
    if (keel_list_empty(spares)) {
        parcel = malloc(sizeof *parcel + sizeof(struct keel_label) + class_bytes(size_class));
        if (!parcel)
            return NULL;
    } else {
        parcel = KEEL_CONTAINER_OF(spares->previous, struct keel_parcel, packet.link);
        keel_list_remove(&parcel->packet.link);
        carrier->spare_parcel_counts[size_class]--;
    }
    parcel->packet.body = parcel->room;
    parcel->packet.bytes = bytes;
    parcel->retained = NULL;
    parcel->size_class = size_class;
    return parcel;
}

struct keel_parcel *keel_carrier_copy(struct keel_carrier *carrier, const void *body, size_t bytes)
{
    struct keel_parcel *parcel = keel_carrier_parcel(carrier, bytes);
    if (parcel && bytes)
        memcpy(parcel->room, body, bytes);
    return parcel;
}

void keel_carrier_recycle(struct keel_carrier *carrier, struct keel_parcel *parcel)
{
    if (parcel->retained)
        carrier->ops->give_back(carrier->driver, parcel->retained);
    if (carrier->spare_parcel_counts[parcel->size_class] == SPARES_PER_CLASS) {
        free(parcel);
        return;
    }
    carrier->spare_parcel_counts[parcel->size_class]++;
    keel_list_append(&carrier->spare_parcels[parcel->size_class], &parcel->packet.link);
}
