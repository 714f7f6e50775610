/* keel doctor: runs the checks, and shows their findings. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/doctor/doctor.h"

#include "cli/cli.h"
#include "job/environment.h"
#include "job/job.h"
#include "job/program.h"

static const struct check {
    const char *name;
    keel_check_fn *run;
    enum keel_health at_worst;
} checks[] = {
    {"settings", keel_check_settings, KEEL_FAILED},
    {"jobs", keel_check_jobs, KEEL_FAILED},
    {"images", keel_check_images, KEEL_LACKING},
    {"huge pages", keel_check_huge_pages, KEEL_LACKING},
    {"cross-memory attach", keel_check_attach, KEEL_LACKING},
    {"transport ucx", keel_check_ucx, KEEL_LACKING},
    {"transport ofi", keel_check_ofi, KEEL_LACKING},
    {"store", keel_check_store, KEEL_LACKING},
    {"limits", keel_check_limits, KEEL_LACKING},
    {"compilers", keel_check_compilers, KEEL_LACKING},
    {"program", keel_check_program, KEEL_FAILED},
};

/* A named store is made when the job starts, so its parent may have to stand in for it. */
static void choose_folder(struct keel_patient *patient, const char *store)
{
    snprintf(patient->folder, sizeof patient->folder, "%s", store ? store : keel_temporary_folder());
    if (!store || !access(store, F_OK))
        return;
    for (size_t length = strlen(patient->folder); length > 1 && patient->folder[length - 1] == '/';)
        patient->folder[--length] = '\0';
    char *slash = strrchr(patient->folder, '/');
    if (slash)
        slash[slash == patient->folder] = '\0';
    else
        strcpy(patient->folder, ".");
}

static void print(const char *name, const json_t *finding)
{
    const char *remedy = json_string_value(json_object_get(finding, "remedy"));
    printf("%-8s %-20s %s\n", json_string_value(json_object_get(finding, "status")), name,
           json_string_value(json_object_get(finding, "finding")));
    if (remedy)
        printf("%29s remedy: %s\n", "", remedy);
}

/* Returns the worst health. Appends the findings to `all`, or prints them as they come if that is NULL. */
static enum keel_health examine(const struct keel_patient *patient, json_t *all)
{
    enum keel_health worst = KEEL_HEALTHY;
    for (const struct check *check = checks; check < checks + KEEL_COUNT_OF(checks); check++) {
        if (check->run == keel_check_program && !patient->program)
            continue;
        json_t *finding = keel_doctor_examine(check->run, patient, check->at_worst);
        worst = keel_finding_health(finding) > worst ? keel_finding_health(finding) : worst;
        if (all) {
            json_array_append_new(all, keel_finding_with(json_pack("{ss}", "name", check->name), finding));
        } else {
            print(check->name, finding);
            json_decref(finding);
        }
    }
    return worst;
}

static int run(const struct keel_arguments *arguments)
{
    static const char *const verdicts[] = {
        [KEEL_HEALTHY] = "Jobs can run, and nothing is lacking.",
        [KEEL_LACKING] = "Jobs can run. What is lacking costs only what its line says.",
        [KEEL_FAILED] = "Jobs cannot run until what has failed is mended."};
    struct keel_patient patient = {.program = arguments->operands[0]};
    struct keel_error why;
    if (keel_find_build(patient.prefix, &why))
        return keel_cli_refuse(&why);
    keel_settings_init(&patient.settings);
    if (!keel_settings_read_environment(&patient.settings, &patient.bad_setting))
        keel_settings_check(&patient.settings, &patient.bad_setting);
    const char *store = keel_cli_option(arguments, "--store");
    choose_folder(&patient, store ? store : patient.settings.store);
    signal(SIGCHLD, SIG_DFL);

    json_t *all = keel_cli_option(arguments, "--json") ? json_array() : NULL;
    const enum keel_health worst = examine(&patient, all);
    if (all) {
        json_t *report =
            json_pack("{sssbso}", "version", KEEL_VERSION, "can_run", worst != KEEL_FAILED, "checks", all);
        json_dumpf(report, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
        json_decref(report);
    }
    printf("\n%s%s", all ? "" : verdicts[worst], all ? "" : "\n");
    keel_settings_fini(&patient.settings);
    return worst == KEEL_FAILED ? KEEL_EXIT_FAILURE : 0;
}

const struct keel_command keel_command_doctor = {
    .name = "doctor",
    .usage = "[--json] [--store DIR] [PROGRAM]",
    .help = "try what Keel needs on this host, and give a remedy for each lack",
    .details =
        "Given a program or a library, it also says which MPI that was built for, and whether Keel has every "
        "name that it needs, without running it. It exits with 0 if jobs can run, and otherwise with 1. It "
        "opens no connection beyond this host.",
    .page = "troubleshooting.md",
    .options = {{.name = "--json", .help = "print the findings as JSON"},
                {.name = "--store",
                 .value = "DIR",
                 .help = "try that place for checkpoints, and not the default one"}},
    .most_operands = 1,
    .examples = {{"keel doctor", "this host"},
                 {"keel doctor ./simulation", "and that program"},
                 {"keel doctor --json --store /scratch/job.keel",
                  "for a script, with the store that a job will have"}},
    .run = run,
};
