/* Calls that are told how long a string may be. Fortran counts no terminator, and C does. */
#include "mpi/fortran/bodies.h"

static int c_capacity(int length)
{
    if (length <= 0)
        return length;
    return length < KEEL_FORTRAN_TEXT_BYTES ? length + 1 : KEEL_FORTRAN_TEXT_BYTES;
}

int keel_fortran_info_get(const MPI_Info *info, const char *key, const int *valuelen, char *value, int *flag,
                          size_t key_length, size_t value_length)
{
    char c_key[KEEL_FORTRAN_TEXT_BYTES], c_value[KEEL_FORTRAN_TEXT_BYTES];
    int limit = *valuelen < KEEL_FORTRAN_TEXT_BYTES ? *valuelen : KEEL_FORTRAN_TEXT_BYTES - 1;
    int code = MPI_Info_get(*info, keel_fortran_strip(c_key, key, key_length), limit, c_value, flag);

    if (code == MPI_SUCCESS && *flag)
        keel_fortran_pad(value, value_length, c_value);
    return code;
}

int keel_fortran_info_get_string(const MPI_Info *info, const char *key, int *buflen, char *value, int *flag,
                                 size_t key_length, size_t value_length)
{
    char c_key[KEEL_FORTRAN_TEXT_BYTES], c_value[KEEL_FORTRAN_TEXT_BYTES];
    int bytes = c_capacity(*buflen);
    int code = MPI_Info_get_string(*info, keel_fortran_strip(c_key, key, key_length), &bytes, c_value, flag);

    if (code != MPI_SUCCESS || !*flag)
        return code;
    if (*buflen > 0)
        keel_fortran_pad(value, value_length, c_value);
    *buflen = bytes - 1;
    return code;
}

int keel_fortran_session_get_nth_pset(const MPI_Session *session, const MPI_Info *info, const int *n,
                                      int *pset_len, char *pset_name, size_t pset_name_length)
{
    char c_name[KEEL_FORTRAN_TEXT_BYTES];
    int bytes = c_capacity(*pset_len);
    int code = MPI_Session_get_nth_pset(*session, *info, *n, &bytes, c_name);

    if (code != MPI_SUCCESS)
        return code;
    if (*pset_len > 0)
        keel_fortran_pad(pset_name, pset_name_length, c_name);
    *pset_len = bytes - 1;
    return code;
}
