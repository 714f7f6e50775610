/* Checking what peers send, before any size or number in it is used. */
#include "engine/direct/route.h"
#include "engine/direct/state.h"

static bool message_is_sound(const struct keel_letter_message *message, size_t bytes, int ranks)
{
    if (bytes < sizeof *message)
        return false;
    const size_t route_bytes = message->route_count * sizeof(int32_t);
    const bool needs_answer = message->buffer_count || message->route_count;
    return message->handler < KEEL_MAX_HANDLERS && message->buffer_count <= KEEL_MAX_BUFFERS &&
           message->source >= 0 && message->source < ranks && message->route_count < (unsigned)ranks &&
           message->payload_bytes <= PTRDIFF_MAX && (message->ticket || !needs_answer) &&
           bytes == sizeof *message + message->buffer_count * sizeof(uint64_t) +
                        (message->payload_bytes <= KEEL_SHORT_PAYLOAD ? message->payload_bytes : 0) +
                        (route_bytes <= KEEL_SHORT_ROUTE_BYTES ? route_bytes : 0);
}

static bool put_is_sound(const struct keel_letter_put *put, size_t bytes)
{
    return bytes >= sizeof *put && bytes - sizeof *put == (put->enclosed ? put->to.bytes : 0);
}

static bool pull_is_sound(const struct keel_letter_pull *pull, size_t bytes)
{
    return bytes == sizeof *pull && pull->ticket <= INT32_MAX && pull->want <= KEEL_WANT_BOTH;
}

static bool loan_is_sound(const struct keel_letter_loan *loan, size_t bytes)
{
    return bytes >= offsetof(struct keel_letter_loan, hint.key) && loan->hint.kind <= KEEL_HINT_FAR &&
           bytes == keel_loan_bytes(loan);
}

bool keel_letter_is_sound(int tag, const void *letter, size_t bytes, int ranks)
{
    if (KEEL_LIKELY(tag >= KEEL_LETTER_SHORT))
        return tag < KEEL_LETTER_SHORT + KEEL_MAX_HANDLERS && bytes <= KEEL_SHORT_PAYLOAD;
    if (tag < 0 || bytes > KEEL_LETTER_MOST_BYTES)
        return false;
    switch (tag) {
    case KEEL_LETTER_MESSAGE:
        return message_is_sound(letter, bytes, ranks);
    case KEEL_LETTER_PUT:
        return put_is_sound(letter, bytes);
    case KEEL_LETTER_PULL:
        return pull_is_sound(letter, bytes);
    case KEEL_LETTER_LOAN:
        return loan_is_sound(letter, bytes);
    default:
        return bytes == sizeof(struct keel_answer);
    }
}

bool keel_route_is_sound(const int32_t *route, size_t count, int ranks)
{
    for (size_t i = 0; i < count; i++)
        if (keel_route_rank(route[i]) >= ranks)
            return false;
    return true;
}
