#include "job/settings.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "job/units.h"

enum kind { COUNT, CHOICE, SIZE, TIME, PATH, DRILL };

struct setting {
    const char *name, *aliases[3];
    const char *variable;
    enum kind kind;
    size_t offset;
    const char *value;    /* in the help; a CHOICE's words, in the order of its enumeration */
    const char *standard; /* the default, as a user would write it */
    uint64_t least;
    bool fixed;   /* for the life of the job, through any resume */
    bool lasting; /* remembered by the store */
    const char *help;
};

#define FIELD(member) offsetof(struct keel_settings, member)

static const struct setting table[] = {
    {.name = "-n",
     .aliases = {"-np", "--np", "--n"},
     .variable = "KEEL_RANKS",
     .kind = COUNT,
     .offset = FIELD(ranks),
     .value = "N",
     .standard = "1",
     .fixed = true,
     .lasting = true,
     .help = "the number of ranks"},
    {.name = "--protect",
     .variable = "KEEL_PROTECT",
     .kind = CHOICE,
     .offset = FIELD(protection),
     .value = "replay|checkpoint|none",
     .standard = "replay",
     .fixed = true,
     .lasting = true,
     .help = "after a death: replay that rank alone, roll all ranks back, or end the job"},
    {.name = "--log-limit",
     .variable = "KEEL_LOG_LIMIT",
     .kind = SIZE,
     .offset = FIELD(log_limit_bytes),
     .value = "SIZE",
     .standard = "auto",
     .least = KEEL_LOG_LEAST_BYTES,
     .fixed = true,
     .lasting = true,
     .help = "memory for each rank's log and journal, such as 256M or 2G"},
    {.name = "--spill-limit",
     .variable = "KEEL_SPILL_LIMIT",
     .kind = SIZE,
     .offset = FIELD(spill_limit_bytes),
     .value = "SIZE",
     .standard = "auto",
     .lasting = true,
     .help = "disk for what each rank's log spills; 0 for none"},
    {.name = "--undo-limit",
     .variable = "KEEL_UNDO_LIMIT",
     .kind = SIZE,
     .offset = FIELD(undo_limit_bytes),
     .value = "SIZE",
     .standard = "auto",
     .lasting = true,
     .help = "disk for copies of what the ranks overwrite in their files between two checkpoints"},
    {.name = "--checkpoint-every",
     .variable = "KEEL_CHECKPOINT_EVERY",
     .kind = TIME,
     .offset = FIELD(interval_ns),
     .value = "TIME",
     .standard = "auto",
     .least = KEEL_MS,
     .lasting = true,
     .help = "the time between checkpoints, such as 500ms, 10s, 5m or 1h"},
    {.name = "--store",
     .variable = "KEEL_STORE",
     .kind = PATH,
     .offset = FIELD(store),
     .value = "DIR",
     .fixed = true,
     .help = "keep durable checkpoints there, for keel resume"},
    {.name = "--bind-to",
     .aliases = {"-bind-to"},
     .variable = "KEEL_BIND_TO",
     .kind = CHOICE,
     .offset = FIELD(binding),
     .value = "core|none",
     .standard = "core",
     .lasting = true,
     .help = "whether each rank gets its own share of the cores, where there are enough"},
    {.name = "--kill",
     .variable = "KEEL_KILL",
     .kind = DRILL,
     .value = "RANK@TIME",
     .help = "a drill: kill that rank so long after the start; may be repeated"},
    {.name = "--events",
     .variable = "KEEL_EVENTS",
     .kind = PATH,
     .offset = FIELD(events),
     .value = "FILE",
     .help = "write what happens there, one JSON object a line"},
};

/* Options of jobs on several hosts. */
static const char *const unsupported[] = {
    "--hosts", "--hostfile", "--spare", "--launcher", "--transport", "--aggregators",
    "--host",  "-host",      "-hosts",  "-hostfile",  "-f",          "-machinefile",
};

/* The `index`-th of words joined by bars; NULL past the last. */
static const char *choice(const char *words, int index, int *length)
{
    for (; words && index > 0; index--) {
        words = strchr(words, '|');
        words = words ? words + 1 : NULL;
    }
    *length = words ? (int)strcspn(words, "|") : 0;
    return words;
}

static bool is_word(const char *word, const char *text, size_t length)
{
    return word && strlen(word) == length && !strncmp(word, text, length);
}

static bool parse_choice(const char *words, const char *text, int *index)
{
    int length;
    const char *word;
    for (*index = 0; (word = choice(words, *index, &length)); ++*index)
        if (is_word(text, word, (size_t)length))
            return true;
    return false;
}

static bool parse_drill(const char *text, struct keel_drill *drill)
{
    char rank[16];
    const size_t length = strcspn(text, "@");
    if (!text[length] || length >= sizeof rank)
        return false;
    snprintf(rank, sizeof rank, "%.*s", (int)length, text);
    return keel_parse_count(rank, &drill->rank) && keel_parse_time(text + length + 1, &drill->at_ns);
}

static enum keel_status add_drill(struct keel_settings *settings, const char *source, const char *text,
                                  struct keel_error *why)
{
    struct keel_drill drill;
    if (!parse_drill(text, &drill))
        return keel_fail(why, KEEL_ERR_ARGUMENT, "%s takes RANK@TIME, such as 2@1.5s, not '%s'", source,
                         text);
    struct keel_drill *drills = reallocarray(settings->drills, settings->drill_count + 1, sizeof drill);
    if (!drills)
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "too little memory for %s", source);
    drills[settings->drill_count++] = drill;
    settings->drills = drills;
    return KEEL_OK;
}

static enum keel_status set_quantity(const struct setting *setting, const char *source, const char *text,
                                     uint64_t *field, struct keel_error *why)
{
    const bool size = setting->kind == SIZE;
    if (!strcmp(text, "auto"))
        *field = KEEL_AUTOMATIC;
    else if (!(size ? keel_parse_size : keel_parse_time)(text, field))
        return keel_fail(why, KEEL_ERR_ARGUMENT, "%s takes %s, not '%s'", source,
                         size ? "a size, such as 256M or 2G" : "a time, such as 500ms, 10s, 5m or 1h", text);
    if (*field >= setting->least)
        return KEEL_OK;
    return keel_fail(why, KEEL_ERR_ARGUMENT, "%s must be at least %s, not '%s'", source,
                     (size ? keel_size_phrase : keel_time_phrase)(setting->least).text, text);
}

/* `source` is the option or the variable, as the user wrote it. */
static enum keel_status set(struct keel_settings *settings, const struct setting *setting, const char *source,
                            const char *text, struct keel_error *why)
{
    void *field = (char *)settings + setting->offset;
    switch (setting->kind) {
    case COUNT:
        if (keel_parse_count(text, field) && *(int *)field >= 1 && *(int *)field <= KEEL_MAX_RANKS)
            return KEEL_OK;
        return keel_fail(why, KEEL_ERR_ARGUMENT, "%s takes a number of ranks from 1 to %d, not '%s'", source,
                         KEEL_MAX_RANKS, text);
    case CHOICE:
        if (parse_choice(setting->value, text, field))
            return KEEL_OK;
        return keel_fail(why, KEEL_ERR_ARGUMENT, "%s takes one of %s, not '%s'", source, setting->value,
                         text);
    case SIZE:
    case TIME:
        return set_quantity(setting, source, text, field, why);
    case PATH:
        *(const char **)field = text;
        return *text ? KEEL_OK : keel_fail(why, KEEL_ERR_ARGUMENT, "%s takes a path, which is empty", source);
    case DRILL:
        return add_drill(settings, source, text, why);
    }
    return KEEL_OK;
}

void keel_settings_init(struct keel_settings *settings)
{
    *settings = (struct keel_settings){0};
    for (const struct setting *setting = table; setting < table + KEEL_COUNT_OF(table); setting++)
        if (setting->standard)
            set(settings, setting, setting->name, setting->standard, NULL);
}

void keel_settings_fini(struct keel_settings *settings)
{
    free(settings->drills);
    settings->drills = NULL;
}

enum keel_status keel_settings_read_environment(struct keel_settings *settings, struct keel_error *why)
{
    enum keel_status status = KEEL_OK;
    for (const struct setting *setting = table; setting < table + KEEL_COUNT_OF(table) && !status;
         setting++) {
        const char *text = getenv(setting->variable);
        if (text && *text && !(settings->resuming && setting->fixed))
            status = set(settings, setting, setting->variable, text, why);
    }
    return status;
}

static const struct setting *find(const char *name)
{
    for (const struct setting *setting = table; setting < table + KEEL_COUNT_OF(table); setting++) {
        if (!strcmp(setting->name, name))
            return setting;
        for (size_t i = 0; i < KEEL_COUNT_OF(setting->aliases) && setting->aliases[i]; i++)
            if (!strcmp(setting->aliases[i], name))
                return setting;
    }
    return NULL;
}

static enum keel_status refuse(const char *name, struct keel_error *why)
{
    for (size_t i = 0; i < KEEL_COUNT_OF(unsupported); i++)
        if (!strcmp(unsupported[i], name))
            return keel_fail(why, KEEL_ERR_UNSUPPORTED,
                             "%s is not supported: this Keel runs jobs on one host", name);
    return keel_fail(why, KEEL_ERR_ARGUMENT, "unknown option '%s'; see keel --help", name);
}

static enum keel_status read_option(struct keel_settings *settings, char *const **arguments,
                                    struct keel_error *why)
{
    const char *word = *(*arguments)++, *equals = strchr(word, '=');
    char name[128];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
    const struct setting *setting = find(name);
    if (!setting)
        return refuse(name, why);
    if (settings->resuming && setting->fixed)
        return keel_fail(why, KEEL_ERR_ARGUMENT, "%s cannot be changed when a job is resumed", name);
    if (!equals && !**arguments)
        return keel_fail(why, KEEL_ERR_ARGUMENT, "%s needs a value: %s", name, setting->value);
    return set(settings, setting, name, equals ? equals + 1 : *(*arguments)++, why);
}

enum keel_status keel_settings_read_options(struct keel_settings *settings, char *const **arguments,
                                            struct keel_error *why)
{
    enum keel_status status = KEEL_OK;
    while (!status && **arguments && (**arguments)[0] == '-' && (**arguments)[1]) {
        const char *word = **arguments;
        if (!strcmp(word, "--")) {
            ++*arguments;
            break;
        }
        if (!strcmp(word, "--help") || !strcmp(word, "-h")) {
            settings->help = true;
            ++*arguments;
        } else {
            status = read_option(settings, arguments, why);
        }
    }
    return status;
}

enum keel_status keel_settings_check(const struct keel_settings *settings, struct keel_error *why)
{
    for (size_t i = 0; i < settings->drill_count; i++)
        if (settings->drills[i].rank >= settings->ranks)
            return keel_fail(why, KEEL_ERR_ARGUMENT, "--kill names rank %d, but the job's ranks are 0 to %d",
                             settings->drills[i].rank, settings->ranks - 1);
    if (settings->protection == KEEL_PROTECT_NONE && settings->store)
        return keel_fail(why, KEEL_ERR_ARGUMENT, "--store is for checkpoints, and --protect none takes none");
    return KEEL_OK;
}

static void write_option(const struct keel_settings *settings, const struct setting *setting, char *text,
                         size_t size)
{
    const void *field = (const char *)settings + setting->offset;
    if (setting->kind == COUNT) {
        snprintf(text, size, "%s=%d", setting->name, *(const int *)field);
    } else if (setting->kind == CHOICE) {
        int length;
        const char *word = choice(setting->value, *(const int *)field, &length);
        snprintf(text, size, "%s=%.*s", setting->name, length, word ? word : "");
    } else if (*(const uint64_t *)field == KEEL_AUTOMATIC) {
        snprintf(text, size, "%s=auto", setting->name);
    } else if (setting->kind == TIME) {
        const uint64_t ns = *(const uint64_t *)field;
        snprintf(text, size, "%s=%" PRIu64 ".%03" PRIu64 "us", setting->name, ns / 1000, ns % 1000);
    } else {
        snprintf(text, size, "%s=%" PRIu64, setting->name, *(const uint64_t *)field);
    }
}

void keel_settings_write_lasting(const struct keel_settings *settings, struct keel_lasting_settings *lasting)
{
    size_t count = 0;
    for (const struct setting *setting = table; setting < table + KEEL_COUNT_OF(table); setting++) {
        if (!setting->lasting)
            continue;
        assert(count < KEEL_MOST_LASTING_SETTINGS);
        write_option(settings, setting, lasting->text[count], sizeof lasting->text[count]);
        lasting->options[count] = lasting->text[count];
        count++;
    }
    lasting->options[count] = NULL;
}

void keel_settings_print_help(FILE *to, bool resuming)
{
    for (const struct setting *setting = table; setting < table + KEEL_COUNT_OF(table); setting++) {
        if (resuming && setting->fixed)
            continue;
        fprintf(to, "  %s %s   (%s", setting->name, setting->value, setting->variable);
        if (setting->standard && !resuming)
            fprintf(to, "; default %s", setting->standard);
        fprintf(to, ")\n        %s\n", setting->help);
    }
}
