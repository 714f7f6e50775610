/* Noticing that this rank has stalled. All of it runs on the way to a sleep, so a busy rank pays nothing.
 *
 * The rank looks at itself now and then. It has stalled if two looks in a row find it still, nothing has
 * happened in between, and every sleeping thread has tested its condition again. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "engine/census.h"
#include "rank/stall/internal.h"

#define LOOK_NS KEEL_SECOND

_Thread_local const char *keel_calling __attribute__((tls_model("initial-exec")));
const struct keel_witness *keel_witness;

static KEEL_THREAD_LOCAL struct keel_sleeper me;

static struct {
    struct keel_link sleepers;
    int own_requests;
    unsigned looks;
    uint64_t looked_ns;
    unsigned restores;
    enum { ASTIR, STILL, REPORTED } state;
} watch = {.sleepers = {&watch.sleepers, &watch.sleepers}};

void keel_stall_hear_from(const struct keel_witness *witness)
{
    keel_witness = witness;
}

void keel_stall_count_own_requests(int change)
{
    watch.own_requests += change;
}

static void start_over(void)
{
    watch.state = ASTIR;
    watch.looked_ns = keel_now_ns();
    watch.restores = keel_process.restores;
}

/* A thread that takes a frame wakes first, so this is also how the watch hears of inputs. */
void keel_stall_wake(void)
{
    if (!me.listed)
        return;
    keel_list_remove(&me.link);
    me.listed = false;
    watch.state = ASTIR;
}

static bool all_have_tested(void)
{
    KEEL_LIST_EACH(link, &watch.sleepers)
        if (KEEL_CONTAINER_OF(link, struct keel_sleeper, link)->look != watch.looks)
            return false;
    return true;
}

/* With no launcher this rank is the whole job, and has nobody to tell but the user. */
static void end_alone(void)
{
    const char *policy = getenv(KEEL_ENV_DEADLOCK);
    char reason[KEEL_ERROR_TEXT_BYTES];
    if (keel_engine_balance(&keel_process.engine) || (policy && !strcmp(policy, "ignore")))
        return;
    snprintf(reason, sizeof reason, "the program is deadlocked: its only rank waits in %s",
             me.call ? me.call : "Keel");
    if (!policy || strcmp(policy, "warn") != 0)
        keel_rank_abort(KEEL_DEADLOCK_STATUS, reason);
    dprintf(STDERR_FILENO, "keel: %s\n", reason);
}

static void report(void)
{
    struct keel_link_message message = {.kind = KEEL_LINK_STALLED,
                                        .bytes = keel_engine_balance(&keel_process.engine)};
    watch.state = REPORTED;
    if (keel_process.link_fd < 0) {
        end_alone();
        return;
    }
    keel_grievance_write(&watch.sleepers, message.text);
    keel_agent_send(message, NULL);
}

static void look(void)
{
    const bool still = keel_process.caught_up && keel_engine_is_at_rest(&keel_process.engine) &&
                       keel_threads_are_still(&watch.sleepers, watch.own_requests > 0);
    if (still && watch.state == STILL && all_have_tested())
        report();
    else
        watch.state = still ? STILL : ASTIR;
    watch.looks++;
    watch.looked_ns = keel_now_ns();
}

void keel_stall_sleep(keel_ready_fn *ready, void *argument)
{
    const int kept_errno = errno;
    if (!me.listed) {
        me =
            (struct keel_sleeper){.listed = true, .call = keel_calling, .ready = ready, .argument = argument};
        keel_list_append(&watch.sleepers, &me.link);
        start_over();
    } else {
        me.tid = (int)syscall(SYS_gettid); /* a restore changes it */
    }
    me.look = watch.looks;
    if (watch.restores != keel_process.restores)
        start_over();
    if (watch.state != REPORTED && keel_now_ns() - watch.looked_ns >= LOOK_NS)
        look();
    errno = kept_errno;
}
