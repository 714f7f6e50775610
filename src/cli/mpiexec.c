#include "cli/mpiexec.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/launchers.h"
#include "job/settings_table.h"
#include "job/units.h"

struct reader {
    char *const *next;
    struct keel_command_line *line;
    size_t kept;  /* words in the line */
    FILE *script; /* written in any case, and used if `scripted` */
    size_t argument_count;
    bool several, scripted, counted, dealt;
    int programs, program_ranks;
    long ranks;
};

static bool is_setting(const char *word, const char *name)
{
    return keel_setting_named(word) == keel_setting_named(name);
}

/* Whether each of several programs may have its own. */
static bool is_for_one_program(const char *word)
{
    const struct keel_foreign_option *foreign = keel_foreign_option_named(word);
    return is_setting(word, "-n") || (foreign && (foreign->meaning == KEEL_FOREIGN_FOLDER ||
                                                  foreign->meaning == KEEL_FOREIGN_OWN_VARIABLE ||
                                                  foreign->meaning == KEEL_FOREIGN_EXPORT));
}

static bool is_for_placing(const char *word)
{
    return is_setting(word, "--hosts") || is_setting(word, "--hostfile") || is_setting(word, "-ppn");
}

/* A program may take ':' as an argument, so keel run wants to see an option of the next program after it. */
static bool is_joint(char *const *word)
{
    const char *self = program_invocation_short_name;
    if (strcmp(*word, ":") != 0 || !word[1])
        return false;
    return !strcmp(self, "mpiexec") || !strcmp(self, "mpirun") || is_for_one_program(word[1]) ||
           is_for_placing(word[1]);
}

static void keep(struct reader *reader, char *word)
{
    reader->line->words[reader->kept++] = word;
}

/* The script holds none of the user's words. It gets them as arguments, where the agent also looks for the
 * descriptors that they name. */
static void refer_to(struct reader *reader, const char *word)
{
    reader->line->arguments[reader->argument_count++] = word;
    fprintf(reader->script, "\"${%zu}\"", reader->argument_count);
}

/* NAME=VALUE, or else NAME and VALUE; -x may name a variable alone, which the ranks get anyway. */
static enum keel_status read_variable(struct reader *reader, const char *option, const char *text,
                                      struct keel_error *why)
{
    const enum keel_foreign_meaning meaning = keel_foreign_option_named(option)->meaning;
    const size_t length = strcspn(text, "=");
    if (!text[length] && meaning == KEEL_FOREIGN_EXPORT)
        return KEEL_OK;
    const char *value = text[length] ? text + length + 1 : *reader->next;
    if (!length || !value)
        return keel_fail(why, KEEL_ERR_ARGUMENT, "%s takes a variable's name and its value", option);
    reader->next += !text[length];
    if (meaning == KEEL_FOREIGN_EXPORT ? reader->programs > 1
                                       : meaning == KEEL_FOREIGN_OWN_VARIABLE && reader->several) {
        fputs("export ", reader->script);
        refer_to(reader, text);
        if (!text[length]) {
            fputc('=', reader->script);
            refer_to(reader, value);
        }
        fputs("; ", reader->script);
        return KEEL_OK;
    }
    char *name = strndup(text, length);
    const bool set = name && !setenv(name, value, true);
    free(name);
    return set ? KEEL_OK : keel_fail(why, KEEL_ERR_NO_MEMORY, "too little memory for %s", option);
}

static enum keel_status read_mapping(struct reader *reader, const char *option, const char *value,
                                     struct keel_error *why)
{
    static const char *const usual[] = {"slot", "core", "hwthread", ""};
    char policy[64], count[16];
    int end = 0;
    const char *modifier = strcasestr(value, ":oversubscribe");
    const bool plain = !modifier || modifier[strlen(":oversubscribe")];
    snprintf(policy, sizeof policy, "%.*s", (int)(plain ? strlen(value) : (size_t)(modifier - value)), value);
    for (size_t i = 0; i < KEEL_COUNT_OF(usual); i++)
        if (!strcasecmp(policy, usual[i]))
            return KEEL_OK;
    reader->dealt = !strcasecmp(policy, "node");
    if (!reader->dealt && (sscanf(policy, "ppr:%15[0-9]:node%n", count, &end) != 1 || !end || policy[end]))
        return keel_fail(why, KEEL_ERR_UNSUPPORTED, "%s %s is not supported: it takes %s", option, value,
                         keel_foreign_option_named(option)->value);
    snprintf(reader->line->per_host, sizeof reader->line->per_host, "-ppn=%s", reader->dealt ? "1" : count);
    keep(reader, reader->line->per_host);
    return KEEL_OK;
}

/* NULL if there is none. */
static const char *take_value(struct reader *reader, const char *option, struct keel_error *why)
{
    const char *equals = strchr(option, '=');
    if (equals || *reader->next)
        return equals ? equals + 1 : *reader->next++;
    keel_fail(why, KEEL_ERR_ARGUMENT, "%s needs a value", option);
    return NULL;
}

static enum keel_status read_foreign(struct reader *reader, const char *option,
                                     const struct keel_foreign_option *foreign, struct keel_error *why)
{
    if (foreign->meaning == KEEL_FOREIGN_REFUSED)
        return keel_fail(why, KEEL_ERR_UNSUPPORTED, "%.*s is not supported: %s", (int)strcspn(option, "="),
                         option, foreign->help);
    if (!foreign->value && strchr(option, '='))
        return keel_fail(why, KEEL_ERR_ARGUMENT, "%.*s takes no value", (int)strcspn(option, "="), option);
    if (foreign->setting)
        keep(reader, (char *)foreign->setting);
    if (!foreign->value)
        return KEEL_OK;
    const char *value = take_value(reader, option, why);
    if (!value)
        return KEEL_ERR_ARGUMENT;
    if (foreign->meaning == KEEL_FOREIGN_MAPPING)
        return read_mapping(reader, option, value, why);
    if (foreign->meaning != KEEL_FOREIGN_FOLDER)
        return read_variable(reader, option, value, why);
    reader->scripted = true;
    fputs("CDPATH= cd -- ", reader->script);
    refer_to(reader, value);
    fputs(" || exit; ", reader->script);
    return KEEL_OK;
}

static enum keel_status read_program_ranks(struct reader *reader, const char *option, struct keel_error *why)
{
    const char *value = take_value(reader, option, why);
    if (value && (!keel_parse_count(value, &reader->program_ranks) || reader->program_ranks < 1))
        return keel_fail(why, KEEL_ERR_ARGUMENT, "%s takes a number of ranks, not '%s'", option, value);
    return value ? KEEL_OK : KEEL_ERR_ARGUMENT;
}

static enum keel_status refuse_unknown(const char *option, struct keel_error *why)
{
    struct keel_guess guess = {.typed = option};
    keel_settings_offer_names(&guess);
    KEEL_EACH_FOREIGN_OPTION(foreign)
        for (size_t i = 0; i < KEEL_MOST_FOREIGN_NAMES && foreign->meaning != KEEL_FOREIGN_REFUSED; i++)
            keel_guess_offer(&guess, foreign->names[i]);
    return keel_guess_refuse_option(&guess, "run", why);
}

static enum keel_status read_option(struct reader *reader, struct keel_error *why)
{
    char *option = *reader->next++;
    const struct keel_setting *setting = keel_setting_named(option);
    if (!setting && keel_foreign_option_named(option))
        return read_foreign(reader, option, keel_foreign_option_named(option), why);
    if (!setting && strcmp(option, "--help") != 0 && strcmp(option, "-h") != 0)
        return refuse_unknown(option, why);
    reader->counted |= is_setting(option, "-n");
    if (reader->several && is_setting(option, "-n"))
        return read_program_ranks(reader, option, why);
    if (reader->programs > 1 && is_for_placing(option))
        return keel_fail(why, KEEL_ERR_UNSUPPORTED,
                         "%s is not supported for one of several programs: give all the hosts before the "
                         "first, in the order of the ranks",
                         option);
    keep(reader, option);
    if (setting && setting->kind != KEEL_SETTING_FLAG && !strchr(option, '=') && *reader->next)
        keep(reader, *reader->next++);
    return KEEL_OK;
}

/* Each program is a function of the script, since its -n may come after its other options. */
static enum keel_status read_program(struct reader *reader, struct keel_error *why)
{
    enum keel_status status = KEEL_OK;
    reader->program_ranks = 1;
    fprintf(reader->script, "start() { export KEEL_APPNUM=%d; ", reader->programs++);
    while (!status && *reader->next && **reader->next == '-' && (*reader->next)[1] &&
           strcmp(*reader->next, "--") != 0)
        status = read_option(reader, why);
    if (status || !reader->scripted)
        return status;
    reader->next += *reader->next && !strcmp(*reader->next, "--");
    if (!*reader->next || is_joint(reader->next))
        return keel_fail(why, KEEL_ERR_ARGUMENT, "no program was given after the options");
    fputs("exec", reader->script);
    for (; *reader->next && !is_joint(reader->next); reader->next++) {
        fputc(' ', reader->script);
        refer_to(reader, *reader->next);
    }
    reader->ranks += reader->program_ranks;
    if (*reader->next)
        fprintf(reader->script, "; }; [ $KEEL_RANK -ge %ld ] || start \"$@\"; ", reader->ranks);
    else
        fputs("; }; start \"$@\"", reader->script);
    return KEEL_OK;
}

static void keep_command(struct reader *reader)
{
    if (reader->several) {
        snprintf(reader->line->ranks, sizeof reader->line->ranks, "-n=%ld", reader->ranks);
        keep(reader, reader->line->ranks);
    }
    if (reader->scripted) {
        keep(reader, "/bin/sh");
        keep(reader, "-c");
        keep(reader, reader->line->script);
        keep(reader, "keel"); /* the shell's name for itself, in its errors */
        for (size_t i = 0; i < reader->argument_count; i++)
            keep(reader, (char *)reader->line->arguments[i]);
    }
    while (*reader->next)
        keep(reader, *reader->next++);
}

enum keel_status keel_command_line_init(struct keel_command_line *line, char *const *words,
                                        struct keel_error *why)
{
    enum { MOST_ADDED_WORDS = 5 };
    struct reader reader = {.next = words, .line = line};
    size_t count = 0, script_bytes;
    for (; words[count]; count++)
        reader.several |= is_joint(words + count);
    reader.scripted = reader.several;
    *line = (struct keel_command_line){.words = calloc(count + MOST_ADDED_WORDS + 1, sizeof *line->words),
                                       .arguments = calloc(count + 1, sizeof *line->arguments)};
    if (!line->words || !line->arguments || !(reader.script = open_memstream(&line->script, &script_bytes)))
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "too little memory for the command line");
    unsetenv("KEEL_APPNUM");
    enum keel_status status = read_program(&reader, why);
    while (!status && reader.several && *reader.next) {
        reader.next++;
        status = read_program(&reader, why);
    }
    if (fclose(reader.script) && !status)
        status = keel_fail(why, KEEL_ERR_NO_MEMORY, "too little memory for the command line");
    if (!status && reader.dealt && !reader.counted && !reader.several)
        status = keel_fail(why, KEEL_ERR_ARGUMENT, "--map-by node needs -n");
    if (!status)
        keep_command(&reader);
    return status;
}

void keel_command_line_fini(struct keel_command_line *line)
{
    free(line->words);
    free(line->script);
    free(line->arguments);
}
