/* For MPI programs that check themselves. A check that fails says where and why, and ends the job. */
#ifndef KEEL_TESTS_PROGRAMS_CHECK_H
#define KEEL_TESTS_PROGRAMS_CHECK_H

#include <mpi.h>

#include "plain_check.h"

#define CHECK_OK(call) check_error(__FILE__, __LINE__, #call, call, MPI_SUCCESS, "")
#define CHECK_CLASS(call, error_class) check_error(__FILE__, __LINE__, #call, call, error_class, "")
/* The error's message must also contain `text`. */
#define CHECK_ERROR(call, error_class, text) check_error(__FILE__, __LINE__, #call, call, error_class, text)

static inline void check_error(const char *file, int line, const char *what, int code, int expected,
                               const char *text)
{
    if (code == MPI_SUCCESS && expected == MPI_SUCCESS)
        return;
    char message[MPI_MAX_ERROR_STRING];
    int error_class, length;
    MPI_Error_class(code, &error_class);
    MPI_Error_string(code, message, &length);
    if (error_class != expected || !strstr(message, text))
        check_fail(file, line, "%s gave class %d, \"%s\"; expected class %d, \"%s\"", what, error_class,
                   message, expected, text);
}

static inline int check_rank(MPI_Comm comm)
{
    int rank;
    MPI_Comm_rank(comm, &rank);
    return rank;
}

static inline int check_size(MPI_Comm comm)
{
    int size;
    MPI_Comm_size(comm, &size);
    return size;
}

/* Makes errors come back as codes. */
static inline void check_return_errors(void)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
}

/* The next number below `bound` in the sequence that `*seed` stands for. */
static inline int check_random(uint64_t *seed, int bound)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (int)((*seed >> 33) % (uint64_t)bound);
}

#endif
