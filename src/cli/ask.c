/* keel status, checkpoint, suspend and evacuate: requests to a running job. */
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "cli/cli.h"
#include "job/control.h"
#include "job/units.h"

static long long number(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static const char *text(const json_t *object, const char *key)
{
    const char *value = json_string_value(json_object_get(object, key));
    return value ? value : "none";
}

static struct keel_phrase size(const json_t *object, const char *key)
{
    return keel_size_phrase((uint64_t)number(object, key));
}

static struct keel_phrase duration(const json_t *object, const char *key)
{
    return keel_time_phrase((uint64_t)(json_number_value(json_object_get(object, key)) * KEEL_SECOND));
}

static void print_status(const json_t *job)
{
    const json_t *ranks = json_object_get(job, "ranks");
    printf("job         pid %lld, %zu ranks, running for %s; %lld replays, %lld rollbacks\n",
           number(job, "pid"), json_array_size(ranks), duration(job, "seconds").text, number(job, "replays"),
           number(job, "rollbacks"));
    printf("store       %s\n", text(job, "store"));
    printf("cover       %s now; %.1f%% so far\n",
           json_is_true(json_object_get(job, "covered")) ? "full" : "none",
           100 * json_number_value(json_object_get(job, "replay_cover")));
    if (number(job, "checkpoint"))
        printf("checkpoint  number %lld, age %s\n", number(job, "checkpoint"),
               duration(job, "checkpoint_age_seconds").text);
    else
        puts("checkpoint  none");
    const json_t *spares = json_object_get(job, "spares");
    for (size_t i = 0; i < json_array_size(spares); i++)
        printf("spare       %s\n", json_string_value(json_array_get(spares, i)));
    printf("\n%5s %8s %11s  %-9s %10s %8s %10s  %s\n", "rank", "pid", "incarnation", "state", "log",
           "log fill", "spilt", "host");
    for (size_t i = 0; i < json_array_size(ranks); i++) {
        const json_t *rank = json_array_get(ranks, i);
        const long long capacity = number(rank, "log_capacity_bytes");
        printf("%5lld %8lld %11lld  %-9s %10s %7lld%% %10s  %s\n", number(rank, "rank"), number(rank, "pid"),
               number(rank, "incarnation"), text(rank, "state"), size(rank, "log_bytes").text,
               capacity ? 100 * number(rank, "log_bytes") / capacity : 0, size(rank, "spilt_bytes").text,
               text(rank, "host"));
    }
}

static void print_checkpoint(const json_t *checkpoint)
{
    printf("checkpoint %lld: %s in %s\n", number(checkpoint, "number"), size(checkpoint, "bytes").text,
           duration(checkpoint, "seconds").text);
}

static void print_suspension(const json_t *suspension)
{
    printf("suspended at checkpoint %lld; to go on: keel resume %s\n", number(suspension, "number"),
           text(suspension, "store"));
}

static void print_evacuation(const json_t *evacuation)
{
    if (json_is_string(json_object_get(evacuation, "to")))
        printf("the ranks of %s go on on %s, from checkpoint %lld\n", text(evacuation, "host"),
               text(evacuation, "to"), number(evacuation, "number"));
    else
        printf("%s had no ranks, and has left the job\n", text(evacuation, "host"));
}

static void print_json(const json_t *answer)
{
    json_dumpf(answer, stdout, JSON_REAL_PRECISION(12));
    putchar('\n');
}

static int ask(const char *command, enum keel_request_kind request, void (*print)(const json_t *),
               char *const *words)
{
    struct keel_error why;
    const char *job = NULL, *host = request == KEEL_REQUEST_EVACUATE ? NULL : "";
    for (; *words; words++) {
        if (!strcmp(*words, "--help") || !strcmp(*words, "-h"))
            return keel_cli_help(command);
        if (!strcmp(*words, "--json")) {
            print = print_json;
        } else if (!job && !strncmp(*words, "--store=", strlen("--store="))) {
            job = *words + strlen("--store=");
        } else if (!job && !strcmp(*words, "--store") && words[1]) {
            job = *++words;
        } else if (!host && **words != '-') {
            host = *words;
        } else if (!job && **words != '-') {
            job = *words;
        } else {
            keel_fail(&why, KEEL_ERR_ARGUMENT, "keel %s does not take '%s'; see keel --help", command,
                      *words);
            return keel_cli_refuse(&why);
        }
    }
    json_t *answer;
    if (!host)
        keel_fail(&why, KEEL_ERR_ARGUMENT, "no host was given: keel evacuate HOST [DIR | PID]");
    if (!host || keel_control_ask(job, request, host, &answer, &why))
        return keel_cli_refuse(&why);
    print(answer);
    json_decref(answer);
    return 0;
}

int keel_cli_status(char *const *words)
{
    return ask("status", KEEL_REQUEST_STATUS, print_status, words);
}

int keel_cli_checkpoint(char *const *words)
{
    return ask("checkpoint", KEEL_REQUEST_CHECKPOINT, print_checkpoint, words);
}

int keel_cli_suspend(char *const *words)
{
    return ask("suspend", KEEL_REQUEST_SUSPEND, print_suspension, words);
}

int keel_cli_evacuate(char *const *words)
{
    return ask("evacuate", KEEL_REQUEST_EVACUATE, print_evacuation, words);
}
