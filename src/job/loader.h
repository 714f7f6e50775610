/* The environment in which the dynamic loader gives a program Keel in place of the MPI it was built with. */
#ifndef KEEL_JOB_LOADER_H
#define KEEL_JOB_LOADER_H

#include "base/error.h"

enum { KEEL_LOADER_VARIABLES = 6 };

struct keel_loader {
    /* "NAME=value", each to replace the variable of that name in a rank's environment. They keep what this
     * process's own environment has under those names. */
    char *variables[KEEL_LOADER_VARIABLES];
    int audit_fd; /* open if the variables name a file through this process, which must then outlive the ranks
                   */
};

/* `libraries` is the folder that holds libkeel.so, or NULL for the lib folder beside this program's. */
enum keel_status keel_loader_init(struct keel_loader *loader, const char *libraries, struct keel_error *why);
void keel_loader_fini(struct keel_loader *loader);

#endif
