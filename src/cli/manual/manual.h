/* Pages written from the table of settings and the descriptions of the commands. */
#ifndef KEEL_CLI_MANUAL_MANUAL_H
#define KEEL_CLI_MANUAL_MANUAL_H

#include <stdio.h>

#include "cli/cli.h"
#include "cli/launchers.h"
#include "job/settings_table.h"

/* docs/reference.md. */
void keel_manual_write_reference(FILE *to);

/* keel-COMMAND(1), or keel(1) for NULL. */
void keel_manual_write_man_page(FILE *to, const struct keel_command *command);

/* For bash. */
void keel_manual_write_completion(FILE *to);

/* What a setting's row says beyond its help, as sentences that each begin with a space. */
struct keel_remarks {
    char text[1024];
};

struct keel_remarks keel_manual_remarks(const struct keel_setting *setting);

#endif
