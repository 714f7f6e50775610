/* The frame of each function of keel.h:
 *
 *     struct keel_direct *direct = keel_api_enter();
 *     return keel_api_leave(direct ? keel_direct_something(direct, ...) : KEEL_E_STATE);
 */
#ifndef KEEL_API_CALL_H
#define KEEL_API_CALL_H

#include "engine/direct/direct.h"
#include "rank/stall.h"

#pragma GCC visibility push(hidden)

/* NULL before keel_init and after keel_finalize. Used inside Keel. */
extern struct keel_direct *keel_api_direct;

/* Enters Keel, and returns keel_api_direct. If that is NULL, the error's text has been set. */
struct keel_direct *keel_api_enter(void);

/* Leaves Keel, and returns `result`. An error that keel_api_fail has not described in this call is the
 * protocol's, and gets its text. */
keel_result keel_api_leave(keel_result result);

/* Sets the text for keel_last_error, and returns `result`. Inside Keel or outside. */
keel_result keel_api_fail(keel_result result, const char *format, ...)
    __attribute__((format(printf, 2, 3), cold));

/* The two halves of keel_drain, inside Keel. The first runs callbacks until the job is quiet, and if
 * `declining`, has no open offers. The second is a barrier that runs none, so that what a quick rank sends
 * afterwards is not handled before the others have returned. */
keel_result keel_api_quiesce(bool declining);
void keel_api_meet(void);

/* For the last keel_finalize, once no collective is under way. */
void keel_api_free_groups(void);

/* Whether this thread is in one of the program's callbacks. */
bool keel_api_in_callback(void);

#pragma GCC visibility pop

#endif
