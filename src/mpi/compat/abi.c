/* Questions about the binary interface. Keel's Fortran datatypes are those of gfortran with its default
 * kinds, so what a program may set about them counts as set already. */
#include <string.h>

#include "mpi/bodies.h"
#include "mpi/info/info.h"

struct size {
    const char *key;
    size_t bytes;
};

int keel_mpi_abi_get_version(int *abi_major, int *abi_minor)
{
    struct keel_call call = keel_query_anytime("MPI_Abi_get_version");

    if (keel_arg_pointer(&call, abi_major, "abi_major") && keel_arg_pointer(&call, abi_minor, "abi_minor")) {
#ifdef KEEL_ABI_STANDARD
        *abi_major = MPI_ABI_VERSION;
        *abi_minor = MPI_ABI_SUBVERSION;
#else
        *abi_major = *abi_minor = -1;
#endif
    }
    return keel_call_end(&call);
}

/* Both lists end with a null key. */
static int give_info(const char *name, const struct size *sizes, const struct keel_info_entry *others,
                     MPI_Info *handle)
{
    struct keel_call call = keel_call_anytime(name);

    if (keel_arg_pointer(&call, handle, "info")) {
        struct keel_info *info = keel_info_copy(&call, NULL);

        for (; sizes->key; sizes++)
            keel_info_put_number(&call, info, sizes->key, (long long)sizes->bytes);
        for (; others && others->key; others++)
            keel_info_put(&call, info, others->key, others->value);
        keel_info_give(&call, info, handle);
    }
    return keel_call_end(&call);
}

int keel_mpi_abi_get_info(MPI_Info *info)
{
    static const struct size sizes[] = {
        {"mpi_aint_size", sizeof(MPI_Aint)},
        {"mpi_count_size", sizeof(MPI_Count)},
        {"mpi_offset_size", sizeof(MPI_Offset)},
        {0},
    };

    return give_info("MPI_Abi_get_info", sizes, NULL, info);
}

int keel_mpi_abi_get_fortran_info(MPI_Info *info)
{
    static const struct size sizes[] = {
        {"mpi_logical_size", sizeof(int)},
        {"mpi_integer_size", sizeof(int)},
        {"mpi_real_size", sizeof(float)},
        {"mpi_double_precision_size", sizeof(double)},
        {0},
    };
    static const struct keel_info_entry kinds[] = {
        {"mpi_logical1_supported", "true"},       {"mpi_logical2_supported", "true"},
        {"mpi_logical4_supported", "true"},       {"mpi_logical8_supported", "true"},
        {"mpi_logical16_supported", "true"},      {"mpi_integer1_supported", "true"},
        {"mpi_integer2_supported", "true"},       {"mpi_integer4_supported", "true"},
        {"mpi_integer8_supported", "true"},       {"mpi_integer16_supported", "true"},
        {"mpi_real2_supported", "true"},          {"mpi_real4_supported", "true"},
        {"mpi_real8_supported", "true"},          {"mpi_real16_supported", "true"},
        {"mpi_complex4_supported", "true"},       {"mpi_complex8_supported", "true"},
        {"mpi_complex16_supported", "true"},      {"mpi_complex32_supported", "true"},
        {"mpi_double_complex_supported", "true"}, {0},
    };

    return give_info("MPI_Abi_get_fortran_info", sizes, kinds, info);
}

int keel_mpi_abi_get_fortran_booleans(int logical_size, void *logical_true, void *logical_false, int *is_set)
{
    struct keel_call call = keel_query_anytime("MPI_Abi_get_fortran_booleans");

    if (logical_size < 1 || logical_size > 16 || (logical_size & (logical_size - 1)))
        keel_call_fail(&call, MPI_ERR_ARG, "logical_size is %d, which no LOGICAL has", logical_size);
    if (keel_arg_pointer(&call, logical_true, "logical_true") &&
        keel_arg_pointer(&call, logical_false, "logical_false") &&
        keel_arg_pointer(&call, is_set, "is_set")) {
        memset(logical_false, 0, (size_t)logical_size);
        memset(logical_true, 0, (size_t)logical_size);
        *(char *)logical_true = 1;
        *is_set = 1;
    }
    return keel_call_end(&call);
}

static int refuse_setting(const char *name)
{
    struct keel_call call = keel_query_anytime(name);

    keel_call_fail(&call, MPI_ERR_ABI, "the properties of Fortran are set already");
    return keel_call_end(&call);
}

int keel_mpi_abi_set_fortran_booleans(int logical_size, void *logical_true, void *logical_false)
{
    (void)logical_size, (void)logical_true, (void)logical_false;
    return refuse_setting("MPI_Abi_set_fortran_booleans");
}

int keel_mpi_abi_set_fortran_info(MPI_Info info)
{
    (void)info;
    return refuse_setting("MPI_Abi_set_fortran_info");
}
