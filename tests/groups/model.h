/* Holds a binding's collectives against a simple model, in which every member knows all operands.
 *
 * The program defines the three functions that are declared here, makes two groups, and calls model_run. */
#ifndef KEEL_TESTS_GROUPS_MODEL_H
#define KEEL_TESTS_GROUPS_MODEL_H

#include <complex.h>
#include <stdbool.h>

#include "trap.h"

enum kind {
    BARRIER,
    BROADCAST,
    ALLTOALL,
    ALLREDUCE,
    ALLGATHER,
    REDUCE_SCATTER,
    REDUCE,
    SCATTER,
    GATHER,
    KINDS
};
enum op { MIN, MAX, SUM, PROD, LOR, LAND, BOR, BAND, LXOR, BXOR, OPS };
enum type { I8, U8, I16, U16, I32, U32, I64, U64, F32, F64, C32, C64, F80, C80, TYPES };

/* The whole job in its order; and the ranks that are odd or even as this one is, from the highest down. */
enum { WORLD, HALF, GROUPS };

struct trial {
    int group;
    enum kind kind;
    enum type type;
    enum op op;
    size_t count;
    int root;
    bool in_place;

    int serial;
    char *send, *recv; /* NULL where this member has none; a broadcast has only `recv` */
    char *memory[2];
    bool done;
};

static bool binding_has(enum op op, enum type type);
static void binding_start(struct trial *trial);
static void binding_progress(void); /* sets `done` in the trials that have completed */

static int model_rank, model_ranks;

static inline int model_size(int group)
{
    return group == WORLD ? model_ranks : (model_ranks + 1 - model_rank % 2) / 2;
}

/* From an index in the group to a rank of the job. */
static inline int model_member(int group, int index)
{
    return group == WORLD ? index : model_rank % 2 + 2 * (model_size(group) - 1 - index);
}

static inline int model_index(int group)
{
    return group == WORLD ? model_rank : model_size(group) - 1 - model_rank / 2;
}

/* Values are small, so that floating-point results are exact in any order, and of both signs, so that signed
 * and unsigned types differ. */
#define FOLD_INTEGER(T)                            \
    (op == MIN    ? (a < b ? a : b)                \
     : op == MAX  ? (a > b ? a : b)                \
     : op == SUM  ? (T)((uint64_t)a + (uint64_t)b) \
     : op == PROD ? (T)((uint64_t)a * (uint64_t)b) \
     : op == LOR  ? (T)(a || b)                    \
     : op == LAND ? (T)(a && b)                    \
     : op == LXOR ? (T)(!a != !b)                  \
     : op == BOR  ? (T)(a | b)                     \
     : op == BAND ? (T)(a & b)                     \
                  : (T)(a ^ b))
#define FOLD_REAL(T) (op == MIN ? (a < b ? a : b) : op == MAX ? (a > b ? a : b) : op == SUM ? a + b : a * b)
#define FOLD_COMPLEX(T) (op == SUM ? a + b : a * b)

#define DEFINE_TYPE(name, T, FOLD, VALUE)                                   \
    static inline void set_##name(void *place, int number)                  \
    {                                                                       \
        *(T *)place = (T)(VALUE);                                           \
    }                                                                       \
    static inline void fold_##name(enum op op, void *sum, const void *next) \
    {                                                                       \
        const T a = *(T *)sum, b = *(const T *)next;                        \
        *(T *)sum = FOLD(T);                                                \
    }                                                                       \
    static inline bool same_##name(const void *a, const void *b)            \
    {                                                                       \
        return *(const T *)a == *(const T *)b;                              \
    }

#define EACH_TYPE(X)                                         \
    X(I8, int8_t, FOLD_INTEGER, number % 7 - 3)              \
    X(U8, uint8_t, FOLD_INTEGER, number % 7 - 3)             \
    X(I16, int16_t, FOLD_INTEGER, number % 7 - 3)            \
    X(U16, uint16_t, FOLD_INTEGER, number % 7 - 3)           \
    X(I32, int32_t, FOLD_INTEGER, number % 7 - 3)            \
    X(U32, uint32_t, FOLD_INTEGER, number % 7 - 3)           \
    X(I64, int64_t, FOLD_INTEGER, number - (1 << 19))        \
    X(U64, uint64_t, FOLD_INTEGER, number - (1 << 19))       \
    X(F32, float, FOLD_REAL, number % 5 - 2)                 \
    X(F64, double, FOLD_REAL, number % 5 - 2)                \
    X(F80, long double, FOLD_REAL, number % 5 - 2)           \
    X(C32, float complex, FOLD_COMPLEX, number % 3 - 1 + I)  \
    X(C64, double complex, FOLD_COMPLEX, number % 3 - 1 + I) \
    X(C80, long double complex, FOLD_COMPLEX, number % 3 - 1 + I)

EACH_TYPE(DEFINE_TYPE) // NOLINT(bugprone-macro-parentheses)

#define TYPE_ROW(name, T, FOLD, VALUE) [name] = {sizeof(T), set_##name, fold_##name, same_##name},

static const struct {
    size_t bytes;
    void (*set)(void *place, int number);
    void (*fold)(enum op op, void *sum, const void *next);
    bool (*same)(const void *a, const void *b);
} model_types[TYPES] = {EACH_TYPE(TYPE_ROW)};

static inline bool model_defines(enum op op, enum type type)
{
    return type <= U64 || op == SUM || op == PROD ||
           (op <= MAX && (type == F32 || type == F64 || type == F80));
}

static inline void model_operand(const struct trial *trial, int member, size_t index, void *place)
{
    uint64_t seed = ((uint64_t)trial->serial * 1009 + (uint64_t)member) * 1000003 + index;
    model_types[trial->type].set(place, (int)((seed * 0x9e3779b97f4a7c15U) >> 44));
}

static inline void model_result(const struct trial *trial, size_t index, void *place)
{
    const size_t own = (size_t)model_index(trial->group) * trial->count, within = index % trial->count;
    const int block = (int)(index / trial->count);
    if (trial->kind == BROADCAST || trial->kind == SCATTER) {
        model_operand(trial, trial->root, (trial->kind == SCATTER ? own : 0) + index, place);
    } else if (trial->kind == GATHER || trial->kind == ALLGATHER || trial->kind == ALLTOALL) {
        model_operand(trial, block, (trial->kind == ALLTOALL ? own : 0) + within, place);
    } else {
        index += trial->kind == REDUCE_SCATTER ? own : 0;
        model_operand(trial, 0, index, place);
        for (int member = 1; member < model_size(trial->group); member++) {
            long double complex next;
            model_operand(trial, member, index, &next);
            model_types[trial->type].fold(trial->op, place, &next);
        }
    }
}

/* In blocks, on this member. */
static inline void model_extents(const struct trial *trial, size_t *send, size_t *recv)
{
    const size_t size = (size_t)model_size(trial->group);
    const bool root = model_index(trial->group) == trial->root;
    const size_t extents[KINDS][2] = {
        [BROADCAST] = {0, 1},         [ALLTOALL] = {size, size},    [ALLREDUCE] = {1, 1},
        [ALLGATHER] = {1, size},      [REDUCE_SCATTER] = {size, 1}, [REDUCE] = {1, root},
        [SCATTER] = {root * size, 1}, [GATHER] = {1, root * size}};
    *send = extents[trial->kind][0];
    *recv = extents[trial->kind][1];
}

enum { GUARD_BYTES = 32, GUARD = 0x5a };

static inline char *model_buffer(size_t bytes)
{
    char *buffer = malloc(bytes + GUARD_BYTES);
    CHECK(buffer);
    return memset(buffer, GUARD, bytes + GUARD_BYTES);
}

static inline void model_prepare(struct trial *trial, int serial)
{
    size_t send, recv;
    model_extents(trial, &send, &recv);
    const int index = model_index(trial->group);
    const size_t element = model_types[trial->type].bytes, block = trial->count * element;
    trial->serial = serial;
    trial->done = false;
    trial->in_place &= send && recv;
    trial->send = trial->memory[0] = send ? model_buffer(send * block) : NULL;
    trial->recv = trial->memory[1] = recv ? model_buffer(recv * block) : NULL;
    if (trial->in_place && recv > send)
        trial->send = trial->recv + index * block;
    else if (trial->in_place)
        trial->recv = trial->send + (trial->kind == SCATTER ? index * block : 0);
    if (trial->kind == BROADCAST && index == trial->root)
        for (size_t i = 0; i < trial->count; i++)
            model_operand(trial, index, i, trial->recv + i * element);
    for (size_t i = 0; i < send * trial->count; i++)
        model_operand(trial, index, i, trial->send + i * element);
}

static inline void model_check(struct trial *trial)
{
    while (!trial->done)
        binding_progress();
    size_t extents[2];
    model_extents(trial, &extents[0], &extents[1]);
    const size_t element = model_types[trial->type].bytes;
    long double complex expected;
    for (size_t i = 0; i < extents[1] * trial->count; i++) {
        model_result(trial, i, &expected);
        if (!model_types[trial->type].same(trial->recv + i * element, &expected))
            check_fail(__FILE__, __LINE__,
                       "element %zu of %zu is wrong: kind %d, type %d, op %d, in place %d", i, trial->count,
                       trial->kind, trial->type, trial->op, trial->in_place);
    }
    for (size_t i = 0; !trial->in_place && i < extents[0] * trial->count; i++) {
        model_operand(trial, model_index(trial->group), i, &expected);
        CHECK(model_types[trial->type].same(trial->send + i * element, &expected));
    }
    for (int side = 0; side < 2; side++) {
        for (size_t i = 0; extents[side] && i < GUARD_BYTES; i++)
            CHECK_EQ(trial->memory[side][extents[side] * trial->count * element + i], GUARD);
        free(trial->memory[side]);
    }
}

static int model_serial;

/* Every kind on both groups, all under way at once. The process dies within `fatal`, unless that is KINDS. */
static inline void model_round(size_t count, bool in_place, enum kind fatal, const char *marker)
{
    static const enum type types[] = {I64, U8, F64, I32};
    struct trial trials[KINDS * GROUPS];
    for (int i = 0; i < KINDS * GROUPS; i++) {
        const int group = i % GROUPS, serial = model_serial++;
        trials[i] = (struct trial){.group = group,
                                   .kind = (enum kind)(i / GROUPS),
                                   .type = marker ? I64 : types[serial / 5 % 4],
                                   .op = serial % 3 ? SUM : MAX,
                                   .count = count,
                                   .root = serial / 7 % model_size(group),
                                   .in_place = in_place && (i / GROUPS == ALLTOALL || model_rank % 3 != 1)};
        model_prepare(&trials[i], serial);
    }
    if (fatal != KINDS) {
        const struct trial *trial = &trials[fatal * GROUPS + WORLD];
        trap_set((trial->recv ? trial->recv : trial->send) + count * sizeof(int64_t) / 2, marker);
    }
    for (int i = 0; i < KINDS * GROUPS; i++)
        binding_start(&trials[i]);
    for (int i = 0; i < KINDS * GROUPS; i++)
        while (!trials[i].done)
            binding_progress();
    for (int i = 0; i < KINDS * GROUPS; i++)
        model_check(&trials[i]);
}

static inline void model_every_reduction(void)
{
    for (enum type type = I8; type < TYPES; type++) {
        for (enum op op = MIN; op < OPS; op++) {
            struct trial trial = {.kind = ALLREDUCE, .type = type, .op = op, .count = 37};
            if (!binding_has(op, type))
                continue;
            model_prepare(&trial, model_serial++);
            binding_start(&trial);
            model_check(&trial);
        }
    }
}

/* The arguments are nothing, or KIND VICTIM MARKER for a death in the middle of that kind. */
static inline void model_run(int argc, char **argv)
{
    enum { LONG_COUNT = 20001 };
    if (argc == 4) {
        const bool victim = model_rank == strtol(argv[2], NULL, 10);
        model_round(3, false, KINDS, NULL);
        model_round(LONG_COUNT, false, victim ? (enum kind)strtol(argv[1], NULL, 10) : KINDS, argv[3]);
        model_round(3, true, KINDS, NULL);
        return;
    }
    const size_t counts[] = {0, 1, 7, 301, LONG_COUNT / (1 + (size_t)(model_ranks * model_ranks) / 32)};
    for (size_t i = 0; i < 2 * sizeof counts / sizeof *counts; i++)
        model_round(counts[i / 2], i % 2, KINDS, NULL);
    model_every_reduction();
}

#endif
