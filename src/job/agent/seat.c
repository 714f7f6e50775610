/* The lives of a rank's processes, from their start to the report of their end.
 *
 * A wrapper that waits for the MPI program would notice its death, and go on too early. So after the first
 * checkpoint the program's process stays stopped, as a stand-in for the wrapper to wait for, and the rank
 * goes on from its image as the agent's own child. In the end the stand-in exits with the rank's status. */
#include <signal.h>
#include <sys/wait.h>

#include "job/agent/internal.h"

/* How long to wait for the MPI program to say which process it is, before naming the command's; and how many
 * times as long if the command has children, and so may be a wrapper. */
#define ANNOUNCEMENT_SECONDS 0.5
enum { MOST_ANNOUNCEMENT_TRIES = 10 };

pid_t keel_agent_pid(const struct keel_agent *agent, int rank)
{
    const struct keel_seat *seat = &agent->seats[rank];
    return seat->link ? seat->link->pid : seat->child.pid;
}

void keel_seat_announce(struct keel_seat *seat)
{
    const struct keel_agent_hooks *hooks = &seat->agent->config.hooks;
    ev_timer_stop(seat->agent->loop, &seat->announcement);
    if (seat->announced || !seat->occupied)
        return;
    seat->announced = true;
    hooks->started(hooks->context, seat->rank, keel_agent_pid(seat->agent, seat->rank));
}

static void on_announcement(struct ev_loop *loop, ev_timer *watcher, int events)
{
    (void)loop, (void)events;
    struct keel_seat *seat = KEEL_CONTAINER_OF(watcher, struct keel_seat, announcement);
    if (++seat->announcement_tries == MOST_ANNOUNCEMENT_TRIES || !keel_process_has_children(seat->child.pid))
        keel_seat_announce(seat);
}

void keel_seat_init(struct keel_seat *seat, struct keel_agent *agent, int rank)
{
    *seat = (struct keel_seat){.agent = agent, .rank = rank, .input = -1};
    seat->child = seat->inner = seat->wrapper = KEEL_NO_PROCESS;
    ev_init(&seat->announcement, on_announcement);
}

enum keel_status keel_seats_assign(struct keel_agent *agent, const struct keel_agent_plan *plan,
                                   struct keel_error *why)
{
    agent->local_ranks = agent->local_aggregators = 0;
    for (struct keel_seat *seat = agent->seats; seat < agent->seats + agent->config.ranks; seat++) {
        if (plan->hosts && plan->hosts[seat->rank] != plan->here)
            continue;
        if (!seat->here && keel_pipes_open(seat, why))
            return why->status;
        seat->here = true;
        seat->local_rank = agent->local_ranks++;
        agent->local_aggregators += keel_seat_aggregates(seat);
    }
    agent->first_neighbour = plan->first_neighbour;
    keel_binding_fini(&agent->binding);
    keel_binding_init(&agent->binding, keel_max(plan->neighbours, agent->local_ranks), agent->config.bind);
    return KEEL_OK;
}

/* The wrapper first, so that it never sees its child die. */
static void bury_wrapper(struct keel_seat *seat)
{
    keel_process_bury(&seat->wrapper);
    keel_process_bury(&seat->inner);
    keel_link_close(&seat->stand_in);
}

void keel_seat_fini(struct keel_seat *seat)
{
    ev_timer_stop(seat->agent->loop, &seat->announcement);
    keel_process_bury(&seat->child);
    bury_wrapper(seat);
    keel_link_close(&seat->link);
    keel_pipes_drain(seat);
    keel_pipes_close(seat);
    keel_origin_fini(&seat->origin);
}

static enum keel_status launch(struct keel_seat *seat, const char *image, struct keel_error *why)
{
    seat->restored = image;
    seat->joined = seat->by_keel = seat->waiting = seat->saving = false;
    seat->inner_signal = 0;
    seat->agent->replaying[seat->rank] = true;
    const enum keel_status status = keel_launch(seat, image, why);
    seat->occupied = !status;
    if (image)
        keel_seat_announce(seat);
    return status;
}

enum keel_status keel_agent_start(struct keel_agent *agent, int rank, int incarnation, const char *image,
                                  int input, struct keel_error *why)
{
    struct keel_seat *seat = &agent->seats[rank];
    keel_process_bury(&seat->child);
    if (!seat->stand_in)
        bury_wrapper(seat);
    if (image && seat->origin.wrapped && !seat->stand_in)
        keel_seat_warn(seat, "its wrapper is gone, so whatever that would do after the program is left out");
    seat->incarnation = incarnation;
    seat->announced = false;
    seat->input = input;
    const enum keel_status status = launch(seat, image, why);
    if (!status && !image) {
        ev_now_update(agent->loop);
        seat->announcement_tries = 0;
        ev_timer_set(&seat->announcement, ANNOUNCEMENT_SECONDS, ANNOUNCEMENT_SECONDS);
        ev_timer_start(agent->loop, &seat->announcement);
    }
    return status;
}

void keel_seat_joined(struct keel_seat *seat, pid_t pid)
{
    seat->joined = true;
    if (!seat->restored)
        keel_origin_note_program(seat, pid);
    if (pid != seat->child.pid && !seat->stand_in)
        keel_process_adopt(&seat->inner, pid);
    /* A wrapped rank is about to move to another process. */
    if (pid != seat->child.pid && seat->agent->stop_now)
        ev_timer_stop(seat->agent->loop, &seat->announcement);
    else
        keel_seat_announce(seat);
}

enum keel_status keel_agent_unwrap(struct keel_agent *agent, int rank, const char *image,
                                   struct keel_error *why)
{
    struct keel_seat *seat = &agent->seats[rank];
    if (!seat->link || seat->restored || !seat->inner.pid || seat->unholdable ||
        keel_process_is_traced(seat->inner.pid))
        return KEEL_OK;
    seat->wrapper = seat->child;
    seat->child = KEEL_NO_PROCESS;
    seat->stand_in = seat->link;
    seat->link = NULL;
    keel_agent_report(agent, (struct keel_event){.kind = KEEL_EVENT_MOVED, .rank = rank});
    return launch(seat, image, why);
}

static void kill_rank(struct keel_seat *seat)
{
    if (seat->child.pid) {
        keel_process_kill(&seat->child);
        if (!seat->stand_in)
            keel_process_kill(&seat->inner);
    } else if (seat->occupied) {
        keel_process_kill(&seat->wrapper);
    }
}

bool keel_agent_kill(struct keel_agent *agent, int rank)
{
    const bool all = rank == KEEL_ALL_RANKS;
    bool any = false;
    if (all)
        keel_logs_cancel_spills(agent);
    for (int i = all ? 0 : rank; i < (all ? agent->config.ranks : rank + 1); i++) {
        keel_seat_announce(&agent->seats[i]);
        any |= agent->seats[i].occupied && !agent->seats[i].by_keel;
        agent->seats[i].by_keel = true;
        kill_rank(&agent->seats[i]);
    }
    return any;
}

/* Signals are for the program, which may catch one and still need its aggregators. */
void keel_seats_signal(struct keel_agent *agent, int signal)
{
    for (struct keel_seat *seat = agent->seats; seat < agent->seats + agent->config.ranks; seat++) {
        if (keel_seat_aggregates(seat) && signal != SIGSTOP && signal != SIGCONT)
            continue;
        if (seat->link && seat->link->pid != seat->child.pid)
            kill(seat->link->pid, signal);
        else if (seat->child.pid)
            kill(-seat->child.pid, signal);
        else if (seat->wrapper.pid)
            kill(-seat->wrapper.pid, signal);
    }
}

void keel_seats_release(struct keel_agent *agent)
{
    agent->released = true;
    keel_logs_call(agent, KEEL_ATTENTION_EXIT);
}

/* Without its wrapper the rank is taken for killed, as it would be without a stand-in. */
static void lose_wrapper(struct keel_seat *seat)
{
    bury_wrapper(seat);
    keel_process_kill(&seat->child);
}

void keel_seat_hung_up(struct keel_seat *seat, bool stand_in)
{
    if (stand_in) {
        if (seat->child.pid)
            lose_wrapper(seat);
    } else if (seat->inner.pid && !seat->restored && seat->child.pid) {
        /* The wrapper must not go on as if the program had ended. */
        seat->inner_signal = keel_process_fatal_signal(&seat->inner);
        if (seat->inner_signal && !seat->agent->released)
            keel_process_kill(&seat->child);
    }
}

static void report_end(struct keel_seat *seat, int status, int signal)
{
    struct keel_agent *agent = seat->agent;
    seat->occupied = seat->waiting = seat->saving = false;
    agent->replaying[seat->rank] |= signal != 0;
    keel_pipes_drain(seat);
    keel_agent_report(agent, (struct keel_event){.kind = signal ? KEEL_EVENT_KILLED : KEEL_EVENT_EXITED,
                                                 .rank = seat->rank,
                                                 .status = status,
                                                 .signal = signal,
                                                 .by_keel = seat->by_keel,
                                                 .log = keel_keeper_usage(&agent->keeper, seat->rank)});
}

/* The signal that ended the MPI program, behind a wrapper too; or 0. */
static int fatal_signal(const struct keel_seat *seat, const siginfo_t *ended)
{
    if (seat->inner_signal)
        return seat->inner_signal;
    if (ended->si_code != CLD_EXITED)
        return ended->si_status;
    /* A shell's way to say it. */
    const int signal = ended->si_status - 128;
    return !seat->restored && seat->inner.pid && !seat->agent->released && signal > 0 && signal < NSIG
               ? signal
               : 0;
}

static void reap(struct keel_process *process)
{
    waitpid(process->pid, NULL, 0);
    process->pid = 0;
}

static void child_ended(struct keel_seat *seat, const siginfo_t *ended)
{
    struct keel_agent *agent = seat->agent;
    /* What any rank has said may bear on how this one's death is judged. */
    keel_links_drain(agent, agent->released || !ended->si_status ? seat : NULL);
    keel_seat_announce(seat);
    const int signal = fatal_signal(seat, ended), status = signal ? seat->parked_status : ended->si_status;
    const bool failed = signal || agent->replaying[seat->rank];
    if (signal || (failed && seat->joined))
        keel_process_bury(&seat->child);
    else
        reap(&seat->child);
    if (!seat->stand_in)
        keel_process_bury(&seat->inner);
    keel_link_close(&seat->link);
    if (seat->stand_in && (agent->released || !failed))
        keel_link_tell(seat->stand_in, &(struct keel_link_message){.kind = KEEL_LINK_EXIT, .status = status},
                       NULL, 0);
    else
        report_end(seat, status, signal);
}

static void wrapper_ended(struct keel_seat *seat, const siginfo_t *ended)
{
    const bool exited = ended->si_code == CLD_EXITED;
    if (seat->child.pid || !seat->occupied) {
        lose_wrapper(seat);
        return;
    }
    if (exited)
        reap(&seat->wrapper);
    else
        bury_wrapper(seat);
    keel_link_close(&seat->stand_in);
    report_end(seat, exited ? ended->si_status : 0, exited ? 0 : ended->si_status);
}

void keel_seats_reap(struct keel_agent *agent)
{
    for (;;) {
        siginfo_t ended = {0};
        /* Left waitable for now, so that its group's number cannot pass to another. */
        if (waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) || !ended.si_pid)
            return;
        struct keel_seat *seat = agent->seats, *end = seat + agent->config.ranks;
        while (seat < end && seat->child.pid != ended.si_pid && seat->wrapper.pid != ended.si_pid)
            seat++;
        if (seat == end)
            waitpid(ended.si_pid, NULL, 0);
        else if (seat->child.pid == ended.si_pid)
            child_ended(seat, &ended);
        else
            wrapper_ended(seat, &ended);
    }
}
