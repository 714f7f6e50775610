/* The recovery protocol in virtual time: scenarios, and seeded storms of deaths. */
#include "unit.h"

#include <signal.h>
#include <string.h>

#include "base/clock.h"
#include "recovery/recovery.h"

enum { RANKS = 3 };

#define CAPACITY (256 * KEEL_MIB)

static struct keel_recovery job;
static struct keel_actions actions;
static uint64_t now_ns;

#define SEND(name, ...) send((struct keel_event){.kind = KEEL_EVENT_##name, __VA_ARGS__})
#define DID(name) find(KEEL_ACTION_##name)

static void send(struct keel_event event)
{
    event.now_ns = now_ns;
    keel_recovery_step(&job, &event, &actions);
}

static const struct keel_action *find(enum keel_action_kind kind)
{
    for (int i = 0; i < actions.count; i++)
        if (actions.items[i].kind == kind)
            return &actions.items[i];
    return NULL;
}

static void send_all(enum keel_event_kind kind)
{
    for (int rank = 0; rank < RANKS; rank++)
        send((struct keel_event){.kind = kind, .rank = rank});
}

static void await_deadline(void)
{
    assert_true(keel_recovery_deadline(&job) != KEEL_NEVER);
    now_ns = keel_max(now_ns, keel_recovery_deadline(&job));
    SEND(TICK, .rank = 0);
}

static void complete_checkpoint(uint64_t cost_ns)
{
    send_all(KEEL_EVENT_STOPPED);
    assert_non_null(DID(SAVE));
    now_ns += cost_ns;
    send_all(KEEL_EVENT_SAVED);
    assert_non_null(DID(COMMIT));
    SEND(COMMITTED, .bytes = cost_ns);
    assert_non_null(DID(TRIM));
}

static void begin(enum keel_protection protection, uint64_t interval_ns)
{
    keel_recovery_fini(&job);
    now_ns = 0;
    const struct keel_recovery_config config = {
        .ranks = RANKS, .protection = protection, .interval_ns = interval_ns};
    assert_int_equal(keel_recovery_init(&job, &config, NULL), KEEL_OK);
    SEND(BEGIN, .rank = 0);
    assert_non_null(DID(START));
}

/* Up to the end of MPI_Init, whose checkpoint takes 100 ms. */
static void start(enum keel_protection protection, uint64_t interval_ns)
{
    begin(protection, interval_ns);
    send_all(KEEL_EVENT_JOINED);
    send_all(KEEL_EVENT_CAUGHT_UP);
    complete_checkpoint(100 * KEEL_MS);
}

static void kill_rank(int rank, uint64_t records)
{
    SEND(KILLED, .rank = rank, .signal = SIGKILL, .log.records = records);
}

static void bury_the_rest(void)
{
    const int left = RANKS - job.count[KEEL_RANK_GONE];
    for (int rank = 0, buried = 0; buried < left; rank++)
        if (job.ranks[rank].state != KEEL_RANK_GONE) {
            kill_rank(rank, 0);
            buried++;
        }
}

static void log_holds(enum keel_event_kind kind, uint64_t bytes, bool starved, const char *text)
{
    send((struct keel_event){.kind = kind,
                             .text = text,
                             .log = {.held_bytes = bytes, .capacity_bytes = CAPACITY, .starved = starved}});
}

static void the_clock_keeps_pauses_at_a_hundredth(void **state)
{
    (void)state;
    start(KEEL_PROTECT_REPLAY, 0);
    await_deadline();
    assert_non_null(DID(STOP));
    assert_int_equal(now_ns, 10 * KEEL_SECOND);
    complete_checkpoint(KEEL_SECOND);
    await_deadline();
    assert_int_equal(now_ns, 110 * KEEL_SECOND);
}

static void a_growing_log_waits_for_an_affordable_checkpoint_and_spills_meanwhile(void **state)
{
    (void)state;
    start(KEEL_PROTECT_REPLAY, 0);
    log_holds(KEEL_EVENT_LOG, 0, false, NULL);
    assert_int_equal(DID(ARM)->bytes, 32 * KEEL_MIB);
    log_holds(KEEL_EVENT_LOG, 32 * KEEL_MIB, false, NULL);
    assert_int_equal(DID(ARM)->bytes, CAPACITY / 2);
    log_holds(KEEL_EVENT_LOG, CAPACITY / 2, false, NULL);
    assert_non_null(DID(SPILL));
    assert_null(DID(STOP));
    await_deadline();
    assert_non_null(DID(STOP));
    assert_int_equal(now_ns, 2 * KEEL_SECOND);
}

/* Its memory has cost 25 ms a MiB. */
static void dear_log_holds(uint64_t mebibytes, uint64_t peak_mebibytes)
{
    SEND(LOG, .log = {.held_bytes = mebibytes * KEEL_MIB,
                      .capacity_bytes = CAPACITY,
                      .peak_bytes = peak_mebibytes * KEEL_MIB,
                      .growth_ns = peak_mebibytes * 25 * KEEL_MS});
}

static void a_log_doubles_once_the_pauses_have_paid_for_that(void **state)
{
    (void)state;
    start(KEEL_PROTECT_REPLAY, 0);
    dear_log_holds(0, 1);
    assert_int_equal(DID(ARM)->bytes, 8 * KEEL_MIB);
    for (int pauses = 0; pauses < 2; pauses++) {
        dear_log_holds(0, 16); /* what has been paid for is used */
        assert_int_equal(DID(ARM)->bytes, 13 * KEEL_MIB);
        dear_log_holds(13, 16);
        assert_non_null(DID(STOP));
        complete_checkpoint(100 * KEEL_MS);
    }
    dear_log_holds(13, 16);
    assert_null(DID(STOP));
    assert_int_equal(DID(ARM)->bytes, 29 * KEEL_MIB);
}

static void a_log_uses_the_memory_that_it_has_before_it_asks_for_a_checkpoint(void **state)
{
    (void)state;
    start(KEEL_PROTECT_REPLAY, 0);
    now_ns += 1950 * KEEL_MS;
    SEND(LOG, .log = {.held_bytes = 40 * KEEL_MIB,
                      .capacity_bytes = CAPACITY,
                      .peak_bytes = 60 * KEEL_MIB,
                      .large_bytes = 48 * KEEL_MIB});
    assert_null(DID(STOP));
    assert_int_equal(DID(ARM)->bytes, 42 * KEEL_MIB);
    SEND(LOG, .log = {.held_bytes = 42 * KEEL_MIB,
                      .capacity_bytes = CAPACITY,
                      .peak_bytes = 60 * KEEL_MIB,
                      .large_bytes = 48 * KEEL_MIB});
    assert_non_null(DID(STOP));
}

static void a_failed_checkpoint_is_not_retried_to_save_memory(void **state)
{
    (void)state;
    start(KEEL_PROTECT_REPLAY, 0);
    dear_log_holds(20, 20);
    assert_non_null(DID(STOP));
    SEND(CHECKPOINT_FAILED, .text = "the disk is full");
    dear_log_holds(20, 20);
    assert_null(DID(STOP));
    assert_int_equal(DID(ARM)->bytes, 32 * KEEL_MIB);
}

static void a_backlog_of_output_holds_off_all_checkpoints_but_the_users(void **state)
{
    (void)state;
    start(KEEL_PROTECT_REPLAY, KEEL_SECOND);
    SEND(BACKLOG, .status = 1);
    assert_true(keel_recovery_deadline(&job) == KEEL_NEVER);
    SEND(CHECKPOINT_WANTED, .rank = 0);
    complete_checkpoint(0);
    now_ns += KEEL_SECOND;
    SEND(BACKLOG, .status = 0);
    assert_non_null(DID(STOP));
}

static void an_interval_overrides_the_logs(void **state)
{
    (void)state;
    start(KEEL_PROTECT_REPLAY, 60 * KEEL_SECOND);
    now_ns += 30 * KEEL_SECOND;
    log_holds(KEEL_EVENT_LOG, CAPACITY, true, NULL);
    assert_non_null(DID(SPILL));
    assert_int_equal(keel_recovery_deadline(&job), 60 * KEEL_SECOND + 100 * KEEL_MS);
}

static void lost_cover_is_counted_and_regained(void **state)
{
    (void)state;
    start(KEEL_PROTECT_REPLAY, 0);
    log_holds(KEEL_EVENT_SPILT, CAPACITY - 1, false, "full");
    assert_null(DID(COVER_LOST));
    now_ns += 900 * KEEL_MS;
    log_holds(KEEL_EVENT_LOG, CAPACITY, true, NULL);
    assert_true(DID(COVER_LOST) && DID(END_LOGGING));
    await_deadline();
    complete_checkpoint(0);
    assert_true(DID(COVER_REGAINED) && DID(TRIM)->logging);
    now_ns += 2100 * KEEL_MS;
    send_all(KEEL_EVENT_TICK);
    assert_true(keel_recovery_cover(&job) == 0.75);
}

static void a_rollback_brings_the_cover_back_and_says_so(void **state)
{
    (void)state;
    start(KEEL_PROTECT_REPLAY, 0);
    SEND(UNCOVERED, .rank = 0, .text = "threads");
    assert_non_null(DID(COVER_LOST));
    kill_rank(1, 1);
    bury_the_rest();
    assert_true(DID(START)->logging && DID(COVER_REGAINED));

    send_all(KEEL_EVENT_CAUGHT_UP);
    SEND(KILLED, .rank = 1, .signal = SIGKILL, .text = "files");
    bury_the_rest();
    assert_true(DID(START) && !DID(COVER_REGAINED));
}

static void a_job_that_is_resumed_without_cover_says_so(void **state)
{
    (void)state;
    for (int coverable = 0; coverable < 2; coverable++) {
        const struct keel_recovery_config config = {.ranks = RANKS, .checkpoint = 3, .coverable = coverable};
        keel_recovery_fini(&job);
        assert_int_equal(keel_recovery_init(&job, &config, NULL), KEEL_OK);
        SEND(BEGIN, .rank = 0);
        assert_int_equal(!DID(COVER_LOST), coverable);
        assert_null(DID(COVER_REGAINED));
    }
}

static void a_replay_holds_off_checkpoints_and_the_end_of_logging(void **state)
{
    (void)state;
    start(KEEL_PROTECT_REPLAY, KEEL_SECOND);
    kill_rank(1, 1);
    assert_int_equal(DID(REPLAY)->rank, 1);
    now_ns += 5 * KEEL_SECOND;
    log_holds(KEEL_EVENT_SPILT, CAPACITY, true, "full");
    assert_int_equal(actions.count, 0);
    SEND(UNCOVERED, .rank = 2, .text = "threads");
    assert_true(DID(COVER_LOST) && !DID(END_LOGGING) && !DID(STOP));
    SEND(CAUGHT_UP, .rank = 1);
    assert_int_equal(DID(RECOVERED)->duration_ns, 5 * KEEL_SECOND);
    assert_true(DID(END_LOGGING) && DID(STOP));
}

static void a_death_abandons_a_checkpoint_and_the_next_waits_for_its_writers(void **state)
{
    (void)state;
    start(KEEL_PROTECT_REPLAY, KEEL_SECOND);
    await_deadline();
    send_all(KEEL_EVENT_STOPPED);
    SEND(SAVED, .rank = 0);
    kill_rank(1, 1);
    assert_true(DID(ABANDON) && DID(GO_ON) && DID(GO_ON) < DID(REPLAY));
    SEND(CAUGHT_UP, .rank = 1);
    assert_null(DID(STOP));
    SEND(SAVED, .rank = 2);
    assert_true(DID(STOP) && !DID(COMMIT));
}

static void a_rank_that_never_stops_is_named(void **state)
{
    (void)state;
    start(KEEL_PROTECT_REPLAY, 0);
    SEND(SUSPEND_WANTED, .rank = 0);
    SEND(STOPPED, .rank = 0);
    SEND(STOPPED, .rank = 2);
    await_deadline();
    assert_true(DID(ABANDON)->rank == 1 && DID(GO_ON) && !DID(KILL));
    assert_int_equal(job.checkpoint, 1);
}

static void a_replay_that_does_not_end_is_given_up(void **state)
{
    (void)state;
    start(KEEL_PROTECT_REPLAY, 0);
    now_ns = 2 * KEEL_SECOND;
    kill_rank(1, 1);
    kill_rank(2, 1);
    SEND(CAUGHT_UP, .rank = 1);
    await_deadline();
    assert_int_equal(now_ns, (2 + 30 + 10 * 2) * KEEL_SECOND);
    assert_non_null(DID(ROLLBACK));
    assert_int_equal(DID(ROLLBACK)->rank, 2);
}

static void divergence_rolls_back_once(void **state)
{
    (void)state;
    start(KEEL_PROTECT_REPLAY, 0);
    kill_rank(1, 1);
    SEND(KILLED, .rank = 1, .signal = SIGSEGV);
    assert_true(DID(ROLLBACK) && DID(KILL) && !DID(START));
    bury_the_rest();
    assert_true(DID(START)->logging && !DID(START)->stop_now);
    SEND(DIVERGED, .rank = 1, .text = "again");
    assert_true(DID(KILL) && !DID(ROLLBACK));
    bury_the_rest();
    assert_true(DID(FINISH) && job.status == 1 && job.outcome == KEEL_OUTCOME_STOPPED);
}

static void each_rollback_brings_the_next_checkpoint_nearer(void **state)
{
    (void)state;
    start(KEEL_PROTECT_CHECKPOINT, 0);
    for (int rollbacks = 1; rollbacks <= 3; rollbacks++) {
        kill_rank(0, 1);
        bury_the_rest();
        send_all(KEEL_EVENT_CAUGHT_UP);
        assert_int_equal(keel_recovery_deadline(&job) - now_ns, 9900 * KEEL_MS >> rollbacks);
    }
}

static void progress_forgives_earlier_deaths(void **state)
{
    (void)state;
    start(KEEL_PROTECT_REPLAY, 0);
    for (int death = 0; death < 12; death++) {
        kill_rank(0, 1 + (uint64_t)death / 4);
        assert_non_null(DID(REPLAY));
    }
    kill_rank(0, 3);
    assert_true(!DID(REPLAY) && strstr(DID(SAY)->text, "5 times"));
}

static void progress_that_a_rollback_undoes_forgives_them_too(void **state)
{
    (void)state;
    start(KEEL_PROTECT_CHECKPOINT, 0);
    for (int round = 0; round < 6; round++) {
        kill_rank(1, 1);
        kill_rank(0, 1);
        bury_the_rest();
        assert_non_null(DID(START));
        kill_rank(0, 0);
        bury_the_rest();
        assert_non_null(DID(START));
        send_all(KEEL_EVENT_CAUGHT_UP);
    }
}

static void files_or_windows_can_forbid_a_replay(void **state)
{
    (void)state;
    start(KEEL_PROTECT_REPLAY, KEEL_SECOND);
    SEND(KILLED, .rank = 0, .signal = SIGKILL, .text = "a shared file");
    assert_non_null(strstr(DID(ROLLBACK)->text, "a shared file"));
    bury_the_rest();
    send_all(KEEL_EVENT_CAUGHT_UP);
    await_deadline();
    SEND(STOPPED, .rank = 2, .text = "a shared window");
    SEND(STOPPED, .rank = 1);
    SEND(STOPPED, .rank = 0);
    send_all(KEEL_EVENT_SAVED);
    SEND(COMMITTED, .bytes = 1);
    assert_false(DID(TRIM)->logging);
    kill_rank(2, 1);
    assert_non_null(DID(ROLLBACK));
    bury_the_rest();
    assert_false(DID(START)->logging);
}

static void an_exposure_costs_cover_but_bars_no_replay_by_itself(void **state)
{
    (void)state;
    start(KEEL_PROTECT_REPLAY, 60 * KEEL_SECOND);
    const uint64_t began_ns = now_ns;
    now_ns += 4 * KEEL_SECOND;
    SEND(EXPOSED, .since_ns = began_ns + 3 * KEEL_SECOND, .text = "a shared file");
    assert_string_equal(DID(EXPOSED)->text, "a shared file");
    assert_null(DID(END_LOGGING));
    assert_true(keel_recovery_cover(&job) == 0.75);
    assert_int_equal(keel_recovery_deadline(&job), began_ns + 60 * KEEL_SECOND);
    now_ns += 2 * KEEL_SECOND;
    SEND(KILLED, .rank = 1, .signal = SIGKILL);
    assert_non_null(DID(REPLAY));
    assert_true(keel_recovery_cover(&job) == 0.5);
}

static void a_checkpoint_ends_an_exposure_sooner_the_rarer_they_are(void **state)
{
    (void)state;
    start(KEEL_PROTECT_REPLAY, 0);
    const uint64_t waits_ms[] = {1900, 3800, 7600, 9900, 9900, 0, 1900};
    for (size_t i = 0; i < KEEL_COUNT_OF(waits_ms); i++) {
        const uint64_t began_ns = now_ns;
        if (waits_ms[i])
            SEND(EXPOSED, .text = "a shared file");
        do
            await_deadline();
        while (!DID(STOP));
        assert_int_equal(now_ns - began_ns, (waits_ms[i] ? waits_ms[i] : 9900) * KEEL_MS);
        complete_checkpoint(100 * KEEL_MS);
        assert_int_equal(DID(COVER_REGAINED) != NULL, waits_ms[i] != 0);
    }
}

static void eviction_wins_over_recovery(void **state)
{
    (void)state;
    start(KEEL_PROTECT_REPLAY, 0);
    SEND(EVICTED, .signal = SIGTERM);
    assert_non_null(DID(STOP));
    SEND(KILLED, .rank = 2, .signal = SIGTERM);
    assert_true(DID(KILL) && !DID(REPLAY) && !DID(GO_ON));
    bury_the_rest();
    assert_true(job.outcome == KEEL_OUTCOME_SUSPENDED && job.status == KEEL_SUSPENDED_STATUS);
}

static void a_lost_host_means_rollback_even_with_cover(void **state)
{
    (void)state;
    start(KEEL_PROTECT_REPLAY, 0);
    await_deadline();
    SEND(HOST_LOST, .rank = 2, .text = "no heartbeat");
    assert_true(DID(KILL) && DID(ABANDON) && DID(ROLLBACK) && !DID(GO_ON));
    bury_the_rest();
    assert_true(DID(START) && job.checkpoint == 1 && job.rollbacks == 1 && !job.replays);
}

static void ranks_move_from_a_checkpoint_that_none_has_passed(void **state)
{
    (void)state;
    start(KEEL_PROTECT_REPLAY, 0);
    SEND(MOVE_WANTED, .rank = 0);
    assert_non_null(DID(STOP));
    complete_checkpoint(KEEL_MS);
    assert_true(DID(KILL) && !DID(GO_ON) && !DID(ROLLBACK));
    bury_the_rest();
    assert_true(DID(START) && job.checkpoint == 2 && !job.rollbacks);
    send_all(KEEL_EVENT_CAUGHT_UP);
    assert_null(DID(STOP));
}

static void park_all(void)
{
    for (int rank = 0; rank < RANKS; rank++) {
        SEND(MAY_EXIT, .rank = rank, .status = 1);
        SEND(PARKED, .rank = rank);
    }
    assert_non_null(DID(RELEASE));
}

static void deaths_are_ignored_once_all_have_parked(void **state)
{
    (void)state;
    start(KEEL_PROTECT_REPLAY, 0);
    park_all();
    bury_the_rest();
    assert_true(DID(FINISH) && job.status == 0 && job.outcome == KEEL_OUTCOME_COMPLETED);
}

static void an_interrupted_wrapper_is_no_success(void **state)
{
    (void)state;
    start(KEEL_PROTECT_REPLAY, 0);
    park_all();
    SEND(INTERRUPTED, .signal = SIGTERM);
    assert_int_equal(DID(SIGNAL)->signal, SIGTERM);
    await_deadline();
    assert_non_null(DID(KILL));
    bury_the_rest();
    assert_int_equal(job.status, 128 + SIGTERM);
}

/* A rank that does what the actions ask, when the storm picks it. */
struct puppet {
    bool alive, doomed, may_exit, caught_up, to_stop, to_save, parked;
    int steps_left;
};

static struct puppet puppets[RANKS];
static bool released;

static void obey(struct puppet *puppet, int rank, const struct keel_action *action)
{
    if (action->kind == KEEL_ACTION_START || (action->kind == KEEL_ACTION_REPLAY && action->rank == rank)) {
        assert_false(puppet->alive);
        *puppet = (struct puppet){.alive = true, .to_stop = action->stop_now, .steps_left = 20};
    } else if (action->kind == KEEL_ACTION_STOP) {
        assert_true(puppet->alive && puppet->caught_up && !puppet->to_save);
        puppet->to_stop = true;
    } else if (action->kind == KEEL_ACTION_SAVE || action->kind == KEEL_ACTION_COMMIT) {
        assert_true(puppet->alive && !puppet->to_stop && !puppet->to_save);
        puppet->to_save = action->kind == KEEL_ACTION_SAVE;
    } else if (action->kind == KEEL_ACTION_RELEASE) {
        assert_true(puppet->parked);
    }
    puppet->to_stop &= action->kind != KEEL_ACTION_GO_ON;
    puppet->doomed |= action->kind == KEEL_ACTION_KILL;
}

static void move(struct puppet *puppet, int rank, uint64_t *seed)
{
    if (puppet->doomed || !draw(seed, 100)) {
        puppet->alive = false;
        SEND(KILLED, .rank = rank, .signal = SIGKILL, .by_keel = true);
    } else if (!puppet->may_exit) {
        puppet->may_exit = true;
        SEND(MAY_EXIT, .rank = rank, .status = 1);
    } else if (!puppet->caught_up) {
        puppet->caught_up = true;
        SEND(CAUGHT_UP, .rank = rank);
    } else if (puppet->to_stop) {
        puppet->to_stop = false;
        SEND(STOPPED, .rank = rank);
    } else if (puppet->to_save) {
        puppet->to_save = false;
        SEND(SAVED, .rank = rank, .text = draw(seed, 10) ? NULL : "disk full");
    } else if (released) {
        puppet->alive = false;
        SEND(EXITED, .rank = rank);
    } else if (job.round == KEEL_ROUND_NONE && !puppet->parked && !puppet->steps_left--) {
        puppet->parked = true;
        SEND(PARKED, .rank = rank);
    } else {
        send((struct keel_event){.kind = draw(seed, 100) ? KEEL_EVENT_TICK : KEEL_EVENT_UNCOVERED,
                                 .rank = rank});
    }
}

static void storms_end_well(void **state)
{
    (void)state;
    for (uint64_t storm = 0; storm < 2000; storm++) {
        uint64_t seed = storm << 32;
        memset(puppets, 0, sizeof puppets);
        released = false;
        begin(storm % 4 ? KEEL_PROTECT_REPLAY : KEEL_PROTECT_CHECKPOINT, 10 * KEEL_MS);
        for (int moves = 0; !DID(FINISH); moves++) {
            assert_true(moves < 100000);
            for (int i = 0; i < actions.count * RANKS; i++)
                obey(&puppets[i % RANKS], i % RANKS, &actions.items[i / RANKS]);
            released |= DID(RELEASE) != NULL;
            const bool commit_due = DID(COMMIT);
            const int rank = (int)draw(&seed, RANKS);
            actions.count = 0;
            if (commit_due)
                SEND(COMMITTED, .bytes = 1);
            else if (puppets[rank].alive)
                move(&puppets[rank], rank, &seed);
            now_ns += KEEL_MS;
        }
        assert_true(job.status == 0 && job.outcome == KEEL_OUTCOME_COMPLETED);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_clock_keeps_pauses_at_a_hundredth),
        cmocka_unit_test(a_growing_log_waits_for_an_affordable_checkpoint_and_spills_meanwhile),
        cmocka_unit_test(a_log_doubles_once_the_pauses_have_paid_for_that),
        cmocka_unit_test(a_log_uses_the_memory_that_it_has_before_it_asks_for_a_checkpoint),
        cmocka_unit_test(a_failed_checkpoint_is_not_retried_to_save_memory),
        cmocka_unit_test(a_backlog_of_output_holds_off_all_checkpoints_but_the_users),
        cmocka_unit_test(an_interval_overrides_the_logs),
        cmocka_unit_test(lost_cover_is_counted_and_regained),
        cmocka_unit_test(a_rollback_brings_the_cover_back_and_says_so),
        cmocka_unit_test(a_job_that_is_resumed_without_cover_says_so),
        cmocka_unit_test(a_replay_holds_off_checkpoints_and_the_end_of_logging),
        cmocka_unit_test(a_death_abandons_a_checkpoint_and_the_next_waits_for_its_writers),
        cmocka_unit_test(a_rank_that_never_stops_is_named),
        cmocka_unit_test(a_replay_that_does_not_end_is_given_up),
        cmocka_unit_test(divergence_rolls_back_once),
        cmocka_unit_test(each_rollback_brings_the_next_checkpoint_nearer),
        cmocka_unit_test(progress_forgives_earlier_deaths),
        cmocka_unit_test(progress_that_a_rollback_undoes_forgives_them_too),
        cmocka_unit_test(files_or_windows_can_forbid_a_replay),
        cmocka_unit_test(an_exposure_costs_cover_but_bars_no_replay_by_itself),
        cmocka_unit_test(a_checkpoint_ends_an_exposure_sooner_the_rarer_they_are),
        cmocka_unit_test(eviction_wins_over_recovery),
        cmocka_unit_test(a_lost_host_means_rollback_even_with_cover),
        cmocka_unit_test(ranks_move_from_a_checkpoint_that_none_has_passed),
        cmocka_unit_test(deaths_are_ignored_once_all_have_parked),
        cmocka_unit_test(an_interrupted_wrapper_is_no_success),
        cmocka_unit_test(storms_end_well),
    };
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    keel_recovery_fini(&job);
    return failures;
}
