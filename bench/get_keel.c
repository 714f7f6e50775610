/* The measurement of get.h with keel_get, on two ranks.
 *
 *     get_keel [pool] */
#include <keel.h>

#include "get.h"

static keel_descriptor source_name, destination_name, their_name;
static int offers, arrived;

static void on_offer(const keel_delivery *message, void *context)
{
    (void)context;
    memcpy(&their_name, message->payload, sizeof their_name);
    offers++;
}

static void on_arrived(const keel_ack *ack, void *context)
{
    (void)context;
    require(!ack->result, "a get");
    arrived++;
}

static void await(int *count)
{
    while (!*count)
        require(keel_wait() >= 0, "waiting");
    --*count;
}

static void offer(size_t bytes)
{
    (void)bytes;
    require(!keel_send(!keel_rank(), 0, &source_name, sizeof source_name, NULL, NULL), "sending");
}

static void take(size_t bytes)
{
    await(&offers);
    require(!keel_get(&destination_name, 0, &their_name, 0, bytes, on_arrived, NULL), "starting a get");
    await(&arrived);
}

int main(int count, char **arguments)
{
    (void)arguments;
    require(!keel_init() && keel_size() == 2, "starting on two ranks");
    if (count > 1)
        require((source = keel_alloc(MOST_BYTES)) && (destination = keel_alloc(MOST_BYTES)), "allocating");
    else
        allocate_buffers();
    require(!keel_set_handler(0, on_offer, NULL, NULL) &&
                !keel_register(source, MOST_BYTES, 0, NULL, NULL, &source_name) &&
                !keel_register(destination, MOST_BYTES, 0, NULL, NULL, &destination_name),
            "registering");
    measure(keel_rank());
    return keel_finalize();
}
