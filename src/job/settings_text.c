/* Reading settings from options and variables, and writing those that last, by the table in settings.c. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "collective/selection.h"
#include "job/settings_table.h"
#include "job/units.h"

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

static enum keel_status set_quantity(const struct keel_setting *setting, const char *source, const char *text,
                                     uint64_t *field, struct keel_error *why)
{
    const bool size = setting->kind == KEEL_SETTING_SIZE;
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

static enum keel_status set_flag(const char *source, const char *text, bool *field, struct keel_error *why)
{
    int index;
    if (!parse_choice("0|1|no|yes|off|on|false|true", text, &index))
        return keel_fail(why, KEEL_ERR_ARGUMENT, "%s takes yes or no, not '%s'", source, text);
    *field = index % 2;
    return KEEL_OK;
}

static enum keel_status set_field(const struct keel_setting *setting, const char *source, const char *text,
                                  void *field, struct keel_error *why)
{
    switch (setting->kind) {
    case KEEL_SETTING_COUNT:
        if (keel_parse_count(text, field) && *(int *)field >= (int)setting->least &&
            *(int *)field <= (int)setting->most)
            return KEEL_OK;
        return keel_fail(why, KEEL_ERR_ARGUMENT, "%s takes a number%s from %d to %d, not '%s'", source,
                         setting->most == KEEL_MAX_RANKS ? " of ranks" : "", (int)setting->least,
                         (int)setting->most, text);
    case KEEL_SETTING_CHOICE:
    case KEEL_SETTING_NAME:
        if (setting->kind == KEEL_SETTING_NAME)
            *(const char **)field = text;
        if (parse_choice(setting->value, text, setting->kind == KEEL_SETTING_NAME ? &(int){0} : field))
            return KEEL_OK;
        return keel_fail(why, KEEL_ERR_ARGUMENT, "%s takes one of %s, not '%s'", source, setting->value,
                         text);
    case KEEL_SETTING_SIZE:
    case KEEL_SETTING_TIME:
        return set_quantity(setting, source, text, field, why);
    case KEEL_SETTING_FLAG:
        return set_flag(source, text, field, why);
    default:
        *(const char **)field = text;
        return *text || setting->kind != KEEL_SETTING_PATH
                   ? KEEL_OK
                   : keel_fail(why, KEEL_ERR_ARGUMENT, "%s takes a path, which is empty", source);
    }
}

/* `source` is the option or the variable, as the user wrote it. */
static enum keel_status set(struct keel_settings *settings, const struct keel_setting *setting,
                            const char *source, const char *text, struct keel_error *why)
{
    if (setting->kind == KEEL_SETTING_DRILL)
        return add_drill(settings, source, text, why);
    union {
        uint64_t amount;
        const char *text;
        int number;
        bool flag;
    } unkept = {0};
    void *field = setting->offset ? (void *)((char *)settings + setting->offset) : &unkept;
    const enum keel_status status = set_field(setting, source, text, field, why);
    settings->ranks_given |= field == &settings->ranks;
    if (!status && setting->opposite && *(const bool *)field)
        *(bool *)((char *)settings + setting->opposite) = false;
    if (status || !setting->for_ranks)
        return status;
    if (setting->kind == KEEL_SETTING_FLAG)
        text = *(const bool *)field ? "1" : "0";
    return setenv(setting->variable, text, true)
               ? keel_fail(why, KEEL_ERR_NO_MEMORY, "too little memory for %s", source)
               : KEEL_OK;
}

void keel_settings_init(struct keel_settings *settings)
{
    *settings = (struct keel_settings){0};
    KEEL_EACH_SETTING(setting)
        if (setting->standard && setting->offset)
            set_field(setting, setting->variable, setting->standard, (char *)settings + setting->offset,
                      NULL);
}

void keel_settings_fini(struct keel_settings *settings)
{
    free(settings->drills);
    settings->drills = NULL;
}

enum keel_status keel_settings_read_environment(struct keel_settings *settings, struct keel_error *why)
{
    enum keel_status status = KEEL_OK;
    KEEL_EACH_SETTING(setting) {
        const char *text = getenv(setting->variable);
        if (!status && text && *text && !(settings->resuming && keel_setting_is_fixed(setting)))
            status = set(settings, setting, setting->variable, text, why);
    }
    return status;
}

const struct keel_setting *keel_setting_named(const char *word)
{
    const size_t length = strcspn(word, "=");
    KEEL_EACH_SETTING(setting) {
        if (is_word(setting->name, word, length))
            return setting;
        for (size_t i = 0; i < KEEL_MOST_ALIASES; i++)
            if (is_word(setting->aliases[i], word, length))
                return setting;
    }
    return NULL;
}

void keel_settings_offer_names(struct keel_guess *guess)
{
    KEEL_EACH_SETTING(setting)
        keel_guess_offer(guess, setting->name);
    KEEL_EACH_SETTING(setting)
        for (size_t i = 0; i < KEEL_MOST_ALIASES; i++)
            keel_guess_offer(guess, setting->aliases[i]);
}

static enum keel_status refuse(const struct keel_settings *settings, const char *name, struct keel_error *why)
{
    struct keel_guess guess = {.typed = name};
    keel_settings_offer_names(&guess);
    return keel_guess_refuse_option(&guess, settings->resuming ? "resume" : "run", why);
}

static enum keel_status read_option(struct keel_settings *settings, char *const **arguments,
                                    struct keel_error *why)
{
    const char *word = *(*arguments)++, *equals = strchr(word, '=');
    char name[128];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
    const struct keel_setting *setting = keel_setting_named(name);
    if (!setting)
        return refuse(settings, name, why);
    if (settings->resuming && keel_setting_is_fixed(setting))
        return keel_fail(why, KEEL_ERR_ARGUMENT, "%s cannot be changed when a job is resumed", name);
    if (equals || setting->kind == KEEL_SETTING_FLAG)
        return set(settings, setting, name, equals ? equals + 1 : "yes", why);
    if (!**arguments)
        return keel_fail(why, KEEL_ERR_ARGUMENT, "%s needs a value: %s", name, setting->value);
    return set(settings, setting, name, *(*arguments)++, why);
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

static enum keel_status check_collectives(const struct keel_settings *settings, struct keel_error *why)
{
    struct keel_selection selection;
    if (!keel_selection_parse(settings->collectives, false, &selection))
        return keel_fail(why, KEEL_ERR_ARGUMENT,
                         "--collectives takes auto, software, or some of aggregators, ucc and ofi with "
                         "commas between them, not '%s'",
                         settings->collectives);
    for (int i = 0; i < selection.count; i++) {
        const enum keel_provider_id id = selection.providers[i];
        if (!keel_provider_is_outside(id) && !(settings->aggregator_hosts && *settings->aggregator_hosts))
            return keel_fail(
                why, KEEL_ERR_ARGUMENT,
                "--collectives names aggregators, but the job has none; give --aggregators HOSTS");
        if (keel_provider_is_outside(id) && settings->protection != KEEL_PROTECT_NONE)
            return keel_fail(why, KEEL_ERR_ARGUMENT,
                             "--collectives %s needs --protect none: that library keeps state that no "
                             "checkpoint can hold, and can report success with wrong data after a rank's "
                             "death; --aggregators offloads under protection",
                             keel_provider_name(id));
    }
    return KEEL_OK;
}

/* ssh would take a count for an address. A host that is really named so can be given with its slots. */
static enum keel_status check_names_hosts(const char *option, const char *text, struct keel_error *why)
{
    if (!text || !*text || text[strspn(text, "0123456789")])
        return KEEL_OK;
    return keel_fail(why, KEEL_ERR_ARGUMENT,
                     "%s takes names of hosts, such as node7 or localhost:2, not the number %.20s", option,
                     text);
}

enum keel_status keel_settings_check(const struct keel_settings *settings, struct keel_error *why)
{
    if (check_names_hosts("--hosts", settings->hosts, why) ||
        check_names_hosts("--spare", settings->spares, why) ||
        check_names_hosts("--aggregators", settings->aggregator_hosts, why))
        return KEEL_ERR_ARGUMENT;
    /* A resumed job's --hosts may be the store's, which a file replaces. */
    if (settings->hosts && settings->hostfile && !settings->resuming)
        return keel_fail(why, KEEL_ERR_ARGUMENT, "give the hosts by --hosts or by --hostfile, not by both");
    for (const char *mark = settings->tag; mark && (mark = strchr(mark, '%')); mark += 2)
        if (!mark[1] || !strchr("rs%", mark[1]))
            return keel_fail(why, KEEL_ERR_ARGUMENT, "--tag-with knows %%r, %%s and %%%%, but not '%.2s'",
                             mark);
    if (settings->record && settings->protection != KEEL_PROTECT_REPLAY)
        return keel_fail(why, KEEL_ERR_ARGUMENT,
                         "--record keeps the logs, and only --protect replay has any");
    if (settings->record && settings->store && strcmp(settings->record, settings->store) != 0)
        return keel_fail(why, KEEL_ERR_ARGUMENT,
                         "the folder of --record is the job's store, so leave out --store");
    if (settings->protection == KEEL_PROTECT_NONE && settings->store)
        return keel_fail(why, KEEL_ERR_ARGUMENT, "--store is for checkpoints, and --protect none takes none");
    return check_collectives(settings, why);
}

static bool is_text(const struct keel_setting *setting)
{
    return setting->kind == KEEL_SETTING_TEXT || setting->kind == KEEL_SETTING_NAME ||
           setting->kind == KEEL_SETTING_PATH;
}

static bool is_unset(const struct keel_setting *setting, const void *field)
{
    if (setting->kind == KEEL_SETTING_COUNT)
        return *(const int *)field < (int)setting->least;
    return is_text(setting) && !*(const char *const *)field;
}

/* As asprintf. */
static int write_option(const struct keel_setting *setting, const void *field, char **text)
{
    if (setting->kind == KEEL_SETTING_COUNT)
        return asprintf(text, "%s=%d", setting->name, *(const int *)field);
    if (setting->kind == KEEL_SETTING_FLAG)
        return asprintf(text, "%s=%s", setting->name, *(const bool *)field ? "yes" : "no");
    if (is_text(setting))
        return asprintf(text, "%s=%s", setting->name, *(const char *const *)field);
    if (setting->kind == KEEL_SETTING_CHOICE) {
        int length;
        const char *word = choice(setting->value, *(const int *)field, &length);
        return asprintf(text, "%s=%.*s", setting->name, length, word ? word : "");
    }
    const uint64_t amount = *(const uint64_t *)field;
    if (amount == KEEL_AUTOMATIC)
        return asprintf(text, "%s=auto", setting->name);
    if (setting->kind == KEEL_SETTING_TIME)
        return asprintf(text, "%s=%" PRIu64 ".%03" PRIu64 "us", setting->name, amount / 1000, amount % 1000);
    return asprintf(text, "%s=%" PRIu64, setting->name, amount);
}

bool keel_settings_write_lasting(const struct keel_settings *settings, struct keel_lasting_settings *lasting)
{
    size_t count = 0;
    *lasting = (struct keel_lasting_settings){0};
    KEEL_EACH_SETTING(setting) {
        const void *field = (const char *)settings + setting->offset;
        char *text;
        if (!setting->lasting || !setting->offset || is_unset(setting, field))
            continue;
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
