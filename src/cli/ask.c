/* keel status, checkpoint, suspend and evacuate: requests to a running job. */
#include <stdio.h>

#include "base/clock.h"
#include "cli/cli.h"
#include "job/control.h"
#include "job/text.h"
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
    const long long aggregators = number(job, "aggregators");
    printf("job         pid %lld, %lld ranks", number(job, "pid"),
           (long long)json_array_size(ranks) - aggregators);
    if (aggregators)
        printf(" and %lld aggregator%s", aggregators, aggregators == 1 ? "" : "s");
    printf(", running for %s; %lld replays, %lld rollbacks\n", duration(job, "seconds").text,
           number(job, "replays"), number(job, "rollbacks"));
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
    struct keel_buffer word = {0};
    printf("suspended at checkpoint %lld; to go on: keel resume %s\n", number(suspension, "number"),
           keel_shell_word(&word, text(suspension, "store")));
    keel_buffer_free(&word);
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

/* `operand` is the one that may name the job. */
static int ask(const struct keel_arguments *arguments, const char *operand, enum keel_request_kind request,
               const char *host, void (*print)(const json_t *))
{
    struct keel_error why;
    json_t *answer;
    const char *store = keel_cli_option(arguments, "--store");
    if (store && operand)
        keel_fail(&why, KEEL_ERR_ARGUMENT, "the job is named twice, by --store and by '%s'", operand);
    if ((store && operand) || keel_control_ask(store ? store : operand, request, host, &answer, &why))
        return keel_cli_refuse(&why);
    (keel_cli_option(arguments, "--json") ? print_json : print)(answer);
    json_decref(answer);
    return 0;
}

static int ask_status(const struct keel_arguments *arguments)
{
    return ask(arguments, arguments->operands[0], KEEL_REQUEST_STATUS, "", print_status);
}

static int ask_checkpoint(const struct keel_arguments *arguments)
{
    return ask(arguments, arguments->operands[0], KEEL_REQUEST_CHECKPOINT, "", print_checkpoint);
}

static int ask_suspend(const struct keel_arguments *arguments)
{
    return ask(arguments, arguments->operands[0], KEEL_REQUEST_SUSPEND, "", print_suspension);
}

static int ask_evacuate(const struct keel_arguments *arguments)
{
    return ask(arguments, arguments->operands[1], KEEL_REQUEST_EVACUATE, arguments->operands[0],
               print_evacuation);
}

#define NAMING \
    "A running job is named by its store or by the pid of its `keel run`. Your only job needs no name."
#define OPTIONS                                                                      \
    {                                                                                \
        {.name = "--json", .help = "print the answer as JSON"},                      \
        {                                                                            \
            .name = "--store", .value = "DIR", .help = "another way to name the job" \
        }                                                                            \
    }

const struct keel_command keel_command_status = {
    .name = "status",
    .usage = "[--json] [DIR | PID]",
    .help = "show a running job's ranks, logs, cover and last checkpoint",
    .details = NAMING,
    .options = OPTIONS,
    .most_operands = 1,
    .examples = {{"keel status", "your only job"}, {"keel status --json job.keel", "for a script"}},
    .run = ask_status,
};

const struct keel_command keel_command_checkpoint = {
    .name = "checkpoint",
    .usage = "[--json] [DIR | PID]",
    .help = "make a running job take a checkpoint now",
    .details = "It returns once the checkpoint is committed. " NAMING,
    .options = OPTIONS,
    .most_operands = 1,
    .examples = {{"keel checkpoint job.keel", "the job with that store"}},
    .run = ask_checkpoint,
};

const struct keel_command keel_command_suspend = {
    .name = "suspend",
    .usage = "[--json] [DIR | PID]",
    .help = "make a running job take a checkpoint and stop",
    .details = "It returns once the job has stopped. " NAMING,
    .options = OPTIONS,
    .most_operands = 1,
    .examples = {{"keel suspend job.keel && keel resume job.keel", "stop, and go on"}},
    .run = ask_suspend,
};

const struct keel_command keel_command_evacuate = {
    .name = "evacuate",
    .usage = "[--json] HOST [DIR | PID]",
    .help = "move a running job's ranks off that host, losing no work",
    .details = NAMING,
    .page = "hosts.md",
    .options = OPTIONS,
    .required = {"host"},
    .most_operands = 2,
    .examples = {{"keel evacuate node7", "before node7 is taken away"}},
    .run = ask_evacuate,
};
