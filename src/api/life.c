/* Opening and closing the interface, and what it tells about the job. */
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>

#include "api/call.h"
#include "base/bits.h"
#include "base/clock.h"
#include "rank/attach.h"
#include "rank/rank.h"
#include "rank/reading.h"

static unsigned users; /* guarded by the gate */

static uint64_t now_ns(void *context)
{
    (void)context;
    return keel_now_ns();
}

static void make_huge(void *context, void *start, size_t bytes)
{
    (void)context;
    const int kept_errno = errno;
    madvise(start, bytes, MADV_HUGEPAGE);
    errno = kept_errno;
}

/* `keel run` has checked the value, unless this process runs alone. The first word is the default. */
static keel_result read_setting(const char *variable, const char *const *words, int *choice)
{
    const char *text = getenv(variable);
    for (*choice = 0; words[*choice]; ++*choice)
        if (!text || !*text || strcmp(text, words[*choice]) == 0)
            return KEEL_SUCCESS;
    return keel_api_fail(KEEL_E_ARGUMENT, "%s cannot be '%s'; see keel run --help", variable, text);
}

static keel_result read_settings(struct keel_direct_config *config)
{
    static const char *const paths[] = {[KEEL_DIRECT_AUTO] = "auto",
                                        [KEEL_DIRECT_FRAMES] = "frames",
                                        [KEEL_DIRECT_CMA] = "cma",
                                        [KEEL_DIRECT_RDMA] = "rdma",
                                        NULL};
    static const char *const copies[] = {"at-once", "deferred", NULL};
    int path, copy;
    if (read_setting("KEEL_DIRECT_PATH", paths, &path) || read_setting("KEEL_LOG_COPY", copies, &copy))
        return KEEL_E_ARGUMENT;
    config->path = path;
    config->defers_log_copy = copy;
    return KEEL_SUCCESS;
}

static keel_result open_interface(uint64_t seed)
{
    struct keel_direct_config config = {
        .engine = keel_self.engine, .ranks = keel_self.ranks, .seed = seed, .ops.make_huge = make_huge};
    const keel_result result = read_settings(&config);
    if (result)
        return result;
    if (config.path != KEEL_DIRECT_FRAMES && keel_attach_probe())
        config.ops = (struct keel_direct_ops){keel_attach_sign, keel_attach_read, now_ns, make_huge};
    else if (config.path == KEEL_DIRECT_CMA)
        return keel_api_fail(KEEL_E_ARGUMENT,
                             "this host forbids cross-memory attach (process_vm_readv); choose another "
                             "--direct-path than cma");
    if (!(keel_api_direct = keel_direct_create(&config)))
        return keel_api_fail(KEEL_E_NO_MEMORY, "no memory for the native interface");
    keel_rank_may_exit(false);
    return KEEL_SUCCESS;
}

keel_result keel_init(void)
{
    struct keel_error why;
    keel_rank_enter();
    const enum keel_status status = keel_rank_join(&why);
    keel_rank_leave();
    if (status)
        return keel_api_fail(status == KEEL_ERR_NO_MEMORY ? KEEL_E_NO_MEMORY : KEEL_E_SYSTEM, "%s", why.text);

    /* Outside Keel, where it is journalled. Without it, only another job's descriptors would go unnoticed. */
    uint64_t seed;
    if (getrandom(&seed, sizeof seed, 0) != sizeof seed)
        seed = 0;
    keel_rank_enter();
    const keel_result result = users ? KEEL_SUCCESS : open_interface(seed);
    users += !result;
    keel_rank_leave();
    return result;
}

static keel_result close_interface(void)
{
    if (keel_api_in_callback())
        return keel_api_fail(KEEL_E_STATE, "a callback cannot finalise");
    keel_calling = "keel_finalize";
    const keel_result result = keel_api_quiesce(true);
    if (!--users) { /* unless a callback has initialised again */
        keel_api_free_groups();
        keel_direct_destroy(keel_api_direct);
        keel_api_direct = NULL;
    }
    keel_api_meet();
    if (!users)
        keel_rank_may_exit(true);
    return result;
}

keel_result keel_finalize(void)
{
    if (!keel_api_enter())
        return keel_api_leave(KEEL_E_STATE);
    if (users == 1)
        return keel_api_leave(close_interface());
    users--;
    return keel_api_leave(KEEL_SUCCESS);
}

int keel_rank(void)
{
    return keel_self.engine ? keel_self.rank : -1;
}

int keel_size(void)
{
    return keel_self.engine ? keel_self.ranks : -1;
}

int keel_host_id(int rank)
{
    return rank >= 0 && rank < keel_size() ? keel_rank_host(rank) : -1;
}

void keel_abort(int status, const char *reason)
{
    keel_rank_abort(status, reason ? reason : "called keel_abort");
}

static bool give_count(const void *count, void *value)
{
    memcpy(value, count, sizeof(uint64_t));
    return true;
}

/* Paths differ in a replay, so a count is a reading, as the time is. */
uint64_t keel_count(keel_counter counter)
{
    keel_rank_enter();
    const uint64_t count = keel_api_direct ? keel_direct_count(keel_api_direct, counter) : 0;
    keel_rank_leave();
    uint64_t told = count;
    keel_read(KEEL_SOURCE_COUNT, give_count, &count, &told, sizeof told);
    return told;
}
