/* Calls a collective in the form that `current_form` names, and waits for it. */
#ifndef KEEL_TESTS_PROGRAMS_FORMS_H
#define KEEL_TESTS_PROGRAMS_FORMS_H

#include "check.h"

enum form { BLOCKING, IMMEDIATE, PERSISTENT, FORMS };

static enum form current_form;
static MPI_Request form_request;

static inline int form_finish(int code)
{
    if (code != MPI_SUCCESS)
        return code;
    if (current_form == PERSISTENT)
        CHECK_OK(MPI_Start(&form_request));
    code = MPI_Wait(&form_request, MPI_STATUS_IGNORE); // NOLINT(clang-analyzer-optin.mpi.MPI-Checker)
    if (current_form == PERSISTENT)
        CHECK_OK(MPI_Request_free(&form_request));
    return code;
}

#define IN_FORM(Name, Iname, ...)                               \
    (current_form == BLOCKING ? MPI_##Name(__VA_ARGS__)         \
     : current_form == IMMEDIATE                                \
         ? form_finish(MPI_##Iname(__VA_ARGS__, &form_request)) \
         : form_finish(MPI_##Name##_init(__VA_ARGS__, MPI_INFO_NULL, &form_request)))

#endif
