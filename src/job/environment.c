#include "job/environment.h"

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "job/buffer.h"

static bool add(const char *variable)
{
    const size_t length = strcspn(variable, "=");
    char *name = strndup(variable, length);
    const bool added = name && (!length || !variable[length] || !setenv(name, variable + length + 1, 0));
    free(name);
    return added;
}

enum keel_status keel_environment_enter(const char *folder, char *const *variables, const char *kept,
                                        struct keel_error *why)
{
    struct keel_buffer own = {0};
    if (chdir(folder))
        return keel_fail(why, KEEL_ERR_SYSTEM, "cannot enter the job's working directory, %s: %s", folder,
                         strerror(errno));
    for (char **variable = environ; kept && *variable; variable++)
        if (!strncmp(*variable, kept, strlen(kept)))
            keel_buffer_append(&own, *variable, strlen(*variable) + 1);
    /* Unlike clearenv, this leaves a list to walk through. */
    static char *none[] = {NULL};
    environ = none;
    bool whole = !own.failed;
    for (size_t at = 0; whole && at < own.size; at += strlen(own.bytes + at) + 1)
        whole = add(own.bytes + at);
    for (; whole && *variables; variables++)
        whole = add(*variables);
    keel_buffer_free(&own);
    return whole ? KEEL_OK
                 : keel_fail(why, KEEL_ERR_NO_MEMORY, "too little memory for the job's environment");
}

const char *keel_temporary_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/var/tmp";
}
