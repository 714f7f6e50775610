#include "job/control.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "job/buffer.h"
#include "job/descriptor.h"
#include "job/hosts/list.h"
#include "job/units.h"

/* A name is keel-job-UID-pPID-sDEVICE.INODE-RANDOM. */
#define USER_PART "keel-job-%u-"
#define PID_PART "-p%d-"

enum { PART_BYTES = 48 };

static bool store_part(const char *store, char part[PART_BYTES])
{
    struct stat folder = {0};
    const bool found = store && !stat(store, &folder) && S_ISDIR(folder.st_mode);
    snprintf(part, PART_BYTES, "-s%llx.%llx-", (unsigned long long)folder.st_dev,
             (unsigned long long)folder.st_ino);
    return found;
}

void keel_control_prefix(const char *store, char prefix[KEEL_SOCKET_NAME_BYTES])
{
    char part[PART_BYTES];
    store_part(store, part);
    snprintf(prefix, KEEL_SOCKET_NAME_BYTES, USER_PART "p%d%s", geteuid(), getpid(), part);
}

struct search {
    int count;
    char first[KEEL_SOCKET_NAME_BYTES];
    char pids[KEEL_ERROR_TEXT_BYTES / 2];
};

/* Connections are listed under their listener's name, and only its own line has the flag that it accepts. */
static void find_jobs(const char *part, struct search *search)
{
    char user[PART_BYTES], *rest = NULL;
    struct keel_buffer table = {0};
    const int user_length = snprintf(user, sizeof user, " @" USER_PART, geteuid());
    char *line = keel_buffer_read_file(&table, "/proc/net/unix") ? strtok_r(table.bytes, "\n", &rest) : NULL;
    for (; line; line = strtok_r(NULL, "\n", &rest)) {
        const char *name = strstr(line, user);
        if (!name || !strstr(line, " 00010000 ") || !strstr(name, part))
            continue;
        if (!search->count++)
            snprintf(search->first, sizeof search->first, "%s", name + strlen(" @"));
        const size_t used = strlen(search->pids);
        snprintf(search->pids + used, sizeof search->pids - used, " %ld",
                 strtol(name + user_length + 1, NULL, 10));
    }
    keel_buffer_free(&table);
}

static enum keel_status connect_to(const char *job, int *fd, struct keel_error *why)
{
    char part[PART_BYTES] = "";
    struct search search = {0};
    int pid;
    if (job && !store_part(job, part)) {
        if (!keel_parse_count(job, &pid))
            return keel_fail(why, KEEL_ERR_ARGUMENT, "'%s' is neither a store nor the pid of a keel run",
                             job);
        snprintf(part, sizeof part, PID_PART, pid);
    }
    find_jobs(part, &search);
    if (search.count > 1)
        return keel_fail(why, KEEL_ERR_ARGUMENT, "%d jobs are running; name one by its store or its pid:%s",
                         search.count, search.pids);
    *fd = search.count ? keel_local_connect(SOCK_STREAM, search.first) : -1;
    if (*fd < 0)
        return keel_fail(why, KEEL_ERR_SYSTEM, "no job of yours is running on this host%s%s",
                         !job             ? ""
                         : part[1] == 's' ? " with the store "
                                          : " with the pid ",
                         job ? job : "");
    return KEEL_OK;
}

enum keel_status keel_control_ask(const char *job, enum keel_request_kind request, const char *host,
                                  json_t **answer, struct keel_error *why)
{
    int fd = -1;
    const enum keel_status status = connect_to(job, &fd, why);
    if (status)
        return status;
    char line[1 + KEEL_HOST_NAME_BYTES];
    snprintf(line, sizeof line, "%c%s", request, host);
    *answer =
        send(fd, line, strlen(line), MSG_NOSIGNAL) > 0 ? json_loadfd(fd, JSON_DISABLE_EOF_CHECK, NULL) : NULL;
    close(fd);
    if (!*answer)
        return keel_fail(why, KEEL_ERR_SYSTEM, "the job ended without an answer");
    const char *error = json_string_value(json_object_get(*answer, "error"));
    if (!error)
        return KEEL_OK;
    keel_fail(why, KEEL_ERR_SYSTEM, "%s", error);
    json_decref(*answer);
    return KEEL_ERR_SYSTEM;
}
