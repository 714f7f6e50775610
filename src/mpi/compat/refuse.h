/* The answers of functions that Keel has in name only. */
#ifndef KEEL_MPI_COMPAT_REFUSE_H
#define KEEL_MPI_COMPAT_REFUSE_H

#include <mpi.h>

/* The whole of a call that raises `error_class` on `comm`. The second says that Keel does not support it. */
int keel_raise_on(const char *name, MPI_Comm comm, int error_class, const char *text);
int keel_refuse(const char *name, MPI_Comm comm, int error_class);

/* The result of a call of the tool interface: `code`, if that interface is initialised. */
int keel_tool_answer(int code);

#endif
