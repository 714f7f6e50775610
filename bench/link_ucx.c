/* The measurement of link.h on bare UCX: tagged messages, with its default settings.
 *
 *     link_ucx SIDE */
#include <ucp/api/ucp.h>

#include "link.h"

static ucp_worker_h worker;
static ucp_ep_h endpoint;
static void *requests[WINDOW];
static int started;

static void start_send(void *message, size_t bytes)
{
    requests[started++] = ucp_tag_send_nbx(endpoint, message, bytes, 0, &(ucp_request_param_t){0});
}

static void start_receive(void *message, size_t bytes)
{
    requests[started++] = ucp_tag_recv_nbx(worker, message, bytes, 0, 0, &(ucp_request_param_t){0});
}

static void finish_all(void)
{
    for (; started; started--) {
        void *request = requests[started - 1];
        require(!UCS_PTR_IS_ERR(request), "a message");
        while (request && ucp_request_check_status(request) == UCS_INPROGRESS)
            ucp_worker_progress(worker);
        if (request)
            ucp_request_free(request);
    }
}

int main(int count, char **arguments)
{
    require(count == 2, "reading the side");
    const int side = arguments[1][0] == '1';
    const ucp_params_t features = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG};
    ucp_context_h context;
    ucp_address_t *own;
    size_t own_bytes;
    char other[4096];
    require(!ucp_init(&features, NULL, &context) &&
                !ucp_worker_create(context, &(ucp_worker_params_t){0}, &worker) &&
                !ucp_worker_get_address(worker, &own, &own_bytes),
            "starting UCX");
    swap_addresses(side, own, own_bytes, other, sizeof other);
    const ucp_ep_params_t peer = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = (void *)other};
    require(!ucp_ep_create(worker, &peer, &endpoint), "connecting");
    measure(side);
    swap_addresses(side, own, own_bytes, other,
                   sizeof other); /* neither leaves before the other has finished */
    fflush(stdout);
    _exit(EXIT_SUCCESS);
}
