/* The course of a job, as it follows from its story: what each rank did when, and where the time went. */
#ifndef KEEL_CLI_REPORT_COURSE_H
#define KEEL_CLI_REPORT_COURSE_H

#include "cli/report/story.h"

enum keel_span_kind {
    KEEL_SPAN_RUNNING,
    KEEL_SPAN_DOWN,
    KEEL_SPAN_REPLAYING,
    KEEL_SPAN_UNDONE,    /* work that a death or a rollback took back; it lies over other spans */
    KEEL_SPAN_UNCOVERED, /* of the whole job */
    KEEL_SPAN_KINDS,
};

struct keel_span {
    enum keel_span_kind kind;
    int rank; /* KEEL_NO_RANK for all */
    double from, to;
    const char *host; /* of a running or replaying rank; else "" */
};

/* Seconds, which add up to the job's time. */
struct keel_account {
    double work;
    double checkpoints, log_memory; /* what protection took */
    double recovery;                /* from a death until all ranks ran again */
    double undone;                  /* by rollbacks */
};

struct keel_course {
    struct keel_buffer spans; /* struct keel_span */
    struct keel_account account;
    int checkpoints, deaths, replays, rollbacks;
    int survived;           /* recoveries that ended; deaths that overlap make one */
    double at_risk_seconds; /* the work that had been done at each of those, summed */
};

/* False if memory ran out. Free the spans either way. */
bool keel_course_follow(struct keel_course *course, const struct keel_story *story);

#endif
