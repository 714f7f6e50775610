/* The commands of keel. Each is described once, beside its code, and listed in commands.c. The description
 * gives its parsing, its help, its man page, its completion and its part of docs/reference.md. */
#ifndef KEEL_CLI_CLI_H
#define KEEL_CLI_CLI_H

#include <stdbool.h>

#include "base/error.h"

#define KEEL_SUMMARY "Keel runs MPI programs so that a killed process or a lost host does not end the job."

enum { KEEL_EXIT_FAILURE = 1, KEEL_EXIT_USAGE = 2 };
enum { KEEL_MOST_OPTIONS = 12, KEEL_MOST_OPERANDS = 4, KEEL_MOST_EXAMPLES = 6 };

struct keel_option {
    const char *name, *alias;
    const char *value; /* as the help shows it; NULL if the option stands alone */
    const char *help;
};

struct keel_example {
    const char *line, *meaning;
};

/* Points into the command line. */
struct keel_arguments {
    const struct keel_command *command;
    char *const *words;                       /* all that follow its name */
    const char *values[KEEL_MOST_OPTIONS];    /* for keel_cli_option */
    const char *operands[KEEL_MOST_OPERANDS]; /* NULL where none was given */
    char *const *rest;                        /* see `takes_rest` and `settings`; ends with NULL */
};

enum keel_takes { KEEL_TAKES_NO_SETTINGS, KEEL_TAKES_ALL_SETTINGS, KEEL_TAKES_UNFIXED_SETTINGS };

struct keel_command {
    const char *name;
    const char *usage;   /* what follows the name */
    const char *help;    /* one line, with no capital and no full stop */
    const char *details; /* sentences, with `code` marked; or NULL */
    const char *page;    /* where under docs/ there is more, or NULL */
    struct keel_option options[KEEL_MOST_OPTIONS];
    const char *required[KEEL_MOST_OPERANDS]; /* the operands that must be given, as in "no host was given" */
    int most_operands;
    bool takes_rest; /* the words after "--", or from the first operand too many, are another command */
    enum keel_takes settings; /* a command that takes those of a job gets all its words unread, in `rest` */
    struct keel_example examples[KEEL_MOST_EXAMPLES];
    int (*run)(const struct keel_arguments *arguments); /* returns the exit status */
};

/* Ends with NULL. */
extern const struct keel_command *const keel_commands[];

#define KEEL_EACH_COMMAND(command) \
    for (const struct keel_command *const *each = keel_commands, *(command); ((command) = *each); each++)
#define KEEL_EACH_OPTION(option, command)                         \
    for (const struct keel_option *(option) = (command)->options; \
         (option) < (command)->options + KEEL_MOST_OPTIONS && (option)->name; (option)++)
#define KEEL_EACH_EXAMPLE(example, command)                          \
    for (const struct keel_example *(example) = (command)->examples; \
         (example) < (command)->examples + KEEL_MOST_EXAMPLES && (example)->line; (example)++)

/* Reads the words after the command's name, and then runs it, explains it or refuses them. Returns the exit
 * status. */
int keel_cli_perform(const struct keel_command *command, char *const *words);

/* The last value given for one of the command's options: "" for one that stands alone, NULL if not given. */
const char *keel_cli_option(const struct keel_arguments *arguments, const char *name);

/* Prints the help of one command, or the list of all for NULL. Returns the exit status. */
int keel_cli_help(const struct keel_command *command);

/* Prints one line on standard error. Returns the exit status. */
int keel_cli_refuse(const struct keel_error *why);

/* If another build of Keel has written the store, and left a copy of itself there, hands the command to that.
 */
enum keel_status keel_cli_delegate(const struct keel_arguments *given, const char *path, const char *build,
                                   struct keel_error *why);

extern const struct keel_command keel_command_run, keel_command_resume;

/* Not listed, since only keel run starts it. */
int keel_cli_agent(char *const *words);
/* Likewise, for keel replay. */
int keel_cli_alone(char *const *words);

#endif
