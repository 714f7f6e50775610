/* Choosing a transfer's path, and counting it.
 *
 * With cover the choice follows from the setting and the hosts alone, so a replay makes the same. Without, no
 * replay will ever come by here, so clocks and the state of the network may steer it. */
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "engine/direct/state.h"

/* Below these, a loan's two further letters cost more than the copy that it saves. */
#define LEAST_ATTACH_BYTES (32 * KEEL_KIB)
#define LEAST_BORROW_BYTES (64 * KEEL_KIB)

#define MOST_CACHED_BYTES (16 * KEEL_MIB)

/* Each way is tried a few times running, since it leaves the caches warm for itself: at first, and then once
 * in each period in case things have changed. */
enum { TRIAL_RUN = 3, PERIOD = 1024, TIMED_ONE_IN = 4 };

uint64_t keel_path_sum(const void *bytes, size_t size)
{
    return XXH3_64bits(bytes, size);
}

static struct keel_gauge *gauge_for(struct keel_direct *direct, uint64_t bytes)
{
    const int doublings = 63 - __builtin_clzll(bytes / LEAST_ATTACH_BYTES);
    return &direct->gauges[keel_min((uint64_t)doublings, KEEL_GAUGES - 1)];
}

static bool is_trial(uint64_t choice)
{
    return choice < 2 * (uint64_t)TRIAL_RUN || choice % PERIOD >= PERIOD - TRIAL_RUN;
}

static bool prefers_attach(struct keel_gauge *gauge)
{
    const uint64_t choice = gauge->choices++;
    if (choice < 2 * (uint64_t)TRIAL_RUN)
        return choice < TRIAL_RUN;
    const bool faster = gauge->ns_per_mib[1] && gauge->ns_per_mib[1] <= gauge->ns_per_mib[0];
    return is_trial(choice) ? !faster : faster;
}

/* A transfer is only ever delayed, by a busy source or by others in its way. So the estimate follows the fast
 * ones: it falls at once, and rises slowly. */
static void learn(struct keel_direct *direct, const struct keel_pull *pull, bool attached)
{
    uint64_t ns = direct->config.ops.now_ns(direct->config.context) - pull->started_ns;
    /* A read leaves the source's lines in this core's cache, and the source pays to get them back when it
     * next writes. No clock here sees that, whereas the time of frames includes the same for the log. */
    if (attached && pull->from.bytes <= MOST_CACHED_BYTES)
        ns *= 2;
    const uint64_t sample = 1 + ns * KEEL_KIB / (pull->from.bytes / KEEL_KIB);
    uint64_t *estimate = &gauge_for(direct, pull->from.bytes)->ns_per_mib[attached];
    *estimate = *estimate ? keel_min(sample, *estimate + *estimate / 16 + 1) : sample;
}

static enum keel_want choose_near(struct keel_direct *direct, struct keel_pull *pull, bool covered)
{
    const struct keel_direct_config *config = &direct->config;
    if (config->path == KEEL_DIRECT_CMA)
        return covered ? KEEL_WANT_BOTH : KEEL_WANT_LOAN;
    /* With cover the source copies the bytes to its log anyway, and to read them there is the cheaper way. */
    if (covered || !config->ops.read || pull->from.bytes < LEAST_ATTACH_BYTES ||
        direct->partners[pull->peer].unattachable)
        return KEEL_WANT_FRAMES;
    struct keel_gauge *gauge = gauge_for(direct, pull->from.bytes);
    if (is_trial(gauge->choices) || gauge->choices % TIMED_ONE_IN == 0)
        pull->started_ns = config->ops.now_ns(config->context);
    return prefers_attach(gauge) ? KEEL_WANT_LOAN : KEEL_WANT_FRAMES;
}

/* A read may outlast a checkpoint, and its end is not journalled. So a job that has ever had cover, and may
 * get it back, reads from the source's log instead. */
static enum keel_want choose_far(struct keel_direct *direct, const struct keel_pull *pull)
{
    if (direct->was_covered || !keel_direct_lender(direct, pull->peer) ||
        (direct->config.path != KEEL_DIRECT_RDMA && pull->from.bytes < LEAST_BORROW_BYTES))
        return KEEL_WANT_FRAMES;
    const struct keel_pin *pin =
        pull->use.buffer ? pull->use.buffer->pin : keel_pin_find(direct, pull->to, pull->from.bytes);
    if (!pin || !pin->forbidden)
        return KEEL_WANT_LOAN;
    direct->counts[KEEL_TURNED_TRANSFERS]++;
    return KEEL_WANT_FRAMES;
}

enum keel_want keel_path_choose(struct keel_direct *direct, struct keel_pull *pull)
{
    const bool covered = keel_direct_covered(direct);
    direct->was_covered |= covered;
    if (direct->config.path == KEEL_DIRECT_FRAMES || !pull->from.bytes)
        return KEEL_WANT_FRAMES;
    return direct->engine->peers[pull->peer].far ? choose_far(direct, pull)
                                                 : choose_near(direct, pull, covered);
}

void keel_path_count(struct keel_direct *direct, const struct keel_pull *pull, keel_counter counter)
{
    direct->counts[counter]++;
    direct->counts[counter + 1] += pull->from.bytes;
    if (direct->engine->peers[pull->peer].far) {
        direct->counts[KEEL_REMOTE_TRANSFERS]++;
        direct->counts[KEEL_REMOTE_BYTES] += pull->from.bytes;
    }
    if (pull->started_ns)
        learn(direct, pull, counter == KEEL_CMA_TRANSFERS);
}
