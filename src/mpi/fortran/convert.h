/* Between the arguments of Fortran, as gfortran passes them, and those of C. Handles, logicals and statuses
 * have the same bytes in both. */
#ifndef KEEL_MPI_FORTRAN_CONVERT_H
#define KEEL_MPI_FORTRAN_CONVERT_H

#include <stddef.h>

#include "mpi/core/handle.h"
#include "mpi/fortran/markers.h"

/* Exports `function` as the symbol `name`, which a profiling tool may define instead. */
#define KEEL_FORTRAN_NAME(function, name)                       \
    extern __typeof__(function) keel_name_##name __asm__(#name) \
        __attribute__((weak, alias(#function), visibility("default")))

/* Exports a predefined callback under each name that programs know it by. */
#define KEEL_FORTRAN_CALLBACK(function, name) \
    KEEL_FORTRAN_NAME(function, name##_);     \
    KEEL_FORTRAN_NAME(function, p##name##_);  \
    KEEL_FORTRAN_NAME(function, name##__);    \
    KEEL_FORTRAN_NAME(function, __mpi_f08_callbacks_MOD_##name)

/* Room for any string that MPI gives. One that it takes is cut to this length, and is then still too long for
 * a key, a value or a path. */
enum { KEEL_FORTRAN_TEXT_BYTES = MPI_MAX_LIBRARY_VERSION_STRING };

/* These make a C string in `to` and return it: without the trailing blanks, and without the leading ones too.
 */
char *keel_fortran_trim(char to[KEEL_FORTRAN_TEXT_BYTES], const char *text, size_t length);
char *keel_fortran_strip(char to[KEEL_FORTRAN_TEXT_BYTES], const char *text, size_t length);

/* Assigns a C string, as Fortran would. */
void keel_fortran_pad(char *to, size_t length, const char *text);

/* In mpi_f08, ierror is optional. */
static inline void keel_fortran_return(int *ierror, int code)
{
    if (ierror)
        *ierror = code;
}

/* These turn a marker into C's constant, and leave any other address as it is. */
void *keel_fortran_buffer(void *buffer);
MPI_Status *keel_fortran_status(void *status);
int *keel_fortran_weights(int *weights);
int *keel_fortran_errcodes(int *codes);

/* Stores what C gave as a detached buffer in a TYPE(C_PTR). */
void keel_fortran_give_buffer(void **to, void *buffer);

/* `count`, and an index, may be MPI_UNDEFINED. */
void keel_fortran_count_from_one(int *indices, int count);

#endif
