/* The fleet: the coordinator's side of a job whose ranks run under agents on other hosts (job/outpost). Most
 * of it is reached through keel_far_crew. docs/hosts.md describes what it does. */
#ifndef KEEL_JOB_FLEET_FLEET_H
#define KEEL_JOB_FLEET_FLEET_H

#include <jansson.h>
#include <stddef.h>

#include "base/error.h"

struct keel_fleet;

/* After the crew has been dismissed. `fleet` may be NULL. */
void keel_fleet_destroy(struct keel_fleet *fleet);

/* For keel_undo_config's `to_host`. */
void keel_fleet_tell_relay(struct keel_fleet *fleet, int host, const void *bytes, size_t size);

/* Unless it refuses, keel_clients_evacuated follows, perhaps before this returns, or a failed checkpoint. */
enum keel_status keel_fleet_evacuate(struct keel_fleet *fleet, const char *name, struct keel_error *why);
void keel_fleet_cancel_evacuations(struct keel_fleet *fleet);

/* The names of the hosts that wait for ranks, as a new array. `fleet` may be NULL. */
json_t *keel_fleet_spares(const struct keel_fleet *fleet);

#endif
