/* What the type-map model does not cover: contents, lifetimes, selection, external32, operations, sizes
 * beyond 2 GiB, and bad arguments. It needs one rank. */
#include <complex.h>
#include <limits.h>

#include "check.h"

static void check_envelope(MPI_Datatype type, int combiner, int integers, int addresses, int large_counts)
{
    MPI_Count counts[4];
    int found;
    CHECK_OK(MPI_Type_get_envelope_c(type, &counts[0], &counts[1], &counts[2], &counts[3], &found));
    CHECK_EQ(found, combiner);
    CHECK_EQ(counts[0], integers);
    CHECK_EQ(counts[1], addresses);
    CHECK_EQ(counts[2], large_counts);
}

static void contents_outlive_the_old_type(void)
{
    MPI_Datatype old, type, types[2];
    CHECK_OK(MPI_Type_vector(3, 1, 2, MPI_INT, &old));
    CHECK_OK(MPI_Type_create_struct(2, (int[]){1, 5}, (MPI_Aint[]){0, 64}, (MPI_Datatype[]){old, MPI_CHAR},
                                    &type));
    CHECK_OK(MPI_Type_free(&old));
    check_envelope(type, MPI_COMBINER_STRUCT, 3, 2, 0);
    int integers[3];
    MPI_Aint addresses[2];
    CHECK_ERROR(MPI_Type_get_contents(type, 2, 2, 2, integers, addresses, types), MPI_ERR_ARG,
                "max_integers");
    CHECK_OK(MPI_Type_get_contents(type, 3, 2, 2, integers, addresses, types));
    CHECK(integers[0] == 2 && integers[2] == 5 && addresses[1] == 64 && types[1] == MPI_CHAR);
    CHECK_OK(MPI_Type_free(&type));
    check_envelope(types[0], MPI_COMBINER_VECTOR, 3, 0, 0);
    MPI_Datatype stale = types[0];
    CHECK_OK(MPI_Type_free(&types[0]));
    CHECK_CLASS(MPI_Type_free(&stale), MPI_ERR_TYPE);
}

static void large_counts_are_kept_apart(void)
{
    MPI_Count sizes[] = {1LL << 33, 5};
    MPI_Datatype type, old;
    CHECK_OK(MPI_Type_create_subarray_c(2, sizes, (MPI_Count[]){1LL << 32, 2}, (MPI_Count[]){7, 1},
                                        MPI_ORDER_C, MPI_SHORT, &type));
    check_envelope(type, MPI_COMBINER_SUBARRAY, 2, 0, 6);
    int integers[4];
    MPI_Count counts[6], lb, extent;
    CHECK_OK(MPI_Type_get_contents_c(type, 2, 0, 6, 1, integers, NULL, counts, &old));
    CHECK(integers[0] == 2 && integers[1] == MPI_ORDER_C && counts[0] == sizes[0] && counts[4] == 7);
    CHECK_ERROR(MPI_Type_get_envelope(type, integers, integers + 1, integers + 2, integers + 3), MPI_ERR_TYPE,
                "MPI_Type_get_envelope_c");
    CHECK_OK(MPI_Type_size(type, integers));
    CHECK_EQ(integers[0], MPI_UNDEFINED);
    CHECK_OK(MPI_Type_size_c(type, counts));
    CHECK_EQ(counts[0], 1LL << 34);
    CHECK_OK(MPI_Type_get_true_extent_c(type, &lb, &extent));
    CHECK_EQ(lb, 72);
    CHECK_EQ(extent, ((1LL << 32) - 1) * 10 + 4);

    MPI_Status status = {0};
    CHECK_OK(MPI_Status_set_elements_c(&status, type, 3LL << 33));
    CHECK_OK(MPI_Get_count_c(&status, type, counts));
    CHECK_EQ(counts[0], 3);
    CHECK_OK(MPI_Type_free(&type));
}

static void addresses_are_relative_to_bottom(void)
{
    static int first = 3;
    long second = -5;
    MPI_Aint places[2];
    MPI_Datatype type;
    CHECK_OK(MPI_Get_address(&first, &places[0]));
    CHECK_OK(MPI_Get_address(&second, &places[1]));
    CHECK_OK(MPI_Type_create_struct(2, (int[]){1, 1}, places, (MPI_Datatype[]){MPI_INT, MPI_LONG}, &type));
    CHECK_OK(MPI_Type_commit(&type));
    char packed[12];
    CHECK_OK(MPI_Pack(MPI_BOTTOM, 1, type, packed, sizeof packed, &(int){0}, MPI_COMM_SELF));
    CHECK(memcmp(packed, &first, 4) == 0 && memcmp(packed + 4, &second, 8) == 0);
    CHECK_OK(MPI_Type_free(&type));
}

static int count_deletion(MPI_Datatype type, int keyval, void *value, void *state)
{
    (void)type, (void)keyval, (void)state;
    ++*(int *)value;
    return MPI_SUCCESS;
}

static void names_and_attributes(void)
{
    char name[MPI_MAX_OBJECT_NAME];
    int length, keyval, deletions = 0;
    MPI_Datatype type, copy;
    CHECK_OK(MPI_Type_get_name(MPI_DOUBLE_INT, name, &length));
    CHECK(strcmp(name, "MPI_DOUBLE_INT") == 0);
    CHECK_OK(MPI_Type_dup(MPI_INT, &type));
    CHECK_OK(MPI_Type_set_name(type, "100%s mine"));
    CHECK_OK(MPI_Type_get_name(type, name, &length));
    CHECK(strcmp(name, "100%s mine") == 0 && length == 10);
    CHECK_OK(MPI_Type_create_keyval(MPI_TYPE_DUP_FN, count_deletion, &keyval, NULL));
    CHECK_OK(MPI_Type_set_attr(type, keyval, &deletions));
    CHECK_OK(MPI_Type_dup(type, &copy));
    CHECK_OK(MPI_Type_get_name(copy, name, &length));
    CHECK_EQ(length, 0);
    CHECK_OK(MPI_Type_free(&type));
    CHECK_EQ(deletions, 1);
    CHECK_OK(MPI_Type_free(&copy));
    CHECK_EQ(deletions, 2);
    CHECK_OK(MPI_Type_free_keyval(&keyval));
}

static void predefined_types_are_selected(void)
{
    MPI_Datatype type, again;
    CHECK_OK(MPI_Type_create_f90_real(10, MPI_UNDEFINED, &type));
    CHECK_OK(MPI_Type_create_f90_real(10, MPI_UNDEFINED, &again));
    CHECK(type == again);
    check_envelope(type, MPI_COMBINER_F90_REAL, 2, 0, 0);
    double sum = 2;
    CHECK_OK(MPI_Reduce_local(&(double){1.5}, &sum, 1, type, MPI_SUM));
    CHECK(sum == 3.5);
    CHECK_CLASS(MPI_Type_free(&type), MPI_ERR_TYPE);
    CHECK_ERROR(MPI_Type_create_f90_integer(39, &type), MPI_ERR_ARG, "range");
    CHECK_OK(MPI_Type_match_size(MPI_TYPECLASS_COMPLEX, 16, &type));
    CHECK(type == MPI_COMPLEX16);
    CHECK_ERROR(MPI_Type_match_size(MPI_TYPECLASS_REAL, 3, &type), MPI_ERR_ARG, "size");
    CHECK_OK(MPI_Type_get_value_index(MPI_LONG, MPI_INT, &type));
    CHECK(type == MPI_LONG_INT);
    CHECK_OK(MPI_Type_get_value_index(MPI_INT, MPI_FLOAT, &type));
    CHECK(type == MPI_DATATYPE_NULL);
}

static void check_external(const void *value, MPI_Datatype type, const char *expected, MPI_Aint bytes)
{
    char packed[16], back[16] = {0};
    MPI_Aint position = 0;
    int size;
    CHECK_OK(MPI_Pack_external("external32", value, 1, type, packed, sizeof packed, &position));
    CHECK_EQ(position, bytes);
    CHECK(memcmp(packed, expected, (size_t)bytes) == 0);
    CHECK_OK(MPI_Unpack_external("external32", packed, bytes, &(MPI_Aint){0}, back, 1, type));
    CHECK_OK(MPI_Type_size(type, &size));
    CHECK(memcmp(back, value, (size_t)size) == 0);
}

static void external32_has_its_own_sizes(void)
{
    static const long double wide = -1.5L;
    check_external(&(long){-2}, MPI_LONG, "\xff\xff\xff\xfe", 4);
    check_external(&(unsigned long){0xfffffffe}, MPI_UNSIGNED_LONG, "\xff\xff\xff\xfe", 4);
    check_external(&(float complex){1 - 2 * I}, MPI_C_FLOAT_COMPLEX, "\x3f\x80\0\0\xc0\0\0\0", 8);
    check_external(&wide, MPI_LONG_DOUBLE, (char[16]){'\xbf', '\xff', '\x80'}, 16);
}

static void subtract(void *in, void *inout, MPI_Count *count, MPI_Datatype *type)
{
    CHECK(*type == MPI_INT);
    for (MPI_Count i = 0; i < *count; i++)
        ((int *)inout)[i] = ((int *)in)[i] - ((int *)inout)[i];
}

static void operations(void)
{
    struct {
        double value;
        int index;
    } in[] = {{1, 5}, {2, 3}, {7, 1}}, inout[] = {{4, 9}, {2, 8}, {3, 2}};
    CHECK_OK(MPI_Reduce_local(in, inout, 3, MPI_DOUBLE_INT, MPI_MINLOC));
    CHECK(inout[0].value == 1 && inout[0].index == 5 && inout[1].index == 3 && inout[2].value == 3);
    long double complex product = 1 + 2 * I;
    CHECK_OK(
        MPI_Reduce_local(&(long double complex){3 - I}, &product, 1, MPI_C_LONG_DOUBLE_COMPLEX, MPI_PROD));
    CHECK(product == 5 + 5 * I);

    MPI_Op op;
    int commutes, value = 4;
    CHECK_OK(MPI_Op_create_c(subtract, 0, &op));
    CHECK_OK(MPI_Op_commutative(op, &commutes));
    CHECK_OK(MPI_Reduce_local(&(int){10}, &value, 1, MPI_INT, op));
    CHECK(!commutes && value == 6);
    MPI_Op stale = op;
    CHECK_OK(MPI_Op_free(&op));
    CHECK_ERROR(MPI_Reduce_local(in, inout, 1, MPI_INT, stale), MPI_ERR_OP, "op");
    CHECK_ERROR(MPI_Reduce_local(in, inout, 1, MPI_DOUBLE, MPI_BAND), MPI_ERR_OP, "MPI_DOUBLE");
    CHECK_ERROR(MPI_Reduce_local(in, inout, 1, MPI_INT, MPI_MAXLOC), MPI_ERR_OP, "MPI_MAXLOC");
    CHECK_ERROR(MPI_Op_free(&(MPI_Op){MPI_SUM}), MPI_ERR_OP, "predefined");
    CHECK_ERROR(MPI_Op_create(NULL, 1, &op), MPI_ERR_ARG, "user_fn");
}

static void short_reals(void)
{
#ifdef MPIX_BFLOAT16
    /* 1 + 2 = 3; 256 + 1 and 258 + 1 are ties, which go to the even 256 and 260; -2 + 1 = -1. */
    uint16_t sums[] = {0x3f80, 0x4380, 0x4381, 0xc000};
    CHECK_OK(MPI_Reduce_local((uint16_t[]){0x4000, 0x3f80, 0x3f80, 0x3f80}, sums, 4, MPIX_BFLOAT16, MPI_SUM));
    CHECK(!memcmp(sums, (uint16_t[]){0x4040, 0x4380, 0x4382, 0xbf80}, sizeof sums));
    uint16_t half = 0x3c00;
    CHECK_OK(MPI_Reduce_local(&(uint16_t){0x4000}, &half, 1, MPIX_C_FLOAT16, MPI_SUM));
    CHECK_EQ(half, 0x4200);
#endif
}

static void bad_constructions(void)
{
    MPI_Datatype type;
    int one[] = {1, 1};
    CHECK_ERROR(MPI_Type_contiguous(-1, MPI_INT, &type), MPI_ERR_COUNT, "MPI_Type_contiguous");
    CHECK_ERROR(MPI_Type_contiguous(1, MPI_DATATYPE_NULL, &type), MPI_ERR_TYPE, "oldtype");
    CHECK_ERROR(MPI_Type_contiguous(1, MPI_INT, NULL), MPI_ERR_ARG, "newtype");
    CHECK_ERROR(MPI_Type_contiguous_c(LLONG_MAX / 2, MPI_INT, &type), MPI_ERR_ARG, "63 bits");
    CHECK_ERROR(MPI_Type_create_resized_c(MPI_INT, LLONG_MAX, 1, &type), MPI_ERR_ARG, "63 bits");
    CHECK_ERROR(MPI_Type_vector(1, -1, 1, MPI_INT, &type), MPI_ERR_ARG, "blocklength");
    CHECK_ERROR(MPI_Type_indexed(2, (int[]){1, -4}, one, MPI_INT, &type), MPI_ERR_ARG, "blocklengths[1]");
    CHECK_ERROR(MPI_Type_indexed(2, one, NULL, MPI_INT, &type), MPI_ERR_ARG, "array_of_displacements");
    CHECK_ERROR(MPI_Type_create_subarray(2, one, one, one, MPI_ORDER_C, MPI_INT, &type), MPI_ERR_ARG,
                "starts[0]");
    CHECK_ERROR(MPI_Type_create_darray(2, 0, 1, one, (int[]){MPI_DISTRIBUTE_CYCLIC}, one, one, MPI_ORDER_C,
                                       MPI_INT, &type),
                MPI_ERR_ARG, "array_of_psizes");

    int code = MPI_Type_dup(MPI_INT, &type);
    for (MPI_Datatype old = type; code == MPI_SUCCESS; old = type) {
        code = MPI_Type_dup(old, &type);
        CHECK_OK(MPI_Type_free(&old));
    }
    CHECK_ERROR(code, MPI_ERR_TYPE, "nested");
}

static void bad_buffers(void)
{
    int values[4] = {0}, position = 0;
    char packed[8];
    MPI_Datatype type;
    CHECK_OK(MPI_Type_contiguous(2, MPI_INT, &type));
    CHECK_ERROR(MPI_Pack(values, 1, type, packed, 8, &position, MPI_COMM_SELF), MPI_ERR_TYPE,
                "not committed");
    CHECK_OK(MPI_Type_commit(&type));
    CHECK_ERROR(MPI_Pack(values, 2, type, packed, 8, &position, MPI_COMM_SELF), MPI_ERR_TRUNCATE, "outsize");
    CHECK_ERROR(MPI_Unpack(packed, 7, &position, values, 1, type, MPI_COMM_SELF), MPI_ERR_TRUNCATE, "insize");
    CHECK_ERROR(MPI_Pack(NULL, 1, type, packed, 8, &position, MPI_COMM_SELF), MPI_ERR_BUFFER, "inbuf");
    CHECK_ERROR(MPI_Pack(values, -1, MPI_INT, packed, 8, &position, MPI_COMM_SELF), MPI_ERR_COUNT, "incount");
    CHECK_ERROR(MPI_Pack_c(values, LLONG_MAX, MPI_INT, packed, 8, &(MPI_Count){0}, MPI_COMM_SELF),
                MPI_ERR_COUNT, "too large");
    CHECK_EQ(position, 0);
    CHECK_ERROR(MPI_Pack_external_size("xdr", 1, type, &(MPI_Aint){0}), MPI_ERR_UNSUPPORTED_DATAREP, "xdr");
    CHECK_OK(MPI_Type_free(&type));
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    check_return_errors();
    contents_outlive_the_old_type();
    large_counts_are_kept_apart();
    addresses_are_relative_to_bottom();
    names_and_attributes();
    predefined_types_are_selected();
    external32_has_its_own_sizes();
    operations();
    short_reals();
    bad_constructions();
    bad_buffers();
    return MPI_Finalize();
}
