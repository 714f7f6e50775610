/* Entering and leaving, and the texts of errors. */
#include "api/call.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/bits.h"
#include "rank/rank.h"

struct keel_direct *keel_api_direct;

static _Thread_local char last_error[KEEL_ERROR_TEXT_BYTES];
static bool described; /* guarded by the gate */

keel_result keel_api_fail(keel_result result, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(last_error, sizeof last_error, format, arguments);
    va_end(arguments);
    keel_rank_enter();
    described = true;
    keel_rank_leave();
    return result;
}

struct keel_direct *keel_api_enter(void)
{
    keel_rank_enter();
    described = false;
    if (KEEL_UNLIKELY(!keel_api_direct))
        keel_api_fail(KEEL_E_STATE, "keel_init has not been called, or keel_finalize has");
    return keel_api_direct;
}

keel_result keel_api_leave(keel_result result)
{
    if (KEEL_UNLIKELY(result < 0) && !described && keel_api_direct)
        keel_api_fail(result, "%s", keel_direct_why(keel_api_direct));
    keel_rank_leave();
    return result;
}

const char *keel_last_error(void)
{
    return last_error;
}

const char *keel_result_text(keel_result result)
{
    switch (result) {
    case KEEL_SUCCESS:
        return "success";
    case KEEL_AGAIN:
        return "not now: make progress and try again";
    case KEEL_E_ARGUMENT:
        return "invalid argument";
    case KEEL_E_STATE:
        return "not allowed at this point";
    case KEEL_E_NO_MEMORY:
        return "out of memory";
    case KEEL_E_SYSTEM:
        return "cannot join the job";
    case KEEL_E_HANDLER:
        return "unknown handler";
    case KEEL_E_DESCRIPTOR:
        return "corrupt, stale or released descriptor";
    case KEEL_E_RANGE:
        return "range past the end of the buffer";
    case KEEL_E_READ_ONLY:
        return "read-only buffer";
    case KEEL_E_DECLINED:
        return "declined by the receiver";
    case KEEL_E_MISMATCH:
        return "the members' sizes differ";
    }
    return "unknown result";
}
