/* keel-manual reference FILE | man FOLDER | completion FILE */
#include <err.h>
#include <limits.h>
#include <string.h>

#include "cli/manual/manual.h"

static FILE *create(const char *path)
{
    FILE *file = fopen(path, "w");
    if (!file)
        err(KEEL_EXIT_FAILURE, "cannot create %s", path);
    return file;
}

static void finish(FILE *file, const char *path)
{
    if (ferror(file) || fclose(file))
        err(KEEL_EXIT_FAILURE, "cannot write %s", path);
}

static void write_file(const char *path, void (*writer)(FILE *))
{
    FILE *file = create(path);
    writer(file);
    finish(file, path);
}

static void write_man_page(const char *folder, const struct keel_command *command)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/keel%s%s.1", folder, command ? "-" : "", command ? command->name : "");
    FILE *file = create(path);
    keel_manual_write_man_page(file, command);
    finish(file, path);
}

int main(int argc, char **argv)
{
    const char *what = argc == 3 ? argv[1] : "";
    if (!strcmp(what, "reference")) {
        write_file(argv[2], keel_manual_write_reference);
    } else if (!strcmp(what, "completion")) {
        write_file(argv[2], keel_manual_write_completion);
    } else if (!strcmp(what, "man")) {
        KEEL_EACH_COMMAND(command)
            write_man_page(argv[2], command);
        write_man_page(argv[2], NULL);
    } else {
        errx(KEEL_EXIT_USAGE, "usage: keel-manual reference FILE | man FOLDER | completion FILE");
    }
    return 0;
}
