/* Setting an agent up and taking it down. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "job/agent/internal.h"
#include "job/descriptor.h"
#include "job/units.h"

static void on_children(struct ev_loop *loop, ev_signal *watcher, int events)
{
    (void)loop, (void)events;
    keel_seats_reap(KEEL_CONTAINER_OF(watcher, struct keel_agent, children));
}

static bool names_descriptor(char *const *command, const char *number)
{
    for (; *command; command++) {
        const char *path = strstr(*command, "/fd/");
        if (path && !strcmp(path + strlen("/fd/"), number))
            return true;
    }
    return false;
}

/* What this process happens to inherit, such as make's pipes, no image could hold. The ranks get only the
 * descriptors that the command names, as a shell's <(...) does. */
static void withhold_descriptors(char *const *command)
{
    DIR *folder = opendir("/proc/self/fd");
    int fd;
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (keel_parse_count(entry->d_name, &fd) && fd > STDERR_FILENO &&
            !names_descriptor(command, entry->d_name))
            fcntl(fd, F_SETFD, FD_CLOEXEC);
    if (folder)
        closedir(folder);
}

static enum keel_status set_up(struct keel_agent *agent, struct keel_error *why)
{
    const size_t ranks = (size_t)agent->config.ranks;
    agent->seats = calloc(ranks, sizeof *agent->seats);
    agent->replaying = calloc(ranks, sizeof *agent->replaying);
    if (!agent->seats || !agent->replaying)
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "too little memory for %zu ranks", ranks);
    agent->null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (agent->null_fd < 0)
        return keel_fail(why, KEEL_ERR_SYSTEM, "cannot open /dev/null: %s", strerror(errno));
    enum keel_status status = keel_loader_init(&agent->loader, NULL, why);
    if (!status)
        status = keel_links_listen(agent, why);
    for (; agent->seat_count < agent->config.ranks; agent->seat_count++)
        keel_seat_init(&agent->seats[agent->seat_count], agent, agent->seat_count);
    return status;
}

enum keel_status keel_agent_create(struct ev_loop *loop, const struct keel_agent_config *config,
                                   struct keel_agent **made, struct keel_error *why)
{
    struct keel_agent *agent = malloc(sizeof *agent);
    *made = NULL;
    if (!agent)
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "too little memory to start a job");
    *agent = (struct keel_agent){
        .loop = loop, .config = *config, .loader.audit_fd = -1, .null_fd = -1, .listener.fd = -1};
    keel_list_init(&agent->strangers);
    keel_logs_init(agent);
    keel_pause_init(agent);
    withhold_descriptors(config->command);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    ev_signal_init(&agent->children, on_children, SIGCHLD);
    ev_signal_start(loop, &agent->children);
    const enum keel_status status = set_up(agent, why);
    if (status)
        keel_agent_destroy(agent, false);
    else
        *made = agent;
    return status;
}

void keel_agent_destroy(struct keel_agent *agent, bool patient)
{
    if (!agent)
        return;
    if (patient)
        keel_pipes_await_writers(agent);
    for (int rank = 0; rank < agent->seat_count; rank++)
        keel_seat_fini(&agent->seats[rank]);
    keel_process_bury_orphans(KEEL_ENV_JOB, agent->address);
    keel_links_close(agent);
    keel_logs_close(agent);
    ev_timer_stop(agent->loop, &agent->nudge);
    ev_signal_stop(agent->loop, &agent->children);
    keel_binding_fini(&agent->binding);
    keel_loader_fini(&agent->loader);
    keel_close(&agent->null_fd);
    free(agent->replaying);
    free(agent->seats);
    free(agent);
}
