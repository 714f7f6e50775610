/* Starting a rank's process, from the command or from an image. */
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "job/agent/internal.h"
#include "job/descriptor.h"
#include "job/memory.h"
#include "job/program.h"
#include "rank/files/protocol.h"

enum { MOST_OWN_VARIABLES = KEEL_LOADER_VARIABLES + 16 };

struct environment {
    char *own[MOST_OWN_VARIABLES]; /* "NAME=value", or "NAME" to remove one */
    size_t own_count;
    bool failed;
    char **all;
};

__attribute__((format(printf, 2, 3))) static void add(struct environment *environment, const char *format,
                                                      ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&environment->own[environment->own_count], format, arguments) < 0)
        environment->failed = true;
    else
        environment->own_count++;
    va_end(arguments);
}

static void set_or_remove(struct environment *environment, const char *name, const char *value)
{
    add(environment, "%s%s%s", name, value ? "=" : "", value ? value : "");
}

static bool is_replaced(const struct environment *environment, const char *variable)
{
    const size_t length = strcspn(variable, "=");
    for (size_t i = 0; i < environment->own_count; i++)
        if (strcspn(environment->own[i], "=") == length && !strncmp(environment->own[i], variable, length))
            return true;
    return false;
}

static void merge(struct environment *environment, char *const *inherited)
{
    size_t count = 0;
    while (inherited[count])
        count++;
    char **next = environment->all = calloc(count + environment->own_count + 1, sizeof *next);
    if (!next) {
        environment->failed = true;
        return;
    }
    for (size_t i = 0; i < count; i++)
        if (!is_replaced(environment, inherited[i]))
            *next++ = inherited[i];
    for (size_t i = 0; i < environment->own_count; i++)
        if (strchr(environment->own[i], '='))
            *next++ = environment->own[i];
}

static void make_environment(struct environment *environment, const struct keel_seat *seat, const char *image)
{
    const struct keel_agent *agent = seat->agent;
    for (int i = 0; i < KEEL_LOADER_VARIABLES; i++)
        add(environment, "%s", agent->loader.variables[i]);
    add(environment, KEEL_ENV_AGENT "=%s", agent->address);
    add(environment, KEEL_ENV_JOB "=%s", agent->address);
    add(environment, KEEL_ENV_RANK "=%d", seat->rank);
    add(environment, KEEL_ENV_INCARNATION "=%d", seat->incarnation);
    /* What wrappers written for MPICH's launcher read. */
    add(environment, "PMI_RANK=%d", seat->rank);
    add(environment, "PMI_SIZE=%d", agent->config.ranks - agent->config.aggregators);
    add(environment, "MPI_LOCALRANKID=%d", seat->local_rank);
    add(environment, "MPI_LOCALNRANKS=%d", agent->local_ranks - agent->local_aggregators);
    set_or_remove(environment, KEEL_ENV_FILES, agent->config.files_address);
    set_or_remove(environment, KEEL_ENV_IMAGE, image);
    if (image)
        set_or_remove(environment, "LD_LIBRARY_PATH", seat->origin.library_path);
    merge(environment, environ);
}

static void free_environment(struct environment *environment)
{
    for (size_t i = 0; i < environment->own_count; i++)
        free(environment->own[i]);
    free(environment->all);
}

static void stream_path(char path[64], pid_t pid, int fd)
{
    snprintf(path, 64, "/proc/%d/fd/%d", pid, fd);
}

/* The stream as the stand-in has it, or -1. Opening a pipe whose other end has gone must not block. */
static int borrow_stream(const struct keel_seat *seat, int fd)
{
    char path[64];
    stream_path(path, seat->inner.pid, fd);
    const int borrowed = open(path, (fd ? O_WRONLY : O_RDONLY) | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (borrowed >= 0)
        fcntl(borrowed, F_SETFL, 0);
    return borrowed;
}

static int stream_of(const struct keel_seat *seat, int fd, enum keel_stream_route route)
{
    if (route == KEEL_ROUTE_STDOUT || route == KEEL_ROUTE_STDERR)
        return seat->pipes[route == KEEL_ROUTE_STDOUT ? KEEL_STDOUT : KEEL_STDERR].write_end;
    if (route == KEEL_ROUTE_NULL || (fd == STDIN_FILENO && seat->input < 0))
        return seat->agent->null_fd;
    return fd == STDIN_FILENO ? seat->input : seat->pipes[fd - STDOUT_FILENO].write_end;
}

static enum keel_status spawn_with(struct keel_seat *seat, struct keel_spawn *spawn, struct keel_error *why)
{
    int borrowed[3];
    for (int fd = 0; fd < 3; fd++) {
        const enum keel_stream_route route = spawn->restore ? seat->origin.routes[fd] : KEEL_ROUTE_USUAL;
        borrowed[fd] = route == KEEL_ROUTE_ELSEWHERE && seat->stand_in ? borrow_stream(seat, fd) : -1;
        spawn->streams[fd] = borrowed[fd] >= 0 ? borrowed[fd] : stream_of(seat, fd, route);
    }
    const enum keel_status status = keel_process_spawn(&seat->child, spawn, why);
    for (int fd = 0; fd < 3; fd++)
        keel_close(&borrowed[fd]);
    return status;
}

static enum keel_status find_executable(const struct keel_seat *seat, bool restore, char path[PATH_MAX],
                                        struct keel_error *why)
{
    if (keel_seat_aggregates(seat))
        return keel_find_aggregator(path, why);
    if (!restore)
        return keel_program_find(seat->agent->config.command[0], path, why) ? KEEL_ERR_ARGUMENT : KEEL_OK;
    if (!seat->origin.executable)
        return keel_fail(why, KEEL_ERR_SYSTEM,
                         "cannot be restored: its executable could not be found in /proc");
    snprintf(path, PATH_MAX, "%s", seat->origin.executable);
    return KEEL_OK;
}

enum keel_status keel_launch(struct keel_seat *seat, const char *image, struct keel_error *why)
{
    const struct keel_agent *agent = seat->agent;
    char path[PATH_MAX];
    const enum keel_status missing = find_executable(seat, image, path, why);
    if (missing)
        return missing;
    const struct keel_limits usual_limits = {.changed = 1 << RLIMIT_NOFILE,
                                             .values[RLIMIT_NOFILE] = agent->config.open_files.rlim_cur};
    struct environment environment = {0};
    make_environment(&environment, seat, image);
    struct keel_spawn spawn = {
        .executable = path,
        .arguments =
            image || keel_seat_aggregates(seat) ? (char *const[]){path, NULL} : agent->config.command,
        .environment = environment.all,
        .folder = image ? seat->origin.folder : NULL,
        .restore = image,
        .limits = image ? seat->origin.limits : usual_limits,
        .cpus = keel_binding_of(&agent->binding, agent->first_neighbour + seat->local_rank),
        .cpus_bytes = agent->binding.set_bytes,
    };
    const enum keel_status status =
        environment.failed
            ? keel_fail(why, KEEL_ERR_NO_MEMORY, "too little memory to start rank %d", seat->rank)
            : spawn_with(seat, &spawn, why);
    free_environment(&environment);
    return status;
}

static char *follow(pid_t pid, const char *name)
{
    char link[64];
    snprintf(link, sizeof link, "/proc/%d/%s", pid, name);
    char path[PATH_MAX];
    return realpath(link, path) ? keel_needed(strdup(path)) : NULL;
}

/* The dynamic loader runs before a restore, and must find the libraries as a wrapper arranged. */
void keel_origin_note_program(struct keel_seat *seat, pid_t pid)
{
    keel_origin_fini(&seat->origin);
    seat->origin = (struct keel_origin){.executable = follow(pid, "exe"),
                                        .folder = follow(pid, "cwd"),
                                        .library_path = keel_process_variable(pid, "LD_LIBRARY_PATH"),
                                        .wrapped = pid != seat->child.pid};
}

/* An image holds a stream that is a regular file. */
static enum keel_stream_route route_of(const struct keel_seat *seat, const struct stat *file)
{
    if (S_ISREG(file->st_mode) || keel_is_open_on(seat->input, file))
        return KEEL_ROUTE_USUAL;
    if (keel_is_open_on(seat->pipes[KEEL_STDOUT].write_end, file))
        return KEEL_ROUTE_STDOUT;
    if (keel_is_open_on(seat->pipes[KEEL_STDERR].write_end, file))
        return KEEL_ROUTE_STDERR;
    return keel_is_open_on(seat->agent->null_fd, file) ? KEEL_ROUTE_NULL : KEEL_ROUTE_ELSEWHERE;
}

void keel_origin_note_surroundings(struct keel_seat *seat, pid_t pid)
{
    seat->origin.limits = keel_process_limits(pid);
    for (int fd = 0; fd < 3; fd++) {
        char path[64];
        struct stat file;
        stream_path(path, pid, fd);
        if (stat(path, &file))
            continue;
        seat->origin.routes[fd] = route_of(seat, &file);
        /* Unlike a pipe, it cannot be opened again through a stand-in. */
        seat->unholdable |= S_ISSOCK(file.st_mode);
        if (seat->origin.routes[fd] == KEEL_ROUTE_ELSEWHERE)
            keel_seat_warn(
                seat, fd ? "its output passes through another process, which sees it again after a recovery"
                         : "its input comes from another process, which cannot serve it again after a "
                           "recovery; pipe it into keel run instead");
    }
}

void keel_origin_fini(struct keel_origin *origin)
{
    free(origin->executable);
    free(origin->folder);
    free(origin->library_path);
    *origin = (struct keel_origin){0};
}

void keel_agent_save_origin(const struct keel_agent *agent, int rank, struct keel_buffer *to)
{
    const struct keel_origin *origin = &agent->seats[rank].origin;
    keel_buffer_put_text(to, origin->executable);
    keel_buffer_put_text(to, origin->folder);
    keel_buffer_put_text(to, origin->library_path);
    keel_buffer_put_number(to, origin->wrapped);
    keel_buffer_put_number(to, origin->limits.changed);
    for (int resource = 0; resource < RLIM_NLIMITS; resource++)
        keel_buffer_put_number(to, origin->limits.values[resource]);
    for (int fd = 0; fd < 3; fd++)
        keel_buffer_put_number(to, origin->routes[fd]);
}

void keel_agent_load_origin(struct keel_agent *agent, int rank, struct keel_reader *from)
{
    keel_origin_load(&agent->seats[rank].origin, from);
}

void keel_origin_load(struct keel_origin *origin, struct keel_reader *from)
{
    keel_origin_fini(origin);
    origin->executable = keel_reader_text(from);
    origin->folder = keel_reader_text(from);
    origin->library_path = keel_reader_text(from);
    origin->wrapped = keel_reader_number(from);
    origin->limits.changed = keel_reader_number(from);
    for (int resource = 0; resource < RLIM_NLIMITS; resource++)
        origin->limits.values[resource] = keel_reader_number(from);
    for (int fd = 0; fd < 3; fd++)
        origin->routes[fd] = (enum keel_stream_route)keel_reader_number(from);
}
