#include "cli/launchers.h"

#include <stdio.h>
#include <string.h>

const struct keel_foreign_option keel_foreign_options[] = {
    {.names = {"-wdir", "-wd"},
     .value = "DIR",
     .meaning = KEEL_FOREIGN_FOLDER,
     .help = "that program's working directory, in which its path is looked up"},
    {.names = {"-env"},
     .value = "NAME VALUE",
     .meaning = KEEL_FOREIGN_OWN_VARIABLE,
     .help = "a variable for that program"},
    {.names = {"-genv"},
     .value = "NAME VALUE",
     .meaning = KEEL_FOREIGN_VARIABLE,
     .help = "a variable for all programs"},
    {.names = {"-x"},
     .value = "NAME[=VALUE]",
     .meaning = KEEL_FOREIGN_EXPORT,
     .help = "the same, but after a colon for that program; without a value nothing, since the ranks get "
             "every variable"},
    {.names = {"--map-by"},
     .value = "slot|core|node|ppr:N:node",
     .meaning = KEEL_FOREIGN_MAPPING,
     .help = "fill each host in turn, as is usual; deal the ranks round the hosts; or as -ppn N"},
    {.names = {"--pernode"}, .meaning = KEEL_FOREIGN_SETTING, .setting = "-ppn=1", .help = "as -ppn 1"},
    {.names = {"--tag-output"},
     .meaning = KEEL_FOREIGN_SETTING,
     .setting = "--tag-with=[1,%r]<%s>: ",
     .help = "tag each line as Open MPI does: `[1,2]<stdout>: text`"},
    {.names = {"-prepend-rank", "-l"},
     .meaning = KEEL_FOREIGN_SETTING,
     .setting = "--tag-with=[%r] ",
     .help = "tag each line as MPICH does: `[2] text`"},
    {.names = {"--oversubscribe", "--allow-run-as-root", "--use-hwthread-cpus", "-envall", "-genvall"},
     .meaning = KEEL_FOREIGN_NOTHING,
     .help = "nothing: Keel does so anyway"},

    {.names = {"--mca", "--gmca", "--omca", "--prtemca", "--pmixmca", "--tune"},
     .meaning = KEEL_FOREIGN_REFUSED,
     .help = "Keel has none of Open MPI's parameters, so leave it out"},
    {.names = {"-envnone", "-genvnone", "-envlist", "-genvlist"},
     .meaning = KEEL_FOREIGN_REFUSED,
     .help = "the ranks get every variable, so start keel under env -i or env -u"},
    {.names = {"--rankfile", "--rank-by", "--npersocket", "--nolocal", "--nooversubscribe"},
     .meaning = KEEL_FOREIGN_REFUSED,
     .help = "place the ranks with --hosts and -ppn"},
    {.names = {"--cpu-set", "--cpu-list", "--cpus-per-proc", "--cpus-per-rank", "-membind"},
     .meaning = KEEL_FOREIGN_REFUSED,
     .help = "the ranks share out the cores that keel may use, so start it under taskset or numactl"},
    {.names = {"--report-bindings", "--display-map", "--display"},
     .meaning = KEEL_FOREIGN_REFUSED,
     .help = "--verbose names each rank's host and process"},
    {.names = {"--app", "-configfile"},
     .meaning = KEEL_FOREIGN_REFUSED,
     .help = "join the programs by ':' on the command line"},
    {.names = {"--output-filename", "--output", "-outfile-pattern", "-errfile-pattern", "--timestamp-output",
               "--xterm"},
     .meaning = KEEL_FOREIGN_REFUSED,
     .help = "tag the lines with --tag-with, or redirect them in a wrapper by $KEEL_RANK"},
    {.names = {"--stdin"}, .meaning = KEEL_FOREIGN_REFUSED, .help = "standard input always goes to rank 0"},
    {.names = {"--timeout"},
     .meaning = KEEL_FOREIGN_REFUSED,
     .help = "start keel under timeout, which suspends a job that has a --store"},
    {.names = {"--prefix", "-path"},
     .meaning = KEEL_FOREIGN_REFUSED,
     .help = "install Keel in the same place on every host, and set PATH for the program"},
    {.names = {"-bootstrap", "-rmk"},
     .meaning = KEEL_FOREIGN_REFUSED,
     .help = "Keel finds Slurm by itself, and --launcher takes any other command"},
    {.names = {"--with-ft", "--enable-recovery", "-disable-auto-cleanup"},
     .meaning = KEEL_FOREIGN_REFUSED,
     .help = "Keel recovers killed ranks without being asked, so leave it out"},
    {.names = {NULL}},
};

static const char *bare(const char *name)
{
    return name + (name[1] == '-' ? 2 : 1);
}

const struct keel_foreign_option *keel_foreign_option_named(const char *word)
{
    if (word[0] != '-')
        return NULL;
    const size_t length = strcspn(bare(word), "=");
    KEEL_EACH_FOREIGN_OPTION(option)
        for (size_t i = 0; i < KEEL_MOST_FOREIGN_NAMES && option->names[i]; i++)
            if (strlen(bare(option->names[i])) == length &&
                !strncmp(bare(option->names[i]), bare(word), length))
                return option;
    return NULL;
}

struct keel_foreign_forms keel_foreign_forms(const struct keel_foreign_option *option, const char *marks)
{
    struct keel_foreign_forms forms = {""};
    for (size_t i = 0; i < KEEL_MOST_FOREIGN_NAMES && option->names[i]; i++) {
        const size_t used = strlen(forms.text);
        snprintf(forms.text + used, sizeof forms.text - used, "%s%s%s%s%s%s", i ? ", " : "", marks,
                 option->names[i], option->value ? " " : "", option->value ? option->value : "", marks);
    }
    return forms;
}
