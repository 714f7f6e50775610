#include "trace.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "world.h"

enum { LINE_BYTES = 256 };

size_t sim_trace_lines;
uint64_t sim_seed;
void (*sim_after_failure)(void);

static struct vector ring;
static size_t lines;

static void name_task(char name[24])
{
    snprintf(name, 24, "%s", sim_current == &world.coordinator.task ? "coordinator" : "");
    if (sim_current && sim_current->heap)
        snprintf(name, 24, "rank %d", own_seat()->rank);
    for (int host = 0; host < MOST_HOSTS; host++)
        if (sim_current == &world.hosts[host].task)
            snprintf(name, 24, "agent %d", host);
}

void sim_trace(const char *format, ...)
{
    char name[24], line[LINE_BYTES];
    name_task(name);
    const int lead = snprintf(line, sizeof line, "%12.7f  %-12s", (double)sim_now_ns / KEEL_SECOND, name);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line + lead, sizeof line - (size_t)lead, format, arguments);
    va_end(arguments);
    if (sim_trace_lines == SIZE_MAX) {
        puts(line);
        return;
    }
    if (lines < sim_trace_lines)
        vector_extend(&ring, LINE_BYTES);
    memcpy(ring.bytes + lines++ % sim_trace_lines * LINE_BYTES, line, LINE_BYTES);
}

static void trace_step(const char *verb, const char *name, int rank, const char *text, const char *details)
{
    char whom[24] = "";
    if (rank != KEEL_ALL_RANKS)
        snprintf(whom, sizeof whom, " (rank %d)", rank);
    sim_trace("%s %s%s%s%s%s", verb, name ? name : "something", whom, details, text && *text ? ": " : "",
              text ? text : "");
}

#define EVENT(name) [KEEL_EVENT_##name] = #name
#define ACTION(name) [KEEL_ACTION_##name] = #name

void trace_event(const struct keel_event *event)
{
    static const char *const names[64] = {
        EVENT(BEGIN),       EVENT(TICK),    EVENT(JOINED),    EVENT(CAUGHT_UP),         EVENT(DIVERGED),
        EVENT(UNCOVERED),   EVENT(STOPPED), EVENT(SAVED),     EVENT(MAY_EXIT),          EVENT(PARKED),
        EVENT(ABORTED),     EVENT(EXITED),  EVENT(KILLED),    EVENT(CHECKPOINT_WANTED), EVENT(HOST_LOST),
        EVENT(LOG),         EVENT(SPILT),   EVENT(COMMITTED), EVENT(CHECKPOINT_FAILED), EVENT(FAILED),
        EVENT(MOVE_WANTED), EVENT(MOVED),   EVENT(EVICTED),   EVENT(SUSPEND_WANTED),    EVENT(EXPOSED),
    };
    char log[96] = "";
    if (event->kind == KEEL_EVENT_LOG || event->kind == KEEL_EVENT_SPILT)
        snprintf(log, sizeof log, ", %" PRIu64 " KiB held and %" PRIu64 " spilt%s",
                 event->log.held_bytes / world.scenario.magnification >> 10, event->log.spilt_bytes >> 10,
                 event->log.starved ? ", starved" : "");
    trace_step("hears", names[event->kind], event->rank, event->text, log);
}

void trace_action(const struct keel_action *action)
{
    static const char *const names[64] = {
        ACTION(START),   ACTION(REPLAY),     ACTION(SIGNAL),         ACTION(KILL),
        ACTION(RELEASE), ACTION(FINISH),     ACTION(STOP),           ACTION(SAVE),
        ACTION(COMMIT),  ACTION(TRIM),       ACTION(ABANDON),        ACTION(GO_ON),
        ACTION(ARM),     ACTION(READ_LOGS),  ACTION(SPILL),          ACTION(RECOVERED),
        ACTION(DIED),    ACTION(SAY),        ACTION(END_LOGGING),    ACTION(ROLLBACK),
        ACTION(EXPOSED), ACTION(COVER_LOST), ACTION(COVER_REGAINED),
    };
    trace_step("  decides", names[action->kind], action->rank, action->text, "");
}

void sim_fail(enum promise broken, const char *format, ...)
{
    static const char *const promises[] = {"never wrong", "never stuck", "the least loss", "bounded"};
    const size_t first = lines - keel_min(lines, sim_trace_lines);
    if (first)
        printf("(%zu earlier lines)\n", first);
    for (size_t line = first; line < lines; line++)
        puts(ring.bytes + line % sim_trace_lines * LINE_BYTES);
    printf("seed %" PRIu64 " breaks \"%s\": ", sim_seed, promises[broken]);
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
    fflush(stdout);
    if (sim_after_failure)
        sim_after_failure();
    _exit(1);
}

void sim_give_up(const char *reason)
{
    fflush(stdout);
    fprintf(stderr, "keel-sim: %s\n", reason);
    _exit(2);
}
