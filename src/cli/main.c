/* The keel command: picks a command by its name, and explains them. */
#include <stdio.h>
#include <string.h>

#include "base/bits.h"
#include "cli/cli.h"
#include "job/settings.h"
#include "job/stdio/console.h"

static const struct command {
    const char *name, *arguments, *help;
    int (*run)(char *const *words);
} commands[] = {
    {"run", "[OPTION...] PROGRAM [ARGUMENT...]",
     "run an MPI program, and recover its ranks if they are killed", keel_cli_run},
    {"resume", "[OPTION...] DIR", "go on from the last checkpoint in a store", keel_cli_resume},
    {"status", "[--json] [DIR | PID]", "show a running job's ranks, logs, cover and last checkpoint",
     keel_cli_status},
    {"checkpoint", "[DIR | PID]", "make a running job take a checkpoint now", keel_cli_checkpoint},
    {"suspend", "[DIR | PID]", "make a running job take a checkpoint and stop", keel_cli_suspend},
    {"evacuate", "HOST [DIR | PID]", "move a running job's ranks off that host, losing no work",
     keel_cli_evacuate},
};

int keel_cli_help(const char *name)
{
    const bool run = !name || !strcmp(name, "run"), resume = name && !strcmp(name, "resume");
    puts("Usage:");
    for (const struct command *command = commands; command < commands + KEEL_COUNT_OF(commands); command++)
        if (!name || !strcmp(name, command->name))
            printf("  keel %s %s\n        %s\n", command->name, command->arguments, command->help);
    if (!name)
        puts("  keel --help | --version");
    if (!name || (!run && !resume))
        puts("\nA running job is named by its store or by the pid of its keel run. Your only job needs no "
             "name.");
    if (run || resume) {
        printf("\nOptions of keel %s, as --name value or --name=value, or by their variables:\n",
               run ? "run" : "resume");
        keel_settings_print_help(stdout, resume);
    }
    if (run)
        puts("\nExamples:\n"
             "  keel run -n 4 ./simulation input.dat\n"
             "  keel run -n 4 --kill 2@1.5s ./simulation input.dat\n"
             "  keel run --hosts a:4,b:4 --spare c ./simulation input.dat\n"
             "  keel run -n 4 --store job.keel ./simulation input.dat; keel resume job.keel");
    return 0;
}

int keel_cli_refuse(const struct keel_error *why)
{
    struct keel_error line = *why;
    keel_make_printable(line.text);
    fprintf(stderr, "keel: %s\n", line.text);
    return why->status == KEEL_ERR_ARGUMENT || why->status == KEEL_ERR_UNSUPPORTED ? KEEL_EXIT_USAGE
                                                                                   : KEEL_EXIT_FAILURE;
}

static int dispatch(char **argv)
{
    const char *self = basename(argv[0]), *name = argv[1];
    struct keel_error why;
    if (name && (!strcmp(name, "--version") || !strcmp(name, "-V"))) {
        puts("keel " KEEL_VERSION);
        return 0;
    }
    if (!strcmp(self, "mpiexec") || !strcmp(self, "mpirun"))
        return keel_cli_run(argv + 1);
    if (!name) {
        keel_fail(&why, KEEL_ERR_ARGUMENT, "no command was given; see keel --help");
        return keel_cli_refuse(&why);
    }
    if (!strcmp(name, "agent"))
        return keel_cli_agent(argv + 2);
    if (!strcmp(name, "--help") || !strcmp(name, "-h") || !strcmp(name, "help"))
        return keel_cli_help(NULL);
    for (const struct command *command = commands; command < commands + KEEL_COUNT_OF(commands); command++)
        if (!strcmp(name, command->name))
            return command->run(argv + 2);
    keel_fail(&why, KEEL_ERR_ARGUMENT, "unknown %s '%s'; see keel --help",
              *name == '-' ? "option" : "command", name);
    return keel_cli_refuse(&why);
}

int main(int argc, char **argv)
{
    const int status = argc ? dispatch(argv) : KEEL_EXIT_USAGE;
    if (!fflush(stdout) && !ferror(stdout))
        return status;
    perror("keel: cannot write to standard output");
    return KEEL_EXIT_FAILURE;
}
