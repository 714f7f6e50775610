/* The lives of simulated processes. One is a stretch of memory, and an image is a copy of it:
 *
 *     stack | struct process | heap */
#include <signal.h>

#include "world.h"

#define PROCESS_BYTES keel_round_up(sizeof(struct process), KEEL_LINE_BYTES)

void process_create(struct seat *seat, int rank)
{
    /* Not all on the same lines of the cache. */
    const size_t stagger = (size_t)rank % 64 * 33 * KEEL_LINE_BYTES;
    char *stack =
        sim_reserve(stagger + STACK_BYTES + PROCESS_BYTES + sizeof(struct heap) + HEAP_BYTES) + stagger;
    seat->rank = rank;
    seat->process = (struct process *)(stack + STACK_BYTES);
    task_create(&seat->task, stack);
    seat->task.heap = (struct heap *)(stack + STACK_BYTES + PROCESS_BYTES);
}

void process_launch(struct seat *seat, struct host *host, const struct image *image)
{
    const uint64_t delay_ns = draw_delay(world.scenario.restart_ns);
    if (seat->alive)
        sim_fail(PROMISE_RIGHT, "rank %d is started while its last incarnation lives", seat->rank);
    seat->host = host;
    seat->alive = true;
    seat->restored = image;
    seat->computing = seat->replayed_wildly = false;
    seat->answer = ANSWER_NONE;
    seat->seal = 0;
    seat->launches++;
    seat->doing = "starting";
    if (image) {
        memcpy(image->continuation.stack, image->memory.bytes, image->memory.size);
        task_continue(&seat->task, image->continuation, delay_ns);
    } else {
        memset(seat->process, 0, PROCESS_BYTES + sizeof(struct heap));
        task_start(&seat->task, rank_main, seat, delay_ns);
    }
}

void process_save(struct seat *seat, struct image *image)
{
    const struct heap *heap = seat->task.heap;
    const size_t bytes = (size_t)(heap->bytes + heap->used - seat->task.next.stack);
    image->continuation = seat->task.next;
    image->sharing = seat->process->sharing;
    image->memory.size = 0;
    memcpy(vector_extend(&image->memory, bytes), image->continuation.stack, bytes);
}

void process_end(struct seat *seat)
{
    if (!seat->alive)
        return;
    seat->alive = false;
    if (&seat->task != sim_current)
        task_end(&seat->task);
    network_forget(seat->rank);
}

/* With no signal, it exits. */
void process_kill(struct seat *seat, int signal)
{
    if (!seat->alive)
        return;
    process_end(seat);
    const struct keel_event end = {
        .kind = signal ? KEEL_EVENT_KILLED : KEEL_EVENT_EXITED, .rank = seat->rank, .signal = signal};
    mailbox_post(&seat->host->links, (struct note){.event = end}, draw_delay(world.scenario.link_ns));
}
