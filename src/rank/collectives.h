/* The process's collectives: what the teams of all bindings share. Called inside Keel, once joined. */
#ifndef KEEL_RANK_COLLECTIVES_H
#define KEEL_RANK_COLLECTIVES_H

#include "collective/collective.h"

/* A team with the job's providers and hosts, in which this process is member `rank`. The caller sets its
 * context before making a plan, and ends it with keel_team_leave. */
struct keel_team keel_rank_team(struct keel_members members, int rank);

/* Runs a plan from keel_plan_make again, as the team's next collective, and gives its keel_plan_mismatch. It
 * has run before with no `on_done`, and the site has no providers. */
const struct keel_mismatch *keel_rank_repeat(struct keel_plan *plan);

/* Frees the plans that are kept for reuse. */
void keel_rank_drop_idle_plans(void);

/* For keel_rank_join: before the first checkpoint and the transport's opening; and at its end. The second
 * waits for the other ranks if there is an outside provider, and ends the job if that cannot connect them. */
enum keel_status keel_collectives_open(struct keel_error *why);
void keel_collectives_connect(void);

/* For a wait or test that has found no input. Says whether an outside provider has work outstanding. */
bool keel_collectives_poll(void);

/* What became of this rank's collectives, as text; NULL in a job without providers. */
const char *keel_collectives_tally(void);

#endif
