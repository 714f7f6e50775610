/* The measurement of get.h with UCX's own get, on the program's memory, registered beforehand. */
#define _GNU_SOURCE
#include <ucp/api/ucp.h>

#include "get.h"
#include "pair.h"

enum { CARD_BYTES = 8192 };

static struct board {
    struct count introduced[2], offered[2], over;
    char address[2][CARD_BYTES], key[2][CARD_BYTES];
} * board;
static ucp_worker_h worker;
static ucp_ep_h endpoint;
static ucp_rkey_h their_key;
static uint64_t offered, taken;

static void serve(void)
{
    ucp_worker_progress(worker);
}

static void offer(size_t bytes)
{
    (void)bytes;
    raise_count(&board->offered[side], ++offered);
}

/* Both processes have their buffers at the same addresses. */
static void take(size_t bytes)
{
    for (taken++; !has_reached(&board->offered[!side], taken);)
        serve();
    void *get =
        ucp_get_nbx(endpoint, destination, bytes, (uintptr_t)source, their_key, &(ucp_request_param_t){0});
    require(!UCS_PTR_IS_ERR(get), "a get");
    while (get && ucp_request_check_status(get) == UCS_INPROGRESS)
        serve();
    if (get)
        ucp_request_free(get);
}

static void introduce(void)
{
    const ucp_params_t features = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_RMA};
    const ucp_mem_map_params_t range = {.field_mask =
                                            UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
                                        .address = source,
                                        .length = MOST_BYTES};
    ucp_context_h context;
    ucp_mem_h memory;
    ucp_address_t *address;
    void *key;
    size_t address_bytes, key_bytes;
    require(!ucp_init(&features, NULL, &context) && !ucp_mem_map(context, &range, &memory) &&
                !ucp_rkey_pack(context, memory, &key, &key_bytes) && key_bytes <= CARD_BYTES &&
                !ucp_worker_create(context, &(ucp_worker_params_t){0}, &worker) &&
                !ucp_worker_get_address(worker, &address, &address_bytes) && address_bytes <= CARD_BYTES,
            "starting UCX");
    memcpy(board->address[side], address, address_bytes);
    memcpy(board->key[side], key, key_bytes);
    raise_count(&board->introduced[side], 1);
}

int main(void)
{
    board = share(sizeof *board);
    allocate_buffers();
    become_two();
    introduce();
    while (!has_reached(&board->introduced[!side], 1))
        serve();
    const ucp_ep_params_t peer = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                  .address = (void *)board->address[!side]};
    require(!ucp_ep_create(worker, &peer, &endpoint) &&
                !ucp_ep_rkey_unpack(endpoint, board->key[!side], &their_key),
            "connecting");
    measure(side);
    part(&board->over, serve);
}
