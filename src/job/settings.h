/* A job's settings. One table in settings.c drives the options, the KEEL_* variables, the help and what a
 * store remembers. */
#ifndef KEEL_JOB_SETTINGS_H
#define KEEL_JOB_SETTINGS_H

#include <stdio.h>

#include "base/error.h"
#include "recovery/recovery.h"

#define KEEL_AUTOMATIC UINT64_MAX

enum keel_binding_policy { KEEL_BIND_CORE, KEEL_BIND_NONE };

enum keel_deadlock_policy { KEEL_DEADLOCK_END, KEEL_DEADLOCK_WARN, KEEL_DEADLOCK_IGNORE };

struct keel_drill {
    int rank;
    uint64_t at_ns; /* since the job's start */
};

struct keel_settings {
    bool help;                    /* first, so that no setting has the offset 0 */
    int ranks;                    /* from keel_roster_init on, with the aggregators */
    int aggregators;              /* the last of the ranks */
    const char *aggregator_hosts; /* or NULL */
    int protection;               /* enum keel_protection */
    int binding;                  /* enum keel_binding_policy */
    uint64_t log_limit_bytes, spill_limit_bytes, undo_limit_bytes, interval_ns; /* or KEEL_AUTOMATIC */
    const char *store, *record, *events;                                        /* or NULL */
    const char *hosts, *hostfile, *spares, *launcher, *interface, *transport;   /* or NULL */
    uint64_t host_timeout_ns;                                                   /* or KEEL_AUTOMATIC */
    int ranks_per_host;                                                         /* or 0 */
    const char *tag;                                                            /* or NULL */
    bool quiet, verbose;
    const char *collectives;
    int on_deadlock; /* enum keel_deadlock_policy */
    struct keel_drill *drills;
    size_t drill_count;
    bool ranks_given;
    bool resuming; /* set by the caller: what shapes the checkpoint can no longer be chosen */
};

static inline int keel_program_ranks(const struct keel_settings *settings)
{
    return settings->ranks - settings->aggregators;
}

/* Sets the defaults. */
void keel_settings_init(struct keel_settings *settings);
void keel_settings_fini(struct keel_settings *settings);

/* This and the next put what is for the ranks into this process's environment, which they inherit. */
enum keel_status keel_settings_read_environment(struct keel_settings *settings, struct keel_error *why);

/* Reads options from a list that ends with NULL, and moves `*arguments` to the first word that is none.
 * The settings point into the words. */
enum keel_status keel_settings_read_options(struct keel_settings *settings, char *const **arguments,
                                            struct keel_error *why);

/* Checks the settings against each other. */
enum keel_status keel_settings_check(const struct keel_settings *settings, struct keel_error *why);

/* Once the number of ranks is known, which may follow from the hosts. */
enum keel_status keel_settings_check_drills(const struct keel_settings *settings, struct keel_error *why);

enum { KEEL_MOST_LASTING_SETTINGS = 64 };

/* The settings that a resumed job inherits, as options. */
struct keel_lasting_settings {
    char *options[KEEL_MOST_LASTING_SETTINGS + 1];
};

/* Returns false for want of memory. Either way, free `lasting` afterwards. */
bool keel_settings_write_lasting(const struct keel_settings *settings, struct keel_lasting_settings *lasting);
void keel_settings_free_lasting(struct keel_lasting_settings *lasting);

#endif
