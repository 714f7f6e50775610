/* Gets and puts. Bytes are always pulled by their destination, so a put asks its destination for a get. */
#include "engine/direct/state.h"

/* Checks both ends, and opens the caller's. `role` is the caller's. */
static keel_result begin(struct keel_direct *direct, const struct keel_direct_copy *copy, keel_end role,
                         struct keel_use *use, struct keel_extent *remote)
{
    struct keel_extent ends[] = {[KEEL_AT_SOURCE] = {.offset = copy->from_offset, .bytes = copy->bytes},
                                 [KEEL_AT_DESTINATION] = {.offset = copy->to_offset, .bytes = copy->bytes}};
    const keel_descriptor *descriptors[] = {[KEEL_AT_SOURCE] = copy->from, [KEEL_AT_DESTINATION] = copy->to};
    int owners[KEEL_COUNT_OF(ends)];
    keel_result result;
    for (keel_end side = KEEL_AT_SOURCE; side <= KEEL_AT_DESTINATION; side++)
        if ((result = keel_descriptor_read(direct, descriptors[side], side, &owners[side], &ends[side])))
            return result;
    if (owners[role] != direct->rank)
        return keel_direct_fail(direct, KEEL_E_DESCRIPTOR, "the %s must be this rank's, and is rank %d's",
                                role == KEEL_AT_SOURCE ? "source" : "destination", owners[role]);
    if (!keel_window_has_room(direct, &direct->partners[owners[!role]].traffic))
        return KEEL_AGAIN;
    if ((result = keel_buffer_open(direct, ends[role], role, owners[!role], use)))
        return result;
    use->hook = copy->hook;
    *remote = ends[!role];
    return KEEL_SUCCESS;
}

static void on_got(struct keel_direct *direct, struct keel_pull *pull, keel_result result)
{
    keel_window_leave(direct, &direct->partners[pull->peer].traffic);
    keel_use_end(direct, pull->use, result);
}

keel_result keel_direct_get(struct keel_direct *direct, const struct keel_direct_copy *copy)
{
    struct keel_pull pull = {.on_end = on_got};
    const keel_result result = begin(direct, copy, KEEL_AT_DESTINATION, &pull.use, &pull.from);
    if (result)
        return result;
    pull.peer = pull.use.ack.peer;
    pull.to = keel_use_memory(&pull.use);
    direct->partners[pull.peer].traffic.open++;
    keel_pull_start(direct, &pull);
    return KEEL_SUCCESS;
}

static bool encloses(const struct keel_direct *direct, int peer, uint64_t bytes)
{
    const enum keel_direct_path path = direct->config.path;
    return bytes <= KEEL_SHORT_PAYLOAD &&
           (path == KEEL_DIRECT_FRAMES || (path == KEEL_DIRECT_AUTO && peer != direct->rank));
}

keel_result keel_direct_put(struct keel_direct *direct, const struct keel_direct_copy *copy)
{
    struct {
        struct keel_letter_put put;
        char bytes[KEEL_SHORT_PAYLOAD];
    } letter;
    struct keel_use use = {0};
    const keel_result result = begin(direct, copy, KEEL_AT_SOURCE, &use, &letter.put.to);
    if (result)
        return result;
    const struct iovec part = {keel_use_memory(&use), copy->bytes};
    struct keel_outgoing *outgoing =
        keel_outgoing_create(direct, &direct->partners[use.ack.peer].traffic, &part, 1);
    if (!outgoing)
        return keel_direct_fail(direct, KEEL_E_NO_MEMORY, "no memory for another put");
    outgoing->use = use;
    letter.put.ticket = outgoing->ticket;
    letter.put.enclosed = encloses(direct, use.ack.peer, copy->bytes);
    const size_t enclosed_bytes = letter.put.enclosed ? copy->bytes : 0;
    if (part.iov_base)
        memcpy(letter.bytes, part.iov_base, enclosed_bytes);
    keel_letter_send(direct, use.ack.peer, KEEL_LETTER_PUT, &letter, sizeof letter.put + enclosed_bytes);
    return KEEL_SUCCESS;
}

static void on_put(struct keel_direct *direct, struct keel_pull *pull, keel_result result)
{
    keel_letter_answer(direct, pull->peer, KEEL_LETTER_DONE, pull->put_ticket, result);
    keel_use_end(direct, pull->use, result);
}

void keel_put_take(struct keel_direct *direct, int rank, const struct keel_letter_put *letter)
{
    struct keel_pull pull = {.on_end = on_put,
                             .peer = rank,
                             .from = {.slot = letter->ticket, .bytes = letter->to.bytes},
                             .put_ticket = letter->ticket};
    const keel_result result = keel_buffer_open(direct, letter->to, KEEL_AT_DESTINATION, rank, &pull.use);
    if (result) {
        keel_letter_answer(direct, rank, KEEL_LETTER_DONE, letter->ticket, result);
        return;
    }
    pull.to = keel_use_memory(&pull.use);
    if (!letter->enclosed) {
        keel_pull_start(direct, &pull);
        return;
    }
    if (pull.from.bytes)
        memcpy(pull.to, letter + 1, pull.from.bytes);
    keel_path_count(direct, &pull, KEEL_FRAME_TRANSFERS);
    on_put(direct, &pull, KEEL_SUCCESS);
}
