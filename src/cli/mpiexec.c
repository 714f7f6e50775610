#include "cli/mpiexec.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/bits.h"
#include "job/settings_table.h"
#include "job/units.h"

enum meaning { RANKS, FOLDER, OWN_VARIABLE, VARIABLE, EXPORT, NOTHING, KEELS };

static const struct option {
    const char *name;
    enum meaning meaning;
} options[] = {
    {"-n", RANKS},
    {"-np", RANKS},
    {"-wdir", FOLDER},
    {"--wdir", FOLDER},
    {"-env", OWN_VARIABLE},
    {"-genv", VARIABLE},
    {"-x", EXPORT},
    {"-envall", NOTHING},
    {"-genvall", NOTHING},
    {"-oversubscribe", NOTHING},
    {"--oversubscribe", NOTHING},
    {"--allow-run-as-root", NOTHING},
};

struct reader {
    char *const *next;
    struct keel_command_line *line;
    size_t kept;  /* words in the line */
    FILE *script; /* written in any case, and used if `scripted` */
    bool several, scripted;
    int programs, program_ranks;
    long ranks;
};

static enum meaning meaning_of(const char *word)
{
    for (size_t i = 0; i < KEEL_COUNT_OF(options); i++)
        if (!strncmp(word, options[i].name, strcspn(word, "=")) && !options[i].name[strcspn(word, "=")])
            return options[i].meaning;
    return KEELS;
}

/* A program may take ':' as an argument, so keel run wants to see an option of the next program after it. */
static bool is_joint(char *const *word)
{
    const char *self = program_invocation_short_name;
    if (strcmp(*word, ":") != 0 || !word[1])
        return false;
    return !strcmp(self, "mpiexec") || !strcmp(self, "mpirun") || meaning_of(word[1]) <= OWN_VARIABLE;
}

static void keep(struct reader *reader, char *word)
{
    reader->line->words[reader->kept++] = word;
}

static void write_quoted(FILE *script, const char *text, size_t length)
{
    fputc('\'', script);
    for (size_t i = 0; i < length; i++)
        if (text[i] == '\'')
            fputs("'\\''", script);
        else
            fputc(text[i], script);
    fputc('\'', script);
}

/* NAME=VALUE, or else NAME and VALUE; -x may name a variable alone, which the ranks get anyway. */
static enum keel_status read_variable(struct reader *reader, const char *option, const char *text,
                                      struct keel_error *why)
{
    const enum meaning meaning = meaning_of(option);
    const size_t length = strcspn(text, "=");
    if (!text[length] && meaning == EXPORT)
        return KEEL_OK;
    const char *value = text[length] ? text + length + 1 : *reader->next;
    if (!length || !value)
        return keel_fail(why, KEEL_ERR_ARGUMENT, "%s takes a variable's name and its value", option);
    reader->next += !text[length];
    if (meaning == OWN_VARIABLE && reader->several) {
        fputs("export ", reader->script);
        write_quoted(reader->script, text, length);
        fputc('=', reader->script);
        write_quoted(reader->script, value, strlen(value));
        fputs("; ", reader->script);
        return KEEL_OK;
    }
    char *name = strndup(text, length);
    const bool set = name && !setenv(name, value, true);
    free(name);
    return set ? KEEL_OK : keel_fail(why, KEEL_ERR_NO_MEMORY, "too little memory for %s", option);
}

static enum keel_status read_option(struct reader *reader, struct keel_error *why)
{
    char *option = *reader->next++;
    const char *equals = strchr(option, '=');
    const enum meaning meaning = meaning_of(option);
    if (meaning == NOTHING)
        return KEEL_OK;
    if (meaning == KEELS || (meaning == RANKS && !reader->several)) {
        const struct keel_setting *setting = keel_setting_named(option);
        keep(reader, option);
        if (!equals && *reader->next && setting && setting->kind != KEEL_SETTING_FLAG)
            keep(reader, *reader->next++);
        return KEEL_OK;
    }
    if (!equals && !*reader->next)
        return keel_fail(why, KEEL_ERR_ARGUMENT, "%s needs a value", option);
    const char *value = equals ? equals + 1 : *reader->next++;
    if (meaning == RANKS && (!keel_parse_count(value, &reader->program_ranks) || reader->program_ranks < 1))
        return keel_fail(why, KEEL_ERR_ARGUMENT, "%s takes a number of ranks, not '%s'", option, value);
    if (meaning == FOLDER) {
        reader->scripted = true;
        fputs("CDPATH= cd -- ", reader->script);
        write_quoted(reader->script, value, strlen(value));
        fputs(" || exit; ", reader->script);
    }
    return meaning > FOLDER ? read_variable(reader, option, value, why) : KEEL_OK;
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
        write_quoted(reader->script, *reader->next, strlen(*reader->next));
    }
    reader->ranks += reader->program_ranks;
    if (*reader->next)
        fprintf(reader->script, "; }; [ $KEEL_RANK -ge %ld ] || start; ", reader->ranks);
    else
        fputs("; }; start", reader->script);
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
    *line = (struct keel_command_line){.words = calloc(count + MOST_ADDED_WORDS + 1, sizeof *line->words)};
    if (!line->words || !(reader.script = open_memstream(&line->script, &script_bytes)))
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "too little memory for the command line");
    unsetenv("KEEL_APPNUM");
    enum keel_status status = read_program(&reader, why);
    while (!status && reader.several && *reader.next) {
        reader.next++;
        status = read_program(&reader, why);
    }
    if (fclose(reader.script) && !status)
        status = keel_fail(why, KEEL_ERR_NO_MEMORY, "too little memory for the command line");
    if (!status)
        keep_command(&reader);
    return status;
}

void keel_command_line_fini(struct keel_command_line *line)
{
    free(line->words);
    free(line->script);
}
