/* keel run and keel resume, and keel agent, which they run on other hosts. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/mpiexec.h"
#include "job/job.h"
#include "job/outpost/outpost.h"
#include "job/program.h"
#include "job/stdio/console.h"
#include "job/units.h"

static int run(char *const *words)
{
    struct keel_settings settings;
    struct keel_error why;
    keel_settings_init(&settings);
    enum keel_status status = keel_settings_read_environment(&settings, &why);
    if (!status)
        status = keel_settings_read_options(&settings, &words, &why);
    if (!status)
        status = keel_settings_check(&settings, &why);
    if (!status && !*words)
        status = keel_fail(&why, KEEL_ERR_ARGUMENT,
                           "no program was given: keel run [OPTION...] PROGRAM [ARGUMENT...]");
    const int result = settings.help ? keel_cli_help(&keel_command_run)
                       : status      ? keel_cli_refuse(&why)
                                     : keel_job_run(&settings, words);
    keel_settings_fini(&settings);
    return result;
}

static int run_command(const struct keel_arguments *arguments)
{
    struct keel_command_line line;
    struct keel_error why;
    const int result =
        keel_command_line_init(&line, arguments->rest, &why) ? keel_cli_refuse(&why) : run(line.words);
    keel_command_line_fini(&line);
    return result;
}

/* Options may stand on either side of the store. They override the variables, and those the store's. */
static enum keel_status read_resume(struct keel_settings *settings, char *const *words, const char **path,
                                    struct keel_error *why)
{
    settings->resuming = true;
    enum keel_status status = keel_settings_read_environment(settings, why);
    if (!status)
        status = keel_settings_read_options(settings, &words, why);
    if (status)
        return status;
    if (!*words)
        return keel_fail(why, KEEL_ERR_ARGUMENT, "no store was given: keel resume [OPTION...] DIR");
    *path = *words++;
    status = keel_settings_read_options(settings, &words, why);
    if (!status && *words)
        return keel_fail(why, KEEL_ERR_ARGUMENT, "keel resume takes one store, and '%s' is one word too many",
                         *words);
    return status;
}

/* Returns only if this build is the one to resume the store, or on failure. */
enum keel_status keel_cli_delegate(const struct keel_arguments *given, const char *path, const char *build,
                                   struct keel_error *why)
{
    char *const *words = given->words;
    char command[PATH_MAX];
    enum keel_status status = keel_store_delegate(path, build, command, why);
    if (status || !*command)
        return status;
    size_t count = 0;
    while (words[count])
        count++;
    char **arguments = calloc(count + 3, sizeof *arguments);
    if (arguments) {
        arguments[0] = command;
        arguments[1] = (char *)given->command->name;
        memcpy(arguments + 2, words, count * sizeof *words);
        execv(command, arguments);
    }
    status =
        keel_fail(why, KEEL_ERR_SYSTEM, "cannot run the store's own Keel, %s: %s", command, strerror(errno));
    free(arguments);
    return status;
}

/* That reads every image, before there is a coordinator to show progress. */
static enum keel_status open_store(const char *path, const char *build, bool quiet, struct keel_store **store,
                                   struct keel_error *why)
{
    const bool drawn = !quiet && keel_can_draw_status();
    if (drawn)
        fputs("keel: checking the store\r", stderr);
    const enum keel_status status = keel_store_open(path, build, store, why);
    if (drawn)
        fputs(KEEL_ERASE_LINE, stderr);
    return status;
}

static int resume(struct keel_store *store, char *const *words)
{
    const struct keel_store_info *info = keel_store_info(store);
    char *const *lasting = info->job.settings;
    struct keel_settings settings;
    struct keel_error why;
    const char *path;
    int result = info->status;
    keel_settings_init(&settings);
    if (info->finished) {
        keel_fail(&why, KEEL_OK, "the job in %s has already finished, with status %d", info->path,
                  info->status);
        keel_cli_refuse(&why);
    } else if (keel_settings_read_options(&settings, &lasting, &why) ||
               read_resume(&settings, words, &path, &why) || keel_settings_check(&settings, &why)) {
        result = keel_cli_refuse(&why);
    } else {
        result = keel_job_resume(&settings, store);
        store = NULL;
    }
    keel_store_close(store, KEEL_STORE_KEPT, 0);
    keel_settings_fini(&settings);
    return result;
}

static int resume_command(const struct keel_arguments *arguments)
{
    char *const *words = arguments->rest;
    struct keel_settings given;
    struct keel_store *store;
    struct keel_error why;
    const char *path = NULL;
    keel_settings_init(&given);
    const enum keel_status status = read_resume(&given, words, &path, &why);
    keel_settings_fini(&given);
    if (given.help)
        return keel_cli_help(&keel_command_resume);
    char build[PATH_MAX];
    if (status || keel_find_build(build, &why) || keel_cli_delegate(arguments, path, build, &why) ||
        open_store(path, build, given.quiet, &store, &why))
        return keel_cli_refuse(&why);
    return resume(store, words);
}

const struct keel_command keel_command_run = {
    .name = "run",
    .usage = "[OPTION...] PROGRAM [ARGUMENT...]",
    .help = "run an MPI program, and recover its ranks if they are killed",
    .details = "It stands wherever `mpiexec` stood, and exits with the program's status. Several programs "
               "are joined by colons: `-n 1 ./master : -n 3 ./worker`.",
    .page = "running.md",
    .settings = KEEL_TAKES_ALL_SETTINGS,
    .examples = {{"keel run -n 4 ./simulation input.dat", "four ranks on this host"},
                 {"keel run -n 4 --kill 2@1.5s ./simulation input.dat",
                  "a drill: rank 2 is killed, and recovered"},
                 {"keel run --hosts a:4,b:4 --spare c ./simulation input.dat",
                  "two hosts, and a third to replace either"},
                 {"keel run -n 4 --store job.keel ./simulation input.dat",
                  "SIGTERM suspends it, for keel resume"}},
    .run = run_command,
};

const struct keel_command keel_command_resume = {
    .name = "resume",
    .usage = "[OPTION...] DIR",
    .help = "go on from the last checkpoint in a store",
    .details = "The job gets its own environment and directory back. Settings that are not given are those "
               "that it was started with.",
    .page = "running.md#status-checkpoint-suspend-resume",
    .settings = KEEL_TAKES_UNFIXED_SETTINGS,
    .examples = {{"keel resume job.keel", "where it was started, or in this Slurm allocation"},
                 {"keel resume --hosts c:4,d:4 job.keel", "on other hosts"}},
    .run = resume_command,
};

/* The build stays the first word in every version, so that each can say that it is the wrong one. */
int keel_cli_agent(char *const *words)
{
    struct keel_error why;
    int host;
    if (!words[0] || !words[1] || !words[2] || !keel_parse_count(words[2], &host))
        keel_fail(&why, KEEL_ERR_ARGUMENT, "keel agent is for keel run of version " KEEL_VERSION " to start");
    else if (!keel_outpost_run(words[0], words[1], host, &why))
        return 0;
    return keel_cli_refuse(&why);
}
