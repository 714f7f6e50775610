/* The list of keel's commands, in the order of the help. */
#include <stddef.h>

#include "cli/cli.h"

extern const struct keel_command keel_command_status;
extern const struct keel_command keel_command_checkpoint;
extern const struct keel_command keel_command_suspend;
extern const struct keel_command keel_command_evacuate;
extern const struct keel_command keel_command_report;
extern const struct keel_command keel_command_replay;
extern const struct keel_command keel_command_log;
extern const struct keel_command keel_command_doctor;

/* clang-format off */
const struct keel_command *const keel_commands[] = {
    &keel_command_run,
    &keel_command_resume,
    &keel_command_status,
    &keel_command_checkpoint,
    &keel_command_suspend,
    &keel_command_evacuate,
    &keel_command_report,
    &keel_command_replay,
    &keel_command_log,
    &keel_command_doctor,
    NULL,
};
/* clang-format on */
