#include "job/settings.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "job/units.h"

enum kind { COUNT, CHOICE, SIZE, TIME, PATH, TEXT, NAME, DRILL };

struct setting {
    const char *name, *aliases[3];
    const char *variable;
    enum kind kind;
    size_t offset;
    const char *value;    /* in the help; a CHOICE's words, in the order of its enumeration, or a NAME's */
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
     .help = "the number of ranks; if hosts are given, one for each of their slots"},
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
    {.name = "--hosts",
     .aliases = {"--host", "-host", "-hosts"},
     .variable = "KEEL_HOSTS",
     .kind = TEXT,
     .offset = FIELD(hosts),
     .value = "HOST[:SLOTS],...",
     .lasting = true,
     .help = "where the ranks run; without it, in the Slurm allocation or on this host"},
    {.name = "--hostfile",
     .aliases = {"-hostfile", "-f", "-machinefile"},
     .variable = "KEEL_HOSTFILE",
     .kind = PATH,
     .offset = FIELD(hostfile),
     .value = "FILE",
     .help = "the same from a file, in Open MPI's form or MPICH's"},
    {.name = "--spare",
     .variable = "KEEL_SPARE",
     .kind = TEXT,
     .offset = FIELD(spares),
     .value = "HOST,...",
     .lasting = true,
     .help = "hosts that wait to take over the ranks of one that is lost or evacuated"},
    {.name = "--launcher",
     .variable = "KEEL_LAUNCHER",
     .kind = TEXT,
     .offset = FIELD(launcher),
     .value = "COMMAND",
     .lasting = true,
     .help = "what starts Keel on another host, called as ssh is; without it srun in Slurm, else ssh"},
    {.name = "--transport",
     .variable = "KEEL_TRANSPORT",
     .kind = NAME,
     .offset = FIELD(transport),
     .value = "auto|ucx|ofi",
     .standard = "auto",
     .lasting = true,
     .help = "what carries messages between hosts: UCX, libfabric, or the first of them that works"},
    {.name = "--interface",
     .variable = "KEEL_INTERFACE",
     .kind = TEXT,
     .offset = FIELD(interface),
     .value = "DEVICE",
     .lasting = true,
     .help = "the network device of this host through which the others are to reach it"},
    {.name = "--host-timeout",
     .variable = "KEEL_HOST_TIMEOUT",
     .kind = TIME,
     .offset = FIELD(host_timeout_ns),
     .value = "TIME",
     .standard = "auto",
     .least = 100 * KEEL_MS,
     .lasting = true,
     .help = "for how long a host may be silent before it is given up; auto is 4s"},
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
        settings->ranks_given = true;
        if (keel_parse_count(text, field) && *(int *)field >= 1 && *(int *)field <= KEEL_MAX_RANKS)
            return KEEL_OK;
        return keel_fail(why, KEEL_ERR_ARGUMENT, "%s takes a number of ranks from 1 to %d, not '%s'", source,
                         KEEL_MAX_RANKS, text);
    case CHOICE:
    case NAME:
        if (setting->kind == NAME)
            *(const char **)field = text;
        if (parse_choice(setting->value, text, setting->kind == NAME ? &(int){0} : field))
            return KEEL_OK;
        return keel_fail(why, KEEL_ERR_ARGUMENT, "%s takes one of %s, not '%s'", source, setting->value,
                         text);
    case SIZE:
    case TIME:
        return set_quantity(setting, source, text, field, why);
    case PATH:
        *(const char **)field = text;
        return *text ? KEEL_OK : keel_fail(why, KEEL_ERR_ARGUMENT, "%s takes a path, which is empty", source);
    case TEXT:
        *(const char **)field = text;
        return KEEL_OK;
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
    settings->ranks_given = false;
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
    if (!strcmp(name, "--aggregators"))
        return keel_fail(why, KEEL_ERR_UNSUPPORTED, "%s is not supported: this Keel offloads no collectives",
                         name);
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

enum keel_status keel_settings_check_drills(const struct keel_settings *settings, struct keel_error *why)
{
    for (size_t i = 0; i < settings->drill_count; i++)
        if (settings->drills[i].rank >= settings->ranks)
            return keel_fail(why, KEEL_ERR_ARGUMENT, "--kill names rank %d, but the job's ranks are 0 to %d",
                             settings->drills[i].rank, settings->ranks - 1);
    return KEEL_OK;
}

enum keel_status keel_settings_check(const struct keel_settings *settings, struct keel_error *why)
{
    /* A resumed job's --hosts may be the store's, which a file replaces. */
    if (settings->hosts && settings->hostfile && !settings->resuming)
        return keel_fail(why, KEEL_ERR_ARGUMENT, "give the hosts by --hosts or by --hostfile, not by both");
    if (settings->protection == KEEL_PROTECT_NONE && settings->store)
        return keel_fail(why, KEEL_ERR_ARGUMENT, "--store is for checkpoints, and --protect none takes none");
    return KEEL_OK;
}

/* As asprintf. */
static int write_option(const struct setting *setting, const void *field, char **text)
{
    if (setting->kind == COUNT)
        return asprintf(text, "%s=%d", setting->name, *(const int *)field);
    if (setting->kind == TEXT || setting->kind == NAME)
        return asprintf(text, "%s=%s", setting->name, *(const char *const *)field);
    if (setting->kind == CHOICE) {
        int length;
        const char *word = choice(setting->value, *(const int *)field, &length);
        return asprintf(text, "%s=%.*s", setting->name, length, word ? word : "");
    }
    const uint64_t amount = *(const uint64_t *)field;
    if (amount == KEEL_AUTOMATIC)
        return asprintf(text, "%s=auto", setting->name);
    if (setting->kind == TIME)
        return asprintf(text, "%s=%" PRIu64 ".%03" PRIu64 "us", setting->name, amount / 1000, amount % 1000);
    return asprintf(text, "%s=%" PRIu64, setting->name, amount);
}

bool keel_settings_write_lasting(const struct keel_settings *settings, struct keel_lasting_settings *lasting)
{
    size_t count = 0;
    *lasting = (struct keel_lasting_settings){0};
    for (const struct setting *setting = table; setting < table + KEEL_COUNT_OF(table); setting++) {
        const void *field = (const char *)settings + setting->offset;
        char *text;
        if (!setting->lasting || (setting->kind == TEXT && !*(const char *const *)field))
            continue;
        assert(count < KEEL_MOST_LASTING_SETTINGS);
        if (write_option(setting, field, &text) < 0)
            return false;
        lasting->options[count++] = text;
    }
    return true;
}

void keel_settings_free_lasting(struct keel_lasting_settings *lasting)
{
    for (char **option = lasting->options; *option; option++)
        free(*option);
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
