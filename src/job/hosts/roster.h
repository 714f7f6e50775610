/* The hosts of a job, from its settings and its surroundings. */
#ifndef KEEL_JOB_HOSTS_ROSTER_H
#define KEEL_JOB_HOSTS_ROSTER_H

#include "job/buffer.h"
#include "job/hosts/list.h"
#include "job/settings.h"

struct keel_roster {
    struct keel_host_list list;        /* empty for a job on this host alone */
    size_t working;                    /* the hosts that get the program's ranks come first, */
    size_t first_spare;                /* then those with aggregators alone, and then the spares */
    struct keel_host_list aggregating; /* as named, with a slot for each aggregator */
    bool in_slurm;
    struct keel_buffer named; /* the hosts that the user named, as --hosts takes them */
};

/* Sets the number of ranks, if none was given, to that of the slots, and adds the aggregators. The settings
 * then name the hosts in the form in which a store remembers them, which points into the roster. */
enum keel_status keel_roster_init(struct keel_roster *roster, struct keel_settings *settings,
                                  struct keel_error *why);
void keel_roster_fini(struct keel_roster *roster);

/* Gives each rank its host: they fill the slots in order, and any that are left over go round again.
 * Aggregators take no slots. */
void keel_roster_place(const struct keel_roster *roster, int ranks, int *hosts);

/* The same for the aggregators alone. Returns the first of them. */
int keel_roster_place_aggregators(const struct keel_roster *roster, int ranks, int *hosts);

bool keel_is_this_host(const char *name);

#endif
