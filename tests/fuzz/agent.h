/* For the targets that have a real agent: stand-ins for all by which it would reach other processes. */
#ifndef KEEL_TESTS_FUZZ_AGENT_H
#define KEEL_TESTS_FUZZ_AGENT_H

#include "fuzz.h"
#include "job/agent/internal.h"

enum { RANKS = 3 };

int __wrap_kill(pid_t pid, int signal)
{
    fuzz_fail("no process is signalled", __FILE__, __LINE__);
}

void __wrap_keel_process_bury_orphans(const char *variable, const char *value)
{
}

enum keel_status __wrap_keel_launch(struct keel_seat *seat, const char *image, struct keel_error *why)
{
    REQUIRE(seat->here && keel_agent_keeper(seat->agent));
    return keel_fail(why, KEEL_ERR_SYSTEM, "no process is started");
}

/* These two take milliseconds. */
enum keel_status __wrap_keel_loader_init(struct keel_loader *loader, const char *build,
                                         struct keel_error *why)
{
    return KEEL_OK;
}

void __wrap_keel_binding_init(struct keel_binding *binding, int ranks, bool bind)
{
    *binding = (struct keel_binding){0};
}

static inline void require_rank(int rank)
{
    REQUIRE(rank >= 0 && rank < RANKS);
}

#endif
