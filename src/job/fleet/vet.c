/* Whether a note from a host makes sense. The channel vouches for who sent it, but a fault there must end the
 * job with a message, and not spoil the coordinator's memory. */
#include "job/fleet/internal.h"

static bool event_is_sound(struct keel_note note, struct keel_reader body)
{
    struct keel_event event;
    if (!keel_reader_copy(&body, &event, sizeof event) || event.rank != note.rank)
        return false;
    const bool about_a_rank = event.kind >= KEEL_EVENT_JOINED && event.kind <= KEEL_EVENT_SPILT;
    return event.rank != KEEL_ALL_RANKS || (!about_a_rank && !event.log.capacity_bytes);
}

bool keel_fleet_expects(const struct keel_fleet *fleet, struct keel_note note, const struct keel_reader *body)
{
    const bool may_be_for_all = note.kind == KEEL_NOTE_EVENT || note.kind == KEEL_NOTE_WARNING;
    if (note.rank < (may_be_for_all ? KEEL_ALL_RANKS : 0) || note.rank >= fleet->job->settings.ranks)
        return false;
    if (note.kind == KEEL_NOTE_EVENT)
        return event_is_sound(note, *body);
    return note.kind != KEEL_NOTE_OUTPUT || note.number < KEEL_STREAMS;
}
