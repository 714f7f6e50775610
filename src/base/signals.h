/* Names of signals, for messages. */
#ifndef KEEL_BASE_SIGNALS_H
#define KEEL_BASE_SIGNALS_H

#include <stdio.h>
#include <string.h>

enum { KEEL_SIGNAL_NAME_BYTES = 32 };

/* "SIGKILL", or "signal 40" for one that has no name. Returns `name`. */
static inline const char *keel_signal_name(int signal, char name[KEEL_SIGNAL_NAME_BYTES])
{
    const char *abbreviation = sigabbrev_np(signal);
    if (abbreviation)
        snprintf(name, KEEL_SIGNAL_NAME_BYTES, "SIG%s", abbreviation);
    else
        snprintf(name, KEEL_SIGNAL_NAME_BYTES, "signal %d", signal);
    return name;
}

#endif
