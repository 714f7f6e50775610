/* What the man pages and the reference say of a setting, besides its help. */
#include <stdarg.h>
#include <string.h>

#include "cli/manual/manual.h"
#include "job/units.h"

__attribute__((format(printf, 2, 3))) static void add(struct keel_remarks *remarks, const char *format, ...)
{
    const size_t used = strlen(remarks->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(remarks->text + used, sizeof remarks->text - used, format, arguments);
    va_end(arguments);
}

struct keel_remarks keel_manual_remarks(const struct keel_setting *setting)
{
    struct keel_remarks remarks = {""};
    if (setting->details)
        add(&remarks, " %s", setting->details);
    if (setting->least && setting->kind == KEEL_SETTING_SIZE)
        add(&remarks, " At least %s.", keel_size_phrase(setting->least).text);
    if (setting->least && setting->kind == KEEL_SETTING_TIME)
        add(&remarks, " At least %s.", keel_time_phrase(setting->least).text);
    for (size_t i = 0; i < KEEL_MOST_ALIASES && setting->aliases[i]; i++)
        add(&remarks, "%s `%s`", i ? "," : " Also", setting->aliases[i]);
    if (setting->aliases[0])
        add(&remarks, ".");
    return remarks;
}
