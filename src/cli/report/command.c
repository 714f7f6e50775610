/* keel report. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/cli.h"
#include "cli/report/page.h"

static enum keel_status read_story(const char *path, struct keel_story *story, struct keel_error *why)
{
    struct keel_buffer file = {0};
    struct keel_error cause;
    const enum keel_status status = keel_buffer_read_file(&file, strcmp(path, "-") == 0 ? "/dev/stdin" : path)
                                        ? keel_story_read(story, file.bytes, file.size, &cause)
                                        : keel_fail(&cause, KEEL_ERR_SYSTEM, "%s", strerror(errno));
    keel_buffer_free(&file);
    return status ? keel_fail(why, status, "cannot read %s: %s", path, cause.text) : KEEL_OK;
}

static bool is_same_file(const char *path, const char *other)
{
    struct stat a, b;
    return !stat(strcmp(path, "-") == 0 ? "/dev/stdin" : path, &a) && !stat(other, &b) &&
           S_ISREG(a.st_mode) && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

/* `path` is NULL for standard output. */
static enum keel_status write_page(const char *path, const struct keel_story *story, struct keel_error *why)
{
    FILE *out = path ? fopen(path, "we") : stdout;
    bool written = out && keel_page_write(out, story) && !fflush(out) && !ferror(out);
    const int error = errno;
    if (out && path && fclose(out) && written)
        written = false;
    else
        errno = error;
    return written ? KEEL_OK
                   : keel_fail(why, KEEL_ERR_SYSTEM, "cannot write %s: %s",
                               path ? path : "to standard output", strerror(errno));
}

static int report(const struct keel_arguments *arguments)
{
    const char *events = arguments->operands[0], *output = keel_cli_option(arguments, "--output");
    struct keel_story story = {0};
    struct keel_error why;
    if (output && strcmp(output, "-") == 0)
        output = NULL;
    if (output && is_same_file(events, output)) {
        keel_fail(&why, KEEL_ERR_ARGUMENT, "the report would replace its events, %s; choose another --output",
                  output);
        return keel_cli_refuse(&why);
    }
    const bool failed = read_story(events, &story, &why) || write_page(output, &story, &why);
    keel_story_fini(&story);
    return failed ? keel_cli_refuse(&why) : 0;
}

const struct keel_command keel_command_report = {
    .name = "report",
    .usage = "EVENTS [-o FILE]",
    .help = "draw what happened in a job, as one page of HTML",
    .details =
        "`EVENTS` is the file that `--events` wrote, or `-` for standard input. The job need not have ended.",
    .page = "report.md",
    .options = {{"--output", "-o", "FILE", "where to write the page; by default, to standard output"}},
    .required = {"events file"},
    .most_operands = 1,
    .examples = {{"keel report events.jsonl -o report.html", "after keel run --events events.jsonl"}},
    .run = report,
};
