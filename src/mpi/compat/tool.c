/* The tool interface, with no variables, events or categories. Whatever takes an index, a name or a handle of
 * one fails as src/mpi/interface/functions.txt says. No error handler hears of these errors. */
#include <stdatomic.h>

#include "mpi/bodies.h"
#include "mpi/compat/refuse.h"

static _Atomic int initialisations;

/* A session holds nothing, so all are this one. */
static char the_session;

int keel_tool_answer(int code)
{
    return initialisations > 0 ? code : MPI_T_ERR_NOT_INITIALIZED;
}

int keel_mpi_t_init_thread(int required, int *provided)
{
    if (!provided)
        return MPI_T_ERR_INVALID;
    initialisations++;
    *provided = required;
    return MPI_SUCCESS;
}

int keel_mpi_t_finalize(void)
{
    int seen = initialisations;

    while (seen > 0)
        if (atomic_compare_exchange_weak(&initialisations, &seen, seen - 1))
            return MPI_SUCCESS;
    return MPI_T_ERR_NOT_INITIALIZED;
}

static int give_zero(int *number)
{
    if (number)
        *number = 0;
    return keel_tool_answer(number ? MPI_SUCCESS : MPI_T_ERR_INVALID);
}

int keel_mpi_t_category_changed(int *update_number)
{
    return give_zero(update_number);
}

int keel_mpi_t_category_get_num(int *num_cat)
{
    return give_zero(num_cat);
}

int keel_mpi_t_cvar_get_num(int *num_cvar)
{
    return give_zero(num_cvar);
}

int keel_mpi_t_event_get_num(int *num_events)
{
    return give_zero(num_events);
}

int keel_mpi_t_pvar_get_num(int *num_pvar)
{
    return give_zero(num_pvar);
}

int keel_mpi_t_source_get_num(int *num_sources)
{
    return give_zero(num_sources);
}

int keel_mpi_t_pvar_session_create(MPI_T_pvar_session *session)
{
    int code = keel_tool_answer(session ? MPI_SUCCESS : MPI_T_ERR_INVALID);

    if (session && code == MPI_SUCCESS)
        *session = (MPI_T_pvar_session)&the_session;
    return code;
}

int keel_mpi_t_pvar_session_free(MPI_T_pvar_session *session)
{
    if (!session || *session != (MPI_T_pvar_session)&the_session)
        return keel_tool_answer(MPI_T_ERR_INVALID_SESSION);
    *session = MPI_T_PVAR_SESSION_NULL;
    return keel_tool_answer(MPI_SUCCESS);
}
