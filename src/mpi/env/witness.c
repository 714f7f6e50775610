#include "mpi/env/witness.h"

#include "mpi/comm/comm.h"
#include "mpi/window/window.h"

/* The next object of a kind, from slot `*index` on; NULL after the last. */
static void *next_object(enum keel_kind kind, uint32_t *index)
{
    while (*index <= atomic_load(&keel_handles.mask)) {
        struct keel_slot *slot = &atomic_load(&keel_handles.slots)[(*index)++];
        if (atomic_load(&slot->seal) % (1 << KEEL_KIND_BITS) == kind)
            return slot->object;
    }
    return NULL;
}

static bool owns(const struct keel_comm *comm, uint64_t context)
{
    return comm && context - comm->context < KEEL_LANES;
}

/* NULL for one that has been freed. A long list of requests asks for the same one again and again. */
static const struct keel_comm *find_comm(uint64_t context)
{
    static uint32_t last_index;
    if (owns(keel_comm_world, context))
        return keel_comm_world;
    if (owns(keel_comm_self, context))
        return keel_comm_self;
    uint32_t index = last_index;
    const struct keel_comm *comm = next_object(KEEL_KIND_COMM, &index);
    if (!owns(comm, context))
        for (index = 0; (comm = next_object(KEEL_KIND_COMM, &index)) && !owns(comm, context);)
            continue;
    last_index = index - 1;
    return comm;
}

static int find_source(struct keel_envelope pattern)
{
    const struct keel_comm *comm = find_comm(pattern.context);
    const uint64_t lane = comm ? pattern.context - comm->context : KEEL_LANE_COLLECTIVE;
    if (lane == KEEL_LANE_TAGGED || lane == KEEL_LANE_LEADERS || lane == KEEL_LANE_FOLLOWERS)
        return pattern.source;
    return comm && pattern.source < comm->partners.size ? keel_member(&comm->partners, pattern.source)
                                                        : KEEL_ANY;
}

static const char *name_group(uint64_t context)
{
    const struct keel_comm *comm = find_comm(context);
    const struct keel_window *window;
    for (uint32_t index = 0; comm && (window = next_object(KEEL_KIND_WIN, &index));)
        if (window->comm == comm)
            return *window->name ? window->name : "a window";
    return !comm ? NULL : *comm->name ? comm->name : "an unnamed communicator";
}

/* A window's waits have as their argument the window, its count of pending orders, or a part of one peer. */
static bool explain_window(struct keel_grievance *grievance, const struct keel_window *window,
                           const void *argument)
{
    const size_t only = ((uintptr_t)argument - (uintptr_t)window->peers) / sizeof *window->peers;
    const size_t size = (size_t)window->comm->size;
    if (only >= size && argument != window && argument != &window->pending)
        return false;
    struct keel_need need = {.kind = KEEL_NEED_ANSWER, .peer = KEEL_ANY, .context = window->comm->context};
    keel_grievance_add(grievance, need);
    for (size_t member = 0; member < size; member++) {
        need.peer = keel_member(&window->comm->partners, (int)member);
        if (member == only || (argument == &window->pending && window->peers[member].pending))
            keel_grievance_add(grievance, need);
    }
    return true;
}

static bool explain(struct keel_grievance *grievance, keel_ready_fn *ready, void *argument)
{
    const struct keel_window *window;
    for (uint32_t index = 0; (window = next_object(KEEL_KIND_WIN, &index));)
        if (window->comm && window->peers && explain_window(grievance, window, argument))
            return true;
    return keel_requests_explain(grievance, ready, argument) ||
           keel_probe_explain(grievance, ready, argument);
}

/* A program that has asked for a single thread, and has several, has not thought about them. */
static bool calls_alone(void)
{
    const int level = keel_thread_level();
    return keel_is_open() && (level == MPI_THREAD_FUNNELED || level == MPI_THREAD_SERIALIZED);
}

const struct keel_witness keel_witness_of_mpi = {
    .explain = explain, .find_source = find_source, .name_group = name_group, .calls_alone = calls_alone};
