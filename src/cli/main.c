/* The keel command: picks a command by its name. */
#include <stdio.h>
#include <string.h>

#include "cli/cli.h"
#include "job/memory.h"
#include "job/replay/replay.h"
#include "job/settings_table.h"
#include "job/spelling.h"

static const struct keel_command *find(const char *name)
{
    KEEL_EACH_COMMAND(command)
        if (!strcmp(name, command->name))
            return command;
    return NULL;
}

static int refuse(const char *name)
{
    struct keel_guess guess = {.typed = name};
    struct keel_error why;
    KEEL_EACH_COMMAND(command)
        keel_guess_offer(&guess, command->name);
    keel_guess_offer(&guess, "--help");
    keel_guess_offer(&guess, "--version");
    if (keel_setting_named(name) || strchr(name, '/'))
        keel_fail(&why, KEEL_ERR_ARGUMENT, "no command was given; did you mean keel run %s ...?", name);
    else
        keel_guess_refuse_command(&guess, &why);
    return keel_cli_refuse(&why);
}

static int dispatch(char **argv)
{
    const char *self = basename(argv[0]), *name = argv[1];
    struct keel_error why;
    if (name && (!strcmp(name, "--version") || !strcmp(name, "-version") || !strcmp(name, "-V"))) {
        puts("keel " KEEL_VERSION);
        return 0;
    }
    if (!strcmp(self, "mpiexec") || !strcmp(self, "mpirun"))
        return keel_cli_perform(&keel_command_run, argv + 1);
    if (!name) {
        keel_fail(&why, KEEL_ERR_ARGUMENT, "no command was given; see keel --help");
        return keel_cli_refuse(&why);
    }
    if (!strcmp(name, KEEL_ALONE_COMMAND))
        return keel_cli_alone(argv + 2);
    if (!strcmp(name, "agent"))
        return keel_cli_agent(argv + 2);
    if (!strcmp(name, "--help") || !strcmp(name, "-h") || !strcmp(name, "help"))
        return argv[2] && !find(argv[2]) ? refuse(argv[2]) : keel_cli_help(argv[2] ? find(argv[2]) : NULL);
    return find(name) ? keel_cli_perform(find(name), argv + 2) : refuse(name);
}

int main(int argc, char **argv)
{
    keel_memory_guard_libraries();
    const int status = argc ? dispatch(argv) : KEEL_EXIT_USAGE;
    if (!fflush(stdout) && !ferror(stdout))
        return status;
    perror("keel: cannot write to standard output");
    return KEEL_EXIT_FAILURE;
}
