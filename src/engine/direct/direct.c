/* The protocol's life cycle, its memory, the queue of callbacks, and back-pressure. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "engine/direct/state.h"

enum { WINDOW = 256 };

struct keel_direct *keel_direct_create(const struct keel_direct_config *config)
{
    struct keel_direct *direct = aligned_alloc(alignof(struct keel_direct), sizeof *direct);
    struct keel_partner *partners = calloc((size_t)config->ranks, sizeof *partners);
    if (!direct || !partners) {
        free(direct);
        free(partners);
        return NULL;
    }
    *direct = (struct keel_direct){
        .config = *config, .engine = config->engine, .rank = config->engine->log.rank, .partners = partners};
    direct->was_covered = keel_direct_covered(direct);
    for (int rank = 0; rank < config->ranks; rank++)
        keel_list_init(&partners[rank].arrivals);
    for (int size_class = 0; size_class < KEEL_POOL_CLASSES; size_class++)
        keel_list_init(&direct->roomy_chunks[size_class]);
    keel_list_init(&direct->memory);
    keel_list_init(&direct->offers);
    keel_list_init(&direct->in_hand);
    keel_list_init(&direct->spare_arrivals);
    keel_inbox_open(direct);
    return direct;
}

void keel_direct_destroy(struct keel_direct *direct)
{
    keel_engine_cancel(direct->engine, &direct->inbox);
    for (uint32_t slot = 1; slot <= direct->buffers.count; slot++) {
        const struct keel_named *buffer = keel_roll_find(&direct->buffers, slot);
        if (buffer)
            keel_pin_drop(direct, buffer->pin);
    }
    keel_pool_clear(direct);
    keel_arrivals_clear(direct);
    KEEL_LIST_EACH(link, &direct->memory)
        free(link);
    free(direct->partners);
    free(direct);
}

keel_result keel_direct_fail(struct keel_direct *direct, keel_result result, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(direct->why, sizeof direct->why, format, arguments);
    va_end(arguments);
    return result;
}

const char *keel_direct_why(const struct keel_direct *direct)
{
    return direct->why;
}

_Static_assert(sizeof(struct keel_link) % alignof(max_align_t) == 0, "what follows a link is aligned");

void *keel_direct_take(struct keel_direct *direct, size_t bytes)
{
    struct keel_link *link = bytes <= PTRDIFF_MAX ? malloc(sizeof *link + bytes) : NULL;
    if (!link)
        return NULL;
    keel_list_append(&direct->memory, link);
    return link + 1;
}

void *keel_direct_need(struct keel_direct *direct, size_t bytes)
{
    void *memory = keel_direct_take(direct, bytes);
    if (!memory)
        KEEL_ENGINE_BREAK(direct->engine, KEEL_ERR_NO_MEMORY,
                          "no memory for %zu bytes of a message or transfer", bytes);
    return memory;
}

void keel_direct_give_back(void *memory)
{
    if (!memory)
        return;
    struct keel_link *link = (struct keel_link *)memory - 1;
    keel_list_remove(link);
    free(link);
}

static bool grow_roll(struct keel_direct *direct, struct keel_roll *roll)
{
    const size_t count = keel_max(16, 2 * (size_t)roll->count);
    /* A number may be a tag, which has 31 bits. */
    struct keel_roll_entry *entries =
        keel_direct_need(direct, count <= INT32_MAX ? count * sizeof *entries : SIZE_MAX);
    if (!entries)
        return false;
    for (uint32_t i = 0; i < count; i++)
        entries[i] = i < roll->count ? roll->entries[i]
                                     : (struct keel_roll_entry){.next_free = i + 1 < count ? i + 2 : 0};
    keel_direct_give_back(roll->entries);
    *roll = (struct keel_roll){.entries = entries, .count = (uint32_t)count, .free = roll->count + 1};
    return true;
}

uint32_t keel_roll_add(struct keel_direct *direct, struct keel_roll *roll, void *item)
{
    if (!roll->free && !grow_roll(direct, roll))
        return 0;
    const uint32_t number = roll->free;
    roll->free = roll->entries[number - 1].next_free;
    roll->entries[number - 1].item = item;
    return number;
}

void keel_roll_remove(struct keel_roll *roll, uint32_t number)
{
    roll->entries[number - 1] = (struct keel_roll_entry){.next_free = roll->free};
    roll->free = number;
}

static struct keel_due *due_at(const struct keel_direct *direct, size_t place)
{
    return &direct->due[(direct->due_first + place) & (direct->due_room - 1)];
}

static bool grow_queue(struct keel_direct *direct)
{
    const size_t room = keel_max(64, 2 * direct->due_room);
    struct keel_due *ring = keel_direct_need(direct, room * sizeof *ring);
    if (!ring)
        return false;
    for (size_t place = 0; place < direct->due_count; place++)
        ring[place] = *due_at(direct, place);
    keel_direct_give_back(direct->due);
    direct->due = ring;
    direct->due_first = 0;
    direct->due_room = room;
    return true;
}

void keel_direct_queue(struct keel_direct *direct, const struct keel_due *due)
{
    if (direct->due_count < direct->due_room || grow_queue(direct))
        *due_at(direct, direct->due_count++) = *due;
}

void keel_use_end(struct keel_direct *direct, struct keel_use use, keel_result result)
{
    use.ack.result = result;
    if (use.hook.ack || result != KEEL_SUCCESS)
        keel_direct_queue(direct, &(struct keel_due){.use = use});
    else if (use.buffer)
        keel_buffer_leave(direct, use.buffer, result);
}

void keel_direct_acknowledge(struct keel_direct *direct, struct keel_hook hook, keel_ack ack)
{
    keel_use_end(direct, (struct keel_use){.hook = hook, .ack = ack}, ack.result);
}

bool keel_direct_due(void *direct)
{
    const struct keel_direct *self = direct;
    return self->due_count || self->eased;
}

bool keel_direct_next(struct keel_direct *direct, struct keel_callback *callback)
{
    while (direct->due_count) {
        const struct keel_due due = *due_at(direct, 0);
        direct->due_first++;
        direct->due_count--;
        if (due.arrival) {
            if (keel_arrival_present(direct, due.arrival, callback))
                return true;
            continue;
        }
        if (due.use.buffer)
            keel_buffer_leave(direct, due.use.buffer, due.use.ack.result);
        *callback = (struct keel_callback){
            .ack = due.use.ack, .on_ack = due.use.hook.ack, .context = due.use.hook.context};
        return true;
    }
    direct->eased = false;
    return false;
}

bool keel_window_has_room(struct keel_direct *direct, struct keel_window *window)
{
    if (KEEL_LIKELY(window->open < WINDOW))
        return true;
    window->pressed = true;
    direct->counts[KEEL_BACK_PRESSURE]++;
    return false;
}

void keel_window_leave(struct keel_direct *direct, struct keel_window *window)
{
    if (--window->open < WINDOW && window->pressed) {
        window->pressed = false;
        direct->eased = true;
    }
}

struct keel_activity keel_direct_activity(const struct keel_direct *direct)
{
    return direct->activity;
}

void keel_direct_expect(struct keel_direct *direct)
{
    direct->activity.begun++;
    direct->expected++;
}

void keel_direct_fulfil(struct keel_direct *direct)
{
    direct->activity.ended++;
    direct->expected--;
}

bool keel_direct_expects(const struct keel_direct *direct)
{
    return direct->expected;
}

uint64_t keel_direct_count(const struct keel_direct *direct, keel_counter counter)
{
    return (unsigned)counter < KEEL_COUNTERS ? direct->counts[counter] : 0;
}
