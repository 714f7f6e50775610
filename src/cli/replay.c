/* keel replay and keel log. */
#include "job/replay/replay.h"

#include "cli/cli.h"
#include "job/program.h"

#define RANK_OPTION                                                              \
    {                                                                            \
        "--rank", "-r", "N", "which rank; by default the one that ended the job" \
    }

/* Close the recording whatever the result. */
static enum keel_status open_recording(const struct keel_arguments *arguments,
                                       struct keel_recording *recording, struct keel_error *why)
{
    char build[PATH_MAX];
    const char *path = arguments->operands[0];
    *recording = (struct keel_recording){0};
    if (keel_find_build(build, why) || keel_cli_delegate(arguments, path, build, why))
        return why->status;
    return keel_recording_open(recording, path, keel_cli_option(arguments, "--rank"), why);
}

static int replay(const struct keel_arguments *arguments)
{
    struct keel_recording recording;
    struct keel_error why;
    int status = 0;
    const bool failed = open_recording(arguments, &recording, &why) ||
                        keel_replay_run(&recording, arguments->rest, &status, &why);
    keel_recording_close(&recording);
    return failed ? keel_cli_refuse(&why) : status;
}

static int list(const struct keel_arguments *arguments)
{
    struct keel_recording recording;
    struct keel_error why;
    const bool failed = open_recording(arguments, &recording, &why) ||
                        keel_replay_list(&recording, keel_cli_option(arguments, "--json"), stdout, &why);
    keel_recording_close(&recording);
    return failed ? keel_cli_refuse(&why) : 0;
}

int keel_cli_alone(char *const *words)
{
    struct keel_recording recording = {0};
    struct keel_error why;
    if (!words[0] || !words[1] || !words[2])
        keel_fail(&why, KEEL_ERR_ARGUMENT, "this command is for keel replay to start");
    else if (!keel_recording_open(&recording, words[0], words[1], &why))
        keel_replay_become(&recording, words[2], &why);
    keel_recording_close(&recording);
    return keel_cli_refuse(&why);
}

const struct keel_command keel_command_replay = {
    .name = "replay",
    .usage = "DIR [--rank N] [-- WRAPPER...]",
    .help = "run one rank of a crashed or recorded job again, alone",
    .details =
        "It goes from the last checkpoint, gets the messages that it got, and changes no file. In `gdb`, use "
        "`run` or `start`. Any other wrapper gets a command added to its words; or, if one of those is "
        "`{pid}`, the id of a process that waits to be attached to.",
    .page = "debugging.md",
    .options = {RANK_OPTION},
    .required = {"store"},
    .most_operands = 1,
    .takes_rest = true,
    .examples = {{"keel replay job.keel -- gdb", "the rank that crashed, in gdb"},
                 {"keel replay job.keel --rank 2 -- strace -f", "another rank, under any wrapper"},
                 {"keel replay job.keel -- lldb -p {pid}", "a debugger that attaches"}},
    .run = replay,
};

const struct keel_command keel_command_log = {
    .name = "log",
    .usage = "DIR [--rank N] [--json]",
    .help = "list the messages of one rank of a crashed or recorded job",
    .details = "They are those since the last checkpoint, in the order in which the rank sent and got them.",
    .page = "debugging.md#listing-messages",
    .options = {RANK_OPTION, {"--json", NULL, NULL, "print an array of objects"}},
    .required = {"store"},
    .most_operands = 1,
    .examples = {{"keel log job.keel --rank 2", "what rank 2 sent and got"}},
    .run = list,
};
