#include "mpi/fortran/convert.h"

#include <string.h>

char *keel_fortran_trim(char to[KEEL_FORTRAN_TEXT_BYTES], const char *text, size_t length)
{
    while (length > 0 && text[length - 1] == ' ')
        length--;
    if (length >= KEEL_FORTRAN_TEXT_BYTES)
        length = KEEL_FORTRAN_TEXT_BYTES - 1;
    memcpy(to, text, length);
    to[length] = '\0';
    return to;
}

char *keel_fortran_strip(char to[KEEL_FORTRAN_TEXT_BYTES], const char *text, size_t length)
{
    while (length > 0 && *text == ' ')
        text++, length--;
    return keel_fortran_trim(to, text, length);
}

void keel_fortran_pad(char *to, size_t length, const char *text)
{
    size_t used = strnlen(text, length);

    memcpy(to, text, used);
    memset(to + used, ' ', length - used);
}

void *keel_fortran_buffer(void *buffer)
{
    if (buffer == &keel_first_block.bottom || buffer == &keel_f08_bottom)
        return MPI_BOTTOM;
    if (buffer == &keel_first_block.in_place || buffer == &keel_f08_in_place)
        return MPI_IN_PLACE;
    if (buffer == &keel_buffer_automatic || buffer == &keel_f08_buffer_automatic)
        return MPI_BUFFER_AUTOMATIC;
    return buffer;
}

/* Programs pass either marker for one status and for many, and C has one constant for both. */
MPI_Status *keel_fortran_status(void *status)
{
    bool ignored = status == &keel_first_block.status_ignore ||
                   status == &keel_second_block.statuses_ignore || status == &keel_f08_status_ignore ||
                   status == &keel_f08_statuses_ignore;

    return ignored ? MPI_STATUS_IGNORE : status;
}

int *keel_fortran_weights(int *weights)
{
    if (weights == &keel_unweighted || weights == &keel_f08_unweighted)
        return MPI_UNWEIGHTED;
    if (weights == &keel_weights_empty || weights == &keel_f08_weights_empty)
        return MPI_WEIGHTS_EMPTY;
    return weights;
}

int *keel_fortran_errcodes(int *codes)
{
    bool ignored = codes == &keel_second_block.errcodes_ignore || codes == &keel_f08_errcodes_ignore;

    return ignored ? MPI_ERRCODES_IGNORE : codes;
}

void keel_fortran_give_buffer(void **to, void *buffer)
{
    *to = buffer == MPI_BUFFER_AUTOMATIC ? &keel_f08_buffer_automatic : buffer;
}

void keel_fortran_count_from_one(int *indices, int count)
{
    for (int i = 0; i < count; i++)
        if (indices[i] != MPI_UNDEFINED)
            indices[i]++;
}
