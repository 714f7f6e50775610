/* The checks of settings, and those that run a real job. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/doctor/doctor.h"
#include "job/settings_table.h"
#include "job/units.h"
#include "rank/link.h"

#define PREFIX "KEEL_"

/* The variable that `entry` of the environment was probably meant to be, or NULL. */
static const char *meant_variable(const char *entry)
{
    if (strncmp(entry, PREFIX, strlen(PREFIX)) != 0 ||
        !strncmp(entry, KEEL_ENV_RANK "=", sizeof KEEL_ENV_RANK))
        return NULL;
    struct keel_guess guess = {.typed = entry + strlen(PREFIX)};
    KEEL_EACH_SETTING(setting)
        keel_guess_offer(&guess, setting->variable + strlen(PREFIX));
    return guess.best && guess.distance ? guess.best - strlen(PREFIX) : NULL;
}

json_t *keel_check_settings(const struct keel_patient *patient)
{
    if (patient->bad_setting.status)
        return keel_finding(KEEL_FAILED, "mend or unset that variable", "%s", patient->bad_setting.text);
    for (char **entry = environ; *entry; entry++)
        if (meant_variable(*entry))
            return keel_finding(KEEL_LACKING, "mend or unset that variable",
                                "%.*s is no setting, and is ignored; did you mean %s?",
                                (int)strcspn(*entry, "="), *entry, meant_variable(*entry));
    char names[KEEL_ERROR_TEXT_BYTES] = "";
    KEEL_EACH_SETTING(setting)
        if (getenv(setting->variable))
            snprintf(names + strlen(names), sizeof names - strlen(names), " %s", setting->variable);
    return keel_finding(KEEL_HEALTHY, NULL, "version " KEEL_VERSION " in %s; %s%s", patient->prefix,
                        *names ? "these are set:" : "no variable is set", names);
}

struct trial {
    int status;
    uint64_t duration_ns;
    bool recovered;
    char complaint[KEEL_ERROR_TEXT_BYTES]; /* Keel's first line */
};

/* The job stays on this host, in a store of its own. Of the user's settings it keeps only the log limit. */
static struct trial try_job(const struct keel_patient *patient, const char *protection, const char *deed)
{
    char keel[PATH_MAX + 32], probe[PATH_MAX + 32];
    snprintf(keel, sizeof keel, "%s/bin/keel", patient->prefix);
    snprintf(probe, sizeof probe, "%s/lib/keel/keel-probe", patient->prefix);
    KEEL_EACH_SETTING(setting)
        if (setting != keel_setting_named("--log-limit") || patient->bad_setting.status)
            unsetenv(setting->variable);
    setenv("TMPDIR", patient->folder, true);
    const char *said;
    const uint64_t began_ns = keel_now_ns();
    struct trial trial = {
        .status = keel_doctor_capture((const char *[]){keel, "run", "--quiet", "--hosts=localhost:2",
                                                       "--events=/dev/stdout", "--protect", protection, probe,
                                                       deed, NULL},
                                      NULL, &said)};
    trial.duration_ns = keel_now_ns() - began_ns;
    trial.recovered = strstr(said, "\"recovered\"");
    snprintf(trial.complaint, sizeof trial.complaint, "the job ended with status %d", trial.status);
    for (const char *line = said; *line; line += strspn(line, "\n")) {
        const char *text = line + (strncmp(line, "keel: ", strlen("keel: ")) ? 0 : strlen("keel: "));
        if (*line != '{') {
            snprintf(trial.complaint, sizeof trial.complaint, "%.*s", (int)strcspn(text, "\n"), text);
            break;
        }
        line += strcspn(line, "\n");
    }
    return trial;
}

json_t *keel_check_jobs(const struct keel_patient *patient)
{
    const bool bare = patient->settings.protection == KEEL_PROTECT_NONE;
    const struct trial trial = try_job(patient, bare ? "none" : "replay", NULL);
    if (!trial.status)
        return keel_finding(KEEL_HEALTHY, NULL, "two ranks started, exchanged messages and ended, in %s",
                            keel_time_phrase(trial.duration_ns).text);
    return keel_finding(
        KEEL_FAILED,
        !bare && !try_job(patient, "none", NULL).status
            ? "mend that; until then jobs run only with --protect none"
            : "mend that, and whatever is lacking below; if a file of Keel's is missing, install Keel again",
        "%s", trial.complaint);
}

json_t *keel_check_images(const struct keel_patient *patient)
{
    const struct trial trial = try_job(patient, "replay", "die");
    if (!trial.status && trial.recovered)
        return keel_finding(
            KEEL_HEALTHY, NULL,
            "a killed rank was restored from its image and replayed, and its result was right");
    return keel_finding(KEEL_LACKING,
                        "images need room in the store, /proc, and a kernel with CONFIG_CHECKPOINT_RESTORE "
                        "whose prctl no sandbox filters",
                        "a killed rank was not replayed, so a death may end a job: %s", trial.complaint);
}
