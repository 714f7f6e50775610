/* One loop for each operation and kind of value; the common ones once for each width of vector. */
#include "datatype/kernels.h"

#include <float.h>
#include <string.h>

/* Operands may lie anywhere in a frame or a packed buffer. */
#define LOOSE __attribute__((aligned(1), may_alias))

typedef int8_t LOOSE i8;
typedef int16_t LOOSE i16;
typedef int32_t LOOSE i32;
typedef int64_t LOOSE i64;
typedef __int128 LOOSE i128;
typedef uint8_t LOOSE u8;
typedef uint16_t LOOSE u16;
typedef uint32_t LOOSE u32;
typedef uint64_t LOOSE u64;
typedef unsigned __int128 LOOSE u128;
typedef float LOOSE f32;
typedef double LOOSE f64;
typedef long double LOOSE extended;
#if LDBL_MANT_DIG == 113
typedef long double LOOSE quad;
#else
typedef __float128 LOOSE quad;
#endif

/* An x87 number leaves the last bytes of its slot as they were, and they would be sent. */
enum { X87_BYTES = 10 };
#define IS_X87(value) (LDBL_MANT_DIG == 64 && __builtin_types_compatible_p(__typeof__(value), long double))
#define CLEAR_PADDING(value) \
    if (IS_X87(value))       \
    memset((char *)&(value) + X87_BYTES, 0, sizeof(long double) - X87_BYTES)

#define GREATER(a, b) ((a) > (b) ? (a) : (b))
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define ADD(a, b) ((a) + (b))
#define MULTIPLY(a, b) (1U * (a) * (b))
#define BOTH(a, b) (((a) != 0) & ((b) != 0))
#define EITHER(a, b) (((a) != 0) | ((b) != 0))
#define JUST_ONE(a, b) (((a) != 0) ^ ((b) != 0))
#define AND(a, b) ((a) & (b))
#define OR(a, b) ((a) | (b))
#define XOR(a, b) ((a) ^ (b))
/* Of two NaNs a processor keeps the first, and a compiler orders operands as it likes. */
#define ADD_REALS(a, b) ((a) + ((a) != (a) ? (a) : (b)))
#define MULTIPLY_REALS(a, b) ((a) * ((a) != (a) ? (a) : (b)))

// NOLINTBEGIN(bugprone-macro-parentheses, misc-redundant-expression)
#define LOOP(name, type, formula, attributes, pragma)                                         \
    attributes static void name(void *out, const void *left, const void *right, size_t count) \
    {                                                                                         \
        type *results = out;                                                                  \
        const type *lefts = left;                                                             \
        const type *rights = right;                                                           \
        pragma for (size_t i = 0; i < count; i++)                                             \
        {                                                                                     \
            type a = lefts[i];                                                                \
            type b = rights[i];                                                               \
            results[i] = (type)formula(a, b);                                                 \
            CLEAR_PADDING(results[i]);                                                        \
        }                                                                                     \
    }

#define SCALAR(name, type, formula) LOOP(name, type, formula, , )
#define SCALAR_ROW(name) \
    {                    \
        name, name, name \
    }

#ifdef __x86_64__
#define VECTOR(name, type, formula)                                                       \
    LOOP(name, type, formula, , _Pragma("omp simd"))                                      \
    LOOP(name##_256, type, formula, __attribute__((target("avx2"))), _Pragma("omp simd")) \
    LOOP(name##_512, type, formula, __attribute__((target("avx512f,avx512bw,avx512dq"))), _Pragma("omp simd"))
#define VECTOR_ROW(name)             \
    {                                \
        name, name##_256, name##_512 \
    }
#else
#define VECTOR(name, type, formula) LOOP(name, type, formula, , _Pragma("omp simd"))
#define VECTOR_ROW SCALAR_ROW
#endif

/* Only comparisons tell signed from unsigned. */
#define INTEGERS(KIND, bits)             \
    KIND(max_i##bits, i##bits, GREATER)  \
    KIND(min_i##bits, i##bits, LESSER)   \
    KIND(sum_##bits, u##bits, ADD)       \
    KIND(prod_##bits, u##bits, MULTIPLY) \
    KIND(land_##bits, u##bits, BOTH)     \
    KIND(lor_##bits, u##bits, EITHER)    \
    KIND(lxor_##bits, u##bits, JUST_ONE) \
    KIND(band_##bits, u##bits, AND)      \
    KIND(bor_##bits, u##bits, OR)        \
    KIND(bxor_##bits, u##bits, XOR)

#define MACHINE_INTEGERS(bits)            \
    INTEGERS(VECTOR, bits)                \
    VECTOR(max_u##bits, u##bits, GREATER) \
    VECTOR(min_u##bits, u##bits, LESSER)

#define COMPLEX_SUM(name, real_sum)                                                \
    static void name(void *out, const void *left, const void *right, size_t count) \
    {                                                                              \
        real_sum(out, left, right, 2 * count);                                     \
    }

/* Products have one width only: compilers fuse their vector forms even when told not to. */
#define COMPLEX(type)                                                                             \
    COMPLEX_SUM(sum_complex_##type, sum_##type)                                                   \
    static void prod_complex_##type(void *out, const void *left, const void *right, size_t count) \
    {                                                                                             \
        type *result = out;                                                                       \
        const type *a = left;                                                                     \
        const type *b = right;                                                                    \
        for (size_t i = 0; i < count; i++, result += 2, a += 2, b += 2) {                         \
            type real = a[0] * b[0] - a[1] * b[1];                                                \
            result[1] = a[0] * b[1] + a[1] * b[0];                                                \
            result[0] = real;                                                                     \
            CLEAR_PADDING(result[0]);                                                             \
            CLEAR_PADDING(result[1]);                                                             \
        }                                                                                         \
    }

#define REALS(KIND, type)                   \
    KIND(max_##type, type, GREATER)         \
    KIND(min_##type, type, LESSER)          \
    KIND(sum_##type, type, ADD_REALS)       \
    KIND(prod_##type, type, MULTIPLY_REALS) \
    COMPLEX(type)

static float from_bfloat(uint16_t half)
{
    const uint32_t bits = (uint32_t)half << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* To the nearest, ties to even. A NaN made from such halves has no low bits, so it is kept. */
static uint16_t to_bfloat(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

#define BFLOAT(name, formula)                                                      \
    static void name(void *out, const void *left, const void *right, size_t count) \
    {                                                                              \
        for (size_t i = 0; i < count; i++) {                                       \
            const float a = from_bfloat(((const u16 *)left)[i]);                   \
            const float b = from_bfloat(((const u16 *)right)[i]);                  \
            ((u16 *)out)[i] = to_bfloat(formula(a, b));                            \
        }                                                                          \
    }

#define LOCATE(name, pair, beats)                                                                 \
    static void name(void *out, const void *left, const void *right, size_t count)                \
    {                                                                                             \
        for (size_t i = 0; i < count; i++) {                                                      \
            struct pair a = ((const struct pair *)left)[i];                                       \
            struct pair b = ((const struct pair *)right)[i];                                      \
            struct pair *result = (struct pair *)out + i;                                         \
            *result = a.value beats b.value || (a.value == b.value && a.index < b.index) ? a : b; \
            CLEAR_PADDING(result->value);                                                         \
        }                                                                                         \
    }

#define PAIRS(value_type, index_type)                                     \
    struct __attribute__((packed, may_alias)) value_type##_##index_type { \
        value_type value;                                                 \
        index_type index;                                                 \
    };                                                                    \
    LOCATE(max_##value_type##_##index_type, value_type##_##index_type, >) \
    LOCATE(min_##value_type##_##index_type, value_type##_##index_type, <)

// clang-format off
MACHINE_INTEGERS(8)
MACHINE_INTEGERS(16)
MACHINE_INTEGERS(32)
MACHINE_INTEGERS(64)
INTEGERS(SCALAR, 128)
REALS(VECTOR, f32)
REALS(VECTOR, f64)
REALS(SCALAR, extended)
REALS(SCALAR, quad)
#ifdef __FLT16_MANT_DIG__
typedef _Float16 LOOSE f16;
REALS(SCALAR, f16)
#endif
typedef u16 bfloat;
BFLOAT(max_bfloat, GREATER)
BFLOAT(min_bfloat, LESSER)
BFLOAT(sum_bfloat, ADD_REALS)
BFLOAT(prod_bfloat, MULTIPLY_REALS)
PAIRS(i16, i32)
PAIRS(i32, i32)
PAIRS(i64, i32)
PAIRS(f32, i32)
PAIRS(f64, i32)
PAIRS(extended, i32)
PAIRS(f32, f32)
PAIRS(f64, f64)

#define INTEGER_ROWS(ROW, sign, bits) {(bits) / 8, {                                             \
    [KEEL_MAX] = ROW(max_##sign##bits), [KEEL_MIN] = ROW(min_##sign##bits),                      \
    [KEEL_SUM] = ROW(sum_##bits), [KEEL_PROD] = ROW(prod_##bits),                                \
    [KEEL_LAND] = ROW(land_##bits), [KEEL_LOR] = ROW(lor_##bits), [KEEL_LXOR] = ROW(lxor_##bits), \
    [KEEL_BAND] = ROW(band_##bits), [KEEL_BOR] = ROW(bor_##bits), [KEEL_BXOR] = ROW(bxor_##bits)}}
#define REAL_ROWS(ROW, type) {sizeof(type), {                   \
    [KEEL_MAX] = ROW(max_##type), [KEEL_MIN] = ROW(min_##type), \
    [KEEL_SUM] = ROW(sum_##type), [KEEL_PROD] = ROW(prod_##type)}}
#define COMPLEX_ROWS(type) {2 * sizeof(type), { \
    [KEEL_SUM] = SCALAR_ROW(sum_complex_##type), [KEEL_PROD] = SCALAR_ROW(prod_complex_##type)}}
#define PAIR_ROWS(pair) {sizeof(struct pair), { \
    [KEEL_MAXLOC] = SCALAR_ROW(max_##pair), [KEEL_MINLOC] = SCALAR_ROW(min_##pair)}}
// clang-format on
// NOLINTEND(bugprone-macro-parentheses, misc-redundant-expression)

static const struct {
    size_t bytes;
    keel_kernel_fn *kernels[KEEL_OPERATIONS][KEEL_WIDTHS];
} elements[KEEL_ELEMENTS] = {
    [KEEL_OPAQUE] = {.bytes = 1},
    [KEEL_INT8] = INTEGER_ROWS(VECTOR_ROW, i, 8),
    [KEEL_INT16] = INTEGER_ROWS(VECTOR_ROW, i, 16),
    [KEEL_INT32] = INTEGER_ROWS(VECTOR_ROW, i, 32),
    [KEEL_INT64] = INTEGER_ROWS(VECTOR_ROW, i, 64),
    [KEEL_INT128] = INTEGER_ROWS(SCALAR_ROW, i, 128),
    [KEEL_UINT8] = INTEGER_ROWS(VECTOR_ROW, u, 8),
    [KEEL_UINT16] = INTEGER_ROWS(VECTOR_ROW, u, 16),
    [KEEL_UINT32] = INTEGER_ROWS(VECTOR_ROW, u, 32),
    [KEEL_UINT64] = INTEGER_ROWS(VECTOR_ROW, u, 64),
#ifdef __FLT16_MANT_DIG__
    [KEEL_HALF] = REAL_ROWS(SCALAR_ROW, f16),
    [KEEL_COMPLEX_HALF] = COMPLEX_ROWS(f16),
#endif
    [KEEL_BFLOAT] = REAL_ROWS(SCALAR_ROW, bfloat),
    [KEEL_FLOAT] = REAL_ROWS(VECTOR_ROW, f32),
    [KEEL_DOUBLE] = REAL_ROWS(VECTOR_ROW, f64),
    [KEEL_LONG_DOUBLE] = REAL_ROWS(SCALAR_ROW, extended),
    [KEEL_QUAD] = REAL_ROWS(SCALAR_ROW, quad),
    [KEEL_COMPLEX_FLOAT] = COMPLEX_ROWS(f32),
    [KEEL_COMPLEX_DOUBLE] = COMPLEX_ROWS(f64),
    [KEEL_COMPLEX_LONG_DOUBLE] = COMPLEX_ROWS(extended),
    [KEEL_COMPLEX_QUAD] = COMPLEX_ROWS(quad),
    [KEEL_INT16_INT] = PAIR_ROWS(i16_i32),
    [KEEL_INT32_INT] = PAIR_ROWS(i32_i32),
    [KEEL_INT64_INT] = PAIR_ROWS(i64_i32),
    [KEEL_FLOAT_INT] = PAIR_ROWS(f32_i32),
    [KEEL_DOUBLE_INT] = PAIR_ROWS(f64_i32),
    [KEEL_LONG_DOUBLE_INT] = PAIR_ROWS(extended_i32),
    [KEEL_FLOAT_FLOAT] = PAIR_ROWS(f32_f32),
    [KEEL_DOUBLE_DOUBLE] = PAIR_ROWS(f64_f64),
};

enum keel_width keel_widest(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq"))
        return KEEL_WIDTH_512;
    if (__builtin_cpu_supports("avx2"))
        return KEEL_WIDTH_256;
#endif
    return KEEL_WIDTH_BASE;
}

keel_kernel_fn *keel_kernel(enum keel_operation operation, enum keel_element element, enum keel_width width)
{
    return elements[element].kernels[operation][width];
}

size_t keel_element_bytes(enum keel_element element)
{
    return elements[element].bytes;
}
