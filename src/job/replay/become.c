/* The last steps before a process becomes a recorded rank, as job/agent/launch.c takes them for a job's. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "image/image.h"
#include "job/agent/internal.h"
#include "job/program.h"
#include "job/replay/isolation.h"
#include "job/replay/replay.h"
#include "job/store/record.h"
#include "rank/files/protocol.h"

/* The coordinator's state begins with a flag, and then has each rank's host and origin. */
static enum keel_status read_origin(const struct keel_recording *recording, struct keel_origin *origin,
                                    struct keel_error *why)
{
    void *bytes;
    struct keel_reader state = {0}, own = {0};
    if (keel_store_load_state(recording->store, &bytes, &state.size, why))
        return why->status;
    state.bytes = bytes;
    keel_reader_number(&state);
    for (int rank = 0; rank <= recording->rank; rank++) {
        keel_reader_number(&state);
        own.bytes = keel_reader_bytes(&state, &own.size);
    }
    keel_origin_load(origin, &own);
    free(bytes);
    if (state.failed || own.failed)
        return keel_fail(why, KEEL_ERR_CORRUPT, "the checkpoint does not say how rank %d was started",
                         recording->rank);
    return KEEL_OK;
}

static enum keel_status open_input(const struct keel_recording *recording, struct keel_error *why)
{
    int fd = -1;
    if (recording->rank)
        fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    else if (keel_store_open_record_file(recording->store, recording->facts, KEEL_RECORD_INPUT, &fd, why))
        return why->status;
    if (fd < 0 || dup2(fd, STDIN_FILENO) < 0 || fcntl(STDIN_FILENO, F_SETFD, 0))
        return keel_fail(why, KEEL_ERR_SYSTEM, "cannot give the rank its input: %s", strerror(errno));
    return KEEL_OK;
}

static enum keel_status set_environment(const struct keel_recording *recording,
                                        const struct keel_origin *origin, const char *agent,
                                        const char *image, struct keel_error *why)
{
    static struct keel_loader loader; /* its strings become part of the environment */
    char rank[16];
    if (keel_loader_init(&loader, NULL, why))
        return why->status;
    snprintf(rank, sizeof rank, "%d", recording->rank);
    bool failed = loader.audit_fd >= 0 && fcntl(loader.audit_fd, F_SETFD, 0);
    for (int i = 0; i < KEEL_LOADER_VARIABLES; i++)
        failed |= putenv(loader.variables[i]) != 0;
    failed |= setenv(KEEL_ENV_AGENT, agent, 1) || setenv(KEEL_ENV_RANK, rank, 1) ||
              setenv(KEEL_ENV_INCARNATION, "0", 1) || setenv(KEEL_ENV_IMAGE, image, 1) ||
              unsetenv(KEEL_ENV_FILES) ||
              (origin->library_path ? setenv("LD_LIBRARY_PATH", origin->library_path, 1)
                                    : unsetenv("LD_LIBRARY_PATH"));
    return failed ? keel_fail(why, KEEL_ERR_NO_MEMORY, "too little memory for the rank's environment")
                  : KEEL_OK;
}

enum keel_status keel_replay_become(const struct keel_recording *recording, const char *agent,
                                    struct keel_error *why)
{
    char image[PATH_MAX], aggregator[PATH_MAX], build[PATH_MAX], libraries[PATH_MAX + sizeof "/lib"];
    struct keel_origin origin = {0};
    keel_store_image_path(recording->store, recording->rank, image);
    if (keel_find_build(build, why) || read_origin(recording, &origin, why) || open_input(recording, why))
        return why->status;
    if (!origin.executable)
        return keel_fail(why, KEEL_ERR_SYSTEM, "the executable of rank %d could not be found when it ran",
                         recording->rank);
    const bool aggregates = recording->rank >= recording->ranks - recording->aggregators;
    if (aggregates && keel_find_aggregator(aggregator, why))
        return why->status;
    char *const executable = aggregates ? aggregator : origin.executable;
    snprintf(libraries, sizeof libraries, "%s/lib", build);
    const struct keel_store_info *info = keel_store_info(recording->store);
    const struct keel_view view = {.store = info->path,
                                   .checkpoint = info->checkpoint,
                                   .rank = recording->rank,
                                   .image = image,
                                   .libraries = libraries,
                                   .folder = origin.folder ? origin.folder : "/"};
    if (keel_replay_isolate(&view, why) || set_environment(recording, &origin, agent, image, why))
        return why->status;
    /* Under Yama, this lets in a debugger that keel replay starts. */
    prctl(PR_SET_PTRACER, (unsigned long)getppid(), 0, 0, 0);
    keel_image_prepare_exec(image);
    execv(executable, (char *const[]){executable, NULL});
    return keel_fail(why, KEEL_ERR_SYSTEM, "cannot run %s: %s", executable, strerror(errno));
}
