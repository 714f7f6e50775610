/* The checks of keel doctor. Each runs in a process of its own, so it may crash, hang, change its environment
 * and leave things unfreed. None opens a connection beyond this host. */
#ifndef KEEL_CLI_DOCTOR_DOCTOR_H
#define KEEL_CLI_DOCTOR_DOCTOR_H

#include <jansson.h>
#include <limits.h>

#include "job/buffer.h"
#include "job/settings.h"

/* What is examined. */
struct keel_patient {
    char prefix[PATH_MAX];         /* holds Keel's bin/ and lib/ */
    char folder[PATH_MAX];         /* in which checkpoints would go */
    const char *program;           /* or NULL */
    struct keel_settings settings; /* from the variables, as far as they are good */
    struct keel_error bad_setting; /* KEEL_OK if all are */
};

enum keel_health {
    KEEL_HEALTHY,
    KEEL_LACKING, /* jobs run, with less */
    KEEL_FAILED,  /* jobs, or the program's, do not run */
};

/* A check returns one of these: an object with "status", "finding", and "remedy" unless it is healthy. It may
 * add facts of its own. */
json_t *keel_finding(enum keel_health health, const char *remedy, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Takes both, and returns the first. `facts` may be NULL. */
json_t *keel_finding_with(json_t *finding, json_t *facts);

enum keel_health keel_finding_health(const json_t *finding);

typedef json_t *keel_check_fn(const struct keel_patient *patient);

keel_check_fn keel_check_settings, keel_check_jobs, keel_check_images;                       /* jobs.c */
keel_check_fn keel_check_huge_pages, keel_check_attach, keel_check_store, keel_check_limits; /* host.c */
keel_check_fn keel_check_ucx, keel_check_ofi;                                                /* networks.c */
keel_check_fn keel_check_compilers, keel_check_program;                                      /* programs.c */

/* Runs a check in a child process. If that dies or hangs, the finding says so, with the health `at_worst`. */
json_t *keel_doctor_examine(keel_check_fn *check, const struct keel_patient *patient,
                            enum keel_health at_worst);

/* Runs a command, named by its path, with `variables` ("NAME=value", ended by NULL) added to its environment.
 * Gives its standard output and error as one string, and returns its status as a shell would. */
int keel_doctor_capture(const char *const *command, char *const *variables, const char **said);

#endif
