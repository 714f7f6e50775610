/* What a program may ask about its surroundings. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "mpi/bodies.h"
#include "mpi/env/model.h"

double keel_mpi_wtime(void)
{
    return keel_rank_time();
}

double keel_mpi_wtick(void)
{
    struct timespec tick = {.tv_nsec = 1};
    clock_getres(CLOCK_MONOTONIC, &tick);
    return (double)keel_timespec_ns(tick) / (double)KEEL_SECOND;
}

int keel_mpi_get_version(int *version, int *subversion)
{
    struct keel_call call = keel_query_anytime("MPI_Get_version");
    if (keel_arg_pointer(&call, version, "version") && keel_arg_pointer(&call, subversion, "subversion")) {
        *version = MPI_VERSION;
        *subversion = MPI_SUBVERSION;
    }
    return keel_call_end(&call);
}

int keel_mpi_get_library_version(char *version, int *resultlen)
{
#ifdef KEEL_ABI_MPICH
    static const char text[] = "Keel " KEEL_VERSION ", with MPICH's binary interface";
#else
    static const char text[] = "Keel " KEEL_VERSION ", with the standard binary interface";
#endif
    struct keel_call call = keel_query_anytime("MPI_Get_library_version");
    if (keel_arg_pointer(&call, version, "version") && keel_arg_pointer(&call, resultlen, "resultlen"))
        *resultlen = keel_copy_string(version, MPI_MAX_LIBRARY_VERSION_STRING, text);
    return keel_call_end(&call);
}

static struct utsname this_host(void)
{
    struct utsname host = {0};
    uname(&host);
    return host;
}

int keel_mpi_get_processor_name(char *name, int *resultlen)
{
    struct keel_call call = keel_query_anytime("MPI_Get_processor_name");
    struct utsname host = this_host();
    if (keel_arg_pointer(&call, name, "name") && keel_arg_pointer(&call, resultlen, "resultlen"))
        *resultlen = keel_copy_string(name, MPI_MAX_PROCESSOR_NAME, host.nodename);
    return keel_call_end(&call);
}

/* A rank can be restored on other cores than it began on, so it claims no part of the hardware. */
int keel_mpi_get_hw_resource_info(MPI_Info *hw_info)
{
    struct keel_call call = keel_call_begin("MPI_Get_hw_resource_info");
    if (keel_arg_pointer(&call, hw_info, "hw_info"))
        keel_info_give(&call, keel_info_copy(&call, NULL), hw_info);
    return keel_call_end(&call);
}

/* A value that is too long for an info object is left out. */
static void put_words(struct keel_call *call, struct keel_info *info, const char *key, int count,
                      char *const *words)
{
    char text[MPI_MAX_INFO_VAL];
    size_t length = 0;
    for (int i = 0; i < count && words[i] && length < sizeof text; i++)
        length += (size_t)snprintf(text + length, sizeof text - length, "%s%s", i ? " " : "", words[i]);
    if (length > 0 && length < sizeof text)
        keel_info_put(call, info, key, text);
}

void keel_describe_environment(struct keel_call *call, struct keel_info *info, int argc, char *const *argv)
{
    bool has_words = argv && argc > 0;
    put_words(call, info, "command", 1, has_words ? argv : &program_invocation_name);
    if (has_words)
        put_words(call, info, "argv", argc - 1, argv + 1);
    const char *launched = getenv("PMI_SIZE"); /* the launcher's word, for want of a job */
    if (keel_self.engine)
        keel_info_put_number(call, info, "maxprocs", keel_self.ranks);
    else
        keel_info_put(call, info, "maxprocs", launched ? launched : "1");

    struct utsname host = this_host();
    char folder[MPI_MAX_INFO_VAL];
    keel_info_put(call, info, "host", host.nodename);
    keel_info_put(call, info, "arch", host.machine);
    if (getcwd(folder, sizeof folder))
        keel_info_put(call, info, "wdir", folder);
    keel_info_put(call, info, "mpi_initial_errhandler", "mpi_errors_are_fatal");
    keel_info_put(call, info, "mpi_memory_alloc_kinds", KEEL_MEMORY_KINDS);
}

int keel_mpi_info_create_env(int argc, char *argv[], MPI_Info *info)
{
    struct keel_call call = keel_call_anytime("MPI_Info_create_env");
    struct keel_info *made = keel_info_copy(&call, &keel_info_env);
    keel_describe_environment(&call, made, argc, argv);
    keel_info_give(&call, made, info);
    return keel_call_end(&call);
}

/* It is there for a profiling tool to replace. */
int keel_mpi_pcontrol(int level)
{
    (void)level;
    return MPI_SUCCESS;
}
