#include "job/loader.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "job/program.h"
#include "rank/audit.h"

/* With an audit library, glibc sizes the static thread-local storage before it loads the program's libraries,
 * so those that need some (jemalloc takes 2.6 KB) must fit in the spare room. It comes out of every thread's
 * stack, which is why there is not more. */
#define SPARE_TLS "glibc.rtld.optional_static_tls=8192"

/* AddressSanitizer refuses to start behind any preloaded library unless it is told not to mind. */
#define ALLOW_PRELOAD "verify_asan_link_order=0"

/* Debian's libfabric loads a library that would otherwise turn SIGTERM and SIGBUS into exit(1). */
#define NO_PSM_HANDLERS "IPATH_NO_BACKTRACE"

/* NAME=first:second, leaving out what is missing. Returns NULL if there is no memory. */
static char *join(const char *name, const char *first, const char *second)
{
    char *variable;

    first = first ? first : "";
    second = second ? second : "";
    return asprintf(&variable, "%s=%s%s%s", name, first, *first && *second ? ":" : "", second) < 0 ? NULL
                                                                                                   : variable;
}

static enum keel_status find_libraries(const char *given, char folder[PATH_MAX], struct keel_error *why)
{
    char beside[PATH_MAX + sizeof "/lib"];

    if (!given) {
        const enum keel_status status = keel_find_build(beside, why);
        if (status)
            return status;
        memcpy(beside + strlen(beside), "/lib", sizeof "/lib");
        given = beside;
    }
    if (!realpath(given, folder))
        return keel_fail(why, KEEL_ERR_SYSTEM, "cannot find Keel's libraries in %s: %s; install Keel again",
                         given, strerror(errno));
    return KEEL_OK;
}

static enum keel_status open_library(const char *path, int *fd, struct keel_error *why)
{
    *fd = open(path, O_RDONLY | O_CLOEXEC);
    if (*fd < 0)
        return keel_fail(why, KEEL_ERR_SYSTEM, "cannot open %s: %s; install Keel again", path,
                         strerror(errno));
    return KEEL_OK;
}

static enum keel_status set_variables(struct keel_loader *loader, const char *folder, const char *audit,
                                      struct keel_error *why)
{
    char preload[PATH_MAX + sizeof KEEL_RANK_LIBRARY] = KEEL_RANK_LIBRARY;

    /* LD_PRELOAD cannot hold these characters. The audit library adds the folder to a bare name, but a
     * set-user-ID program complains of one. */
    if (!strpbrk(folder, " :"))
        snprintf(preload, sizeof preload, "%s/" KEEL_RANK_LIBRARY, folder);

    /* The user's preloads come first, as they would before libc; of two settings, the later one wins. */
    char *variables[KEEL_LOADER_VARIABLES] = {
        join(KEEL_ENV_LIBRARIES, folder, NULL),
        join("LD_AUDIT", audit, getenv("LD_AUDIT")),
        join("LD_PRELOAD", getenv("LD_PRELOAD"), preload),
        join("GLIBC_TUNABLES", SPARE_TLS, getenv("GLIBC_TUNABLES")),
        join("ASAN_OPTIONS", ALLOW_PRELOAD, getenv("ASAN_OPTIONS")),
        join(NO_PSM_HANDLERS, "1", NULL),
    };

    memcpy(loader->variables, variables, sizeof variables);
    for (int i = 0; i < KEEL_LOADER_VARIABLES; i++) {
        if (!variables[i]) {
            keel_loader_fini(loader);
            return keel_fail(why, KEEL_ERR_NO_MEMORY, "no memory for the environment of the ranks");
        }
    }
    return KEEL_OK;
}

enum keel_status keel_loader_init(struct keel_loader *loader, const char *libraries, struct keel_error *why)
{
    char folder[PATH_MAX];
    char path[PATH_MAX + sizeof KEEL_AUDIT_LIBRARY];
    int fd;

    *loader = (struct keel_loader){.audit_fd = -1};
    enum keel_status status = find_libraries(libraries, folder, why);
    if (status != KEEL_OK)
        return status;

    /* The dynamic loader would only warn of a missing library, and leave each rank to run alone. */
    snprintf(path, sizeof path, "%s/" KEEL_RANK_LIBRARY, folder);
    status = open_library(path, &fd, why);
    if (status != KEEL_OK)
        return status;
    close(fd);
    snprintf(path, sizeof path, "%s/" KEEL_AUDIT_LIBRARY, folder);
    status = open_library(path, &fd, why);
    if (status != KEEL_OK)
        return status;

    /* glibc splits LD_AUDIT at colons, and passes over an entry as long as NAME_MAX. */
    if (strchr(path, ':') || strlen(path) >= NAME_MAX) {
        loader->audit_fd = fd;
        snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), fd);
    } else {
        close(fd);
    }
    return set_variables(loader, folder, path, why);
}

void keel_loader_fini(struct keel_loader *loader)
{
    for (int i = 0; i < KEEL_LOADER_VARIABLES; i++)
        free(loader->variables[i]);
    if (loader->audit_fd >= 0)
        close(loader->audit_fd);
    *loader = (struct keel_loader){.audit_fd = -1};
}
