/* Exchanges in which each block has one sender and one receiver: alltoall, and between neighbours. */
#include "base/bits.h"
#include "collective/algorithms.h"

enum { MOST_RELAYED_BLOCK_BYTES = 128 };

/* An irregular alltoall is often sparse. Elsewhere an empty message still shows up a wrong size. */
static bool travels(const struct keel_plan *plan, struct keel_data block)
{
    return block.bytes || !plan->tolerant;
}

/* In turn t, a member sends to the partner t places on and receives from the one t places back. The ring
 * of a two-sided team is as long as its larger side. */
void keel_plan_exchange_blocks(struct keel_plan *plan, const struct keel_blocks *send,
                               const struct keel_blocks *recv)
{
    int partners = plan->remote_size ? plan->remote_size : plan->size;
    int first_peer = plan->remote_size ? keel_plan_remote(plan, 0) : 0;
    int ring = (int)keel_max(plan->size, partners);
    for (int turn = plan->remote_size ? 0 : 1; turn < ring; turn++) {
        int to = (plan->rank + turn) % ring;
        int from = (plan->rank + ring - turn) % ring;
        if (to < partners && travels(plan, keel_block(send, to)))
            keel_plan_send(plan, first_peer + to, keel_block(send, to));
        if (from < partners && travels(plan, keel_block(recv, from)))
            keel_plan_recv(plan, first_peer + from, keel_block(recv, from));
        keel_plan_pace(plan, turn);
    }
}

/* Members pair off and swap a block at a time, so that one spare block is enough. */
static void alltoall_swapping(struct keel_plan *plan)
{
    const struct keel_blocks *blocks = &plan->collective.recv;
    size_t most_bytes = 0;
    for (int i = 0; i < plan->size; i++)
        most_bytes = keel_max(most_bytes, i == plan->rank ? 0 : keel_block(blocks, i).bytes);
    char *spare = keel_plan_scratch(plan, most_bytes);
    for (int turn = 0; turn < plan->size; turn++) {
        int peer = (turn + plan->size - plan->rank) % plan->size;
        struct keel_data block = keel_block(blocks, peer);
        if (peer == plan->rank || !travels(plan, block))
            continue;
        keel_plan_fence(plan);
        keel_plan_copy(plan, keel_data_bytes(spare, block.bytes), block);
        keel_plan_send(plan, peer, keel_data_bytes(spare, block.bytes));
        keel_plan_recv(plan, peer, block);
    }
}

/* Moves the blocks whose index has the bit `hop` into or out of a parcel, and returns the parcel. */
static struct keel_data copy_parcel(struct keel_plan *plan, const char *parcel, const char *held, int hop,
                                    bool packing)
{
    size_t block_bytes = plan->collective.recv.first.bytes;
    size_t filled = 0;
    for (int first = hop; first < plan->size; first += 2 * hop) {
        size_t bytes = keel_min(hop, plan->size - first) * block_bytes;
        struct keel_data run = keel_data_bytes(held + (size_t)first * block_bytes, bytes);
        struct keel_data packed = keel_data_bytes(parcel + filled, bytes);
        keel_plan_copy(plan, packing ? packed : run, packing ? run : packed);
        filled += bytes;
    }
    return keel_data_bytes(parcel, filled);
}

/* Bruck's: the block that has d places to go is held at index d, and makes a hop for each bit of d. */
static void alltoall_relayed(struct keel_plan *plan, const struct keel_blocks *send)
{
    const struct keel_blocks *recv = &plan->collective.recv;
    size_t block_bytes = recv->first.bytes;
    size_t all_bytes = (size_t)plan->size * block_bytes;
    struct keel_blocks held = {.first = keel_data_bytes(keel_plan_scratch(plan, all_bytes), block_bytes),
                               .stride = (ptrdiff_t)block_bytes};
    char *outgoing = keel_plan_scratch(plan, all_bytes / 2);
    char *incoming = keel_plan_scratch(plan, all_bytes / 2);
    for (int i = 1; i < plan->size; i++)
        keel_plan_copy(plan, keel_block(&held, i), keel_block(send, keel_plan_around(plan, i)));
    for (int hop = 1; hop < plan->size; hop *= 2) {
        struct keel_data parcel = copy_parcel(plan, outgoing, held.first.base, hop, true);
        keel_plan_send(plan, keel_plan_around(plan, hop), parcel);
        keel_plan_recv(plan, keel_plan_around(plan, -hop), keel_data_bytes(incoming, parcel.bytes));
        keel_plan_fence(plan);
        copy_parcel(plan, incoming, held.first.base, hop, false);
    }
    for (int i = 1; i < plan->size; i++)
        keel_plan_copy(plan, keel_block(recv, keel_plan_around(plan, -i)), keel_block(&held, i));
}

void keel_plan_alltoall(struct keel_plan *plan)
{
    const struct keel_blocks *send = &plan->collective.send;
    const struct keel_blocks *recv = &plan->collective.recv;
    bool in_place = keel_plan_has(plan, KEEL_IN_PLACE);
    if (plan->size > KEEL_SMALL_TEAM && !keel_plan_has(plan, KEEL_IRREGULAR) &&
        recv->first.bytes <= MOST_RELAYED_BLOCK_BYTES)
        alltoall_relayed(plan, in_place ? recv : send);
    else if (in_place)
        alltoall_swapping(plan);
    else
        keel_plan_exchange_blocks(plan, send, recv);
    if (!in_place)
        keel_plan_copy(plan, keel_block(recv, plan->rank), keel_block(send, plan->rank));
}

/* Everything is in flight at once: with edges in any order, a fence could close a cycle of waits. */
void keel_plan_neighbour_exchange(struct keel_plan *plan)
{
    const struct keel_neighbours *neighbours = plan->collective.neighbours;
    for (int i = 0; i < neighbours->destinations; i++)
        if (neighbours->destination[i] >= 0)
            keel_plan_send(plan, neighbours->destination[i], keel_block(&plan->collective.send, i));
    for (int turn = 0; turn < neighbours->sources; turn++) {
        int i = neighbours->paired ? turn ^ 1 : turn;
        if (neighbours->source[i] >= 0)
            keel_plan_recv(plan, neighbours->source[i], keel_block(&plan->collective.recv, i));
    }
}
