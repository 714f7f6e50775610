#include "engine/fan.h"

#include <stdlib.h>

static bool same_data(const struct keel_data *a, const struct keel_data *b)
{
    return a->base == b->base && a->layout == b->layout && a->bytes == b->bytes;
}

void keel_fan_join(struct keel_link *fans, struct keel_request *earlier, struct keel_request *send,
                   size_t batches)
{
    if (!earlier || !same_data(&earlier->data, &send->data) || (earlier->fan && earlier->fan->begun))
        return;
    if (!earlier->fan) {
        struct keel_fan *fan = calloc(1, sizeof *fan + batches * sizeof *fan->originals);
        if (!fan)
            return;
        fan->sends = 1;
        fan->batches = batches;
        keel_list_append(fans, &fan->link);
        earlier->fan = fan;
    }
    send->fan = earlier->fan;
    send->fan->sends++;
}

void keel_fan_leave(struct keel_request *send)
{
    struct keel_fan *fan = send->fan;
    send->fan = NULL;
    if (--fan->sends)
        return;
    keel_list_remove(&fan->link);
    free(fan);
}

void keel_fans_forget(struct keel_link *fans)
{
    KEEL_LIST_EACH(link, fans) {
        struct keel_fan *fan = KEEL_CONTAINER_OF(link, struct keel_fan, link);
        memset(fan->originals, 0, fan->batches * sizeof *fan->originals);
    }
}

void keel_fans_free(struct keel_link *fans)
{
    KEEL_LIST_EACH(link, fans)
        free(KEEL_CONTAINER_OF(link, struct keel_fan, link));
}
