/* Reading a command's words by its description, and refusing them. */
#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "cli/cli.h"
#include "job/spelling.h"
#include "job/text.h"

static bool spells(const char *word, const char *name)
{
    return name && strlen(name) == strcspn(word, "=") && !strncmp(word, name, strlen(name));
}

static const struct keel_option *find(const struct keel_command *command, const char *word)
{
    KEEL_EACH_OPTION(option, command)
        if (spells(word, option->name) || spells(word, option->alias))
            return option;
    return NULL;
}

const char *keel_cli_option(const struct keel_arguments *arguments, const char *name)
{
    const struct keel_option *option = find(arguments->command, name);
    assert(option);
    return arguments->values[option - arguments->command->options];
}

static enum keel_status refuse_option(const struct keel_command *command, const char *word,
                                      struct keel_error *why)
{
    struct keel_guess guess = {.typed = word};
    KEEL_EACH_OPTION(option, command)
        keel_guess_offer(&guess, option->name);
    return keel_guess_refuse_option(&guess, command->name, why);
}

static enum keel_status read_option(struct keel_arguments *arguments, struct keel_error *why)
{
    const char *word = *arguments->rest++, *equals = strchr(word, '=');
    const struct keel_option *option = find(arguments->command, word);
    if (!option)
        return refuse_option(arguments->command, word, why);
    if (!option->value && equals)
        return keel_fail(why, KEEL_ERR_ARGUMENT, "%s takes no value", option->name);
    if (option->value && !equals && !*arguments->rest)
        return keel_fail(why, KEEL_ERR_ARGUMENT, "%s needs a value: %s", word, option->value);
    arguments->values[option - arguments->command->options] = !option->value ? ""
                                                              : equals       ? equals + 1
                                                                             : *arguments->rest++;
    return KEEL_OK;
}

static enum keel_status read_words(struct keel_arguments *arguments, bool *help, struct keel_error *why)
{
    const struct keel_command *command = arguments->command;
    bool options_ended = false;
    int count = 0;
    for (const char *word; (word = *arguments->rest);) {
        if (options_ended || word[0] != '-' || !word[1]) {
            if (command->takes_rest && (options_ended || count == command->most_operands))
                break;
            if (count == command->most_operands)
                return keel_fail(why, KEEL_ERR_ARGUMENT, "'%s' is one word too many: keel %s %s", word,
                                 command->name, command->usage);
            arguments->operands[count++] = *arguments->rest++;
        } else if (!strcmp(word, "--help") || !strcmp(word, "-h")) {
            *help = true;
            return KEEL_OK;
        } else if (!strcmp(word, "--")) {
            options_ended = true;
            arguments->rest++;
        } else if (read_option(arguments, why)) {
            return why->status;
        }
    }
    if (count < KEEL_MOST_OPERANDS && command->required[count])
        return keel_fail(why, KEEL_ERR_ARGUMENT, "no %s was given: keel %s %s", command->required[count],
                         command->name, command->usage);
    return KEEL_OK;
}

int keel_cli_perform(const struct keel_command *command, char *const *words)
{
    struct keel_arguments arguments = {.command = command, .words = words, .rest = words};
    struct keel_error why;
    bool help = false;
    assert(command->most_operands <= KEEL_MOST_OPERANDS);
    if (command->settings == KEEL_TAKES_NO_SETTINGS && read_words(&arguments, &help, &why))
        return keel_cli_refuse(&why);
    return help ? keel_cli_help(command) : command->run(&arguments);
}

int keel_cli_refuse(const struct keel_error *why)
{
    struct keel_error line = *why;
    keel_make_printable(line.text);
    fprintf(stderr, "keel: %s\n", line.text);
    return why->status == KEEL_ERR_ARGUMENT || why->status == KEEL_ERR_UNSUPPORTED ? KEEL_EXIT_USAGE
                                                                                   : KEEL_EXIT_FAILURE;
}
