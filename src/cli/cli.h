/* The commands of keel. Each takes the words after its name, and returns the exit status. */
#ifndef KEEL_CLI_CLI_H
#define KEEL_CLI_CLI_H

#include "base/error.h"

enum { KEEL_EXIT_FAILURE = 1, KEEL_EXIT_USAGE = 2 };

int keel_cli_run(char *const *words);
int keel_cli_resume(char *const *words);
int keel_cli_status(char *const *words);
int keel_cli_checkpoint(char *const *words);
int keel_cli_suspend(char *const *words);
int keel_cli_evacuate(char *const *words);
int keel_cli_agent(char *const *words);

/* Prints the help of one command, or of all for NULL. Returns the exit status. */
int keel_cli_help(const char *command);

/* Prints one line on standard error. Returns the exit status. */
int keel_cli_refuse(const struct keel_error *why);

#endif
