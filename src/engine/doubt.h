/* Doubt: whether a far peer has all that was sent to it, and whether it can be heard at all. Transports tell
 * neither. Time passes in periods, and only while the rank is inside Keel.
 *
 * Once a line has been quiet or unanswered for a while, its sender asks whether everything has arrived, and
 * goes on asking until the receiver says so, or asks for it again. An answer gives the receiver's place,
 * so that a late one does not vouch for later frames. */
#ifndef KEEL_ENGINE_DOUBT_H
#define KEEL_ENGINE_DOUBT_H

#include <stdbool.h>
#include <stdint.h>

enum { KEEL_FIRST_QUESTION_PERIOD = 2, KEEL_PERIODS_PER_QUESTION = 4, KEEL_SILENT_PERIODS = 4 };

struct keel_doubt {
    bool open;                   /* the peer has not said that it has everything */
    unsigned quiet_periods;      /* since the last frame was written */
    unsigned unheard_periods;    /* since the last packet came */
    unsigned unanswered_periods; /* those of them in which it was open */
};

static inline void keel_doubt_raise(struct keel_doubt *doubt)
{
    doubt->open = true;
    doubt->quiet_periods = 0;
}

static inline void keel_doubt_hear(struct keel_doubt *doubt)
{
    doubt->unheard_periods = doubt->unanswered_periods = 0;
}

/* A period has passed. Returns whether to ask now. */
static inline bool keel_doubt_age(struct keel_doubt *doubt)
{
    doubt->unheard_periods++;
    if (!doubt->open)
        return false;
    doubt->quiet_periods++;
    doubt->unanswered_periods++;
    return doubt->quiet_periods % KEEL_PERIODS_PER_QUESTION == KEEL_FIRST_QUESTION_PERIOD ||
           doubt->unanswered_periods % KEEL_PERIODS_PER_QUESTION == KEEL_FIRST_QUESTION_PERIOD;
}

#endif
