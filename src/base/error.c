#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum keel_status keel_fail(struct keel_error *why, enum keel_status status, const char *format, ...)
{
    if (!why)
        return status;
    char text[sizeof why->text]; /* the old text may be one of the arguments */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(why->text, text, strlen(text) + 1);
    why->status = status;
    return status;
}
