/* Datatypes, and the buffers that calls describe with them. */
#ifndef KEEL_MPI_DATATYPE_TYPE_H
#define KEEL_MPI_DATATYPE_TYPE_H

#include "mpi/attr/attr.h"
#include "mpi/datatype/shape.h"

/* The standard's groups of predefined types, by the operations that apply to them. */
enum keel_family {
    KEEL_FAMILY_NONE,
    KEEL_FAMILY_INTEGER,
    KEEL_FAMILY_REAL,
    KEEL_FAMILY_COMPLEX,
    KEEL_FAMILY_LOGICAL,
    KEEL_FAMILY_BYTE,
    KEEL_FAMILY_PAIR,
};

struct keel_type {
    /* The handle stays good for as long as the type lives, since a pending reduction passes it to the
     * program and MPI_Type_get_contents gives it out again. */
    struct keel_object object;
    uintptr_t plain_handle; /* the handle, if the type is named and has no gap; else 0 */
    size_t size;
    struct keel_shape shape;
    bool committed;
    bool predefined; /* named, or one of MPI_Type_create_f90_xxx's */

    /* Of a named type. */
    uint8_t family;  /* enum keel_family */
    uint8_t element; /* enum keel_element */

    struct keel_type *basic; /* the named type that all its data has; NULL if there are several, or none */
    MPI_Count values;        /* how many basic values it holds; a pair is two */
    size_t external_bytes;   /* its size in external32 */
    unsigned nesting;
    struct keel_recipe recipe; /* holds references; a pair's has its two members */

    int64_t given; /* how many times the program has still to free it */
    struct keel_attrs attrs;
    const char *standard_name;
    char *name; /* the program's, or NULL */
};

/* Named handles differ in their low byte, but for MPICH's pairs, which differ from the rest in the high. */
#define KEEL_TYPE_SLOT(bits) (((bits) ^ (bits) >> 24) & 0xff)
extern struct keel_type *const keel_named_types[256];

/* NULL if the handle is bad. */
static inline struct keel_type *keel_type_find(MPI_Datatype handle)
{
    uintptr_t bits = KEEL_BITS(handle);
    struct keel_type *named = keel_named_types[KEEL_TYPE_SLOT(bits)];
    return named && named->object.handle == bits ? named : keel_handle_find(KEEL_KIND_TYPE, bits);
}

static inline MPI_Datatype keel_type_handle(const struct keel_type *type)
{
    return KEEL_HANDLE(MPI_Datatype, type->object.handle);
}

static inline MPI_Count keel_type_extent(const struct keel_type *type)
{
    return type->shape.layout->extent;
}

/* Both accept NULL. */
static inline struct keel_type *keel_type_retain(struct keel_type *type)
{
    if (type)
        keel_retain(&type->object);
    return type;
}

static inline void keel_type_release(struct keel_type *type)
{
    if (type)
        keel_release(&type->object);
}

/* A type's signature is that of each of its recipe's types in turn, `count` times. */
struct keel_part {
    const struct keel_type *type;
    MPI_Count count; /* 0 if the part has no data */
};

static inline struct keel_part keel_type_part(const struct keel_type *type, MPI_Count index)
{
    const struct keel_type *part = type->recipe.types[index];
    if (part->size == 0)
        return (struct keel_part){part, 0};
    if (type->recipe.combiner == MPI_COMBINER_STRUCT)
        return (struct keel_part){part, keel_recipe_number(&type->recipe, 1, index)};
    return (struct keel_part){part,
                              type->family == KEEL_FAMILY_PAIR ? 1 : (MPI_Count)(type->size / part->size)};
}

/* A handle for the program, which frees it unless the type is predefined. */
MPI_Datatype keel_type_give(struct keel_type *type);

/* The type, or NULL and an error. The second wants it committed. */
struct keel_type *keel_arg_type(struct keel_call *call, MPI_Datatype handle, const char *argument);
struct keel_type *keel_arg_committed_type(struct keel_call *call, MPI_Datatype handle, const char *argument);

/* The packed size of `count` elements, or 0 and an error. `type` is NULL only if the call has failed. */
size_t keel_arg_bytes(struct keel_call *call, MPI_Count count, const struct keel_type *type,
                      const char *argument);

/* The names that a call gives to the three arguments of a buffer. */
struct keel_buffer_names {
    const char *buffer, *count, *type;
};

#define KEEL_BUFFER_NAMES(buffer, count, type)                                    \
    __extension__({                                                               \
        static const struct keel_buffer_names keel_names = {buffer, count, type}; \
        &keel_names;                                                              \
    })

struct keel_data keel_arg_any_data(struct keel_call *call, const void *buffer, MPI_Count count,
                                   MPI_Datatype handle, const struct keel_buffer_names *names);

/* Addresses -1, 0 and 1 are MPI_BOTTOM and either interface's MPI_IN_PLACE. */
static inline bool keel_is_plain_address(const void *buffer)
{
    return (uintptr_t)buffer + 1 > 2;
}

/* The type, if these are a buffer that needs no more checks: contiguous elements of a named type. Else NULL.
 */
KEEL_INLINE const struct keel_type *keel_plain_type(const void *buffer, MPI_Count count, MPI_Datatype handle)
{
    uintptr_t bits = KEEL_BITS(handle);
    const struct keel_type *named = keel_named_types[KEEL_TYPE_SLOT(bits)];
    const bool plain =
        named && named->plain_handle == bits && (uint64_t)count >> 56 == 0 && keel_is_plain_address(buffer);
    return KEEL_LIKELY(plain) ? named : NULL;
}

/* A buffer, which must not be MPI_IN_PLACE. The result borrows the type's layout. */
static inline struct keel_data keel_arg_named_data(struct keel_call *call, const void *buffer,
                                                   MPI_Count count, MPI_Datatype handle,
                                                   const struct keel_buffer_names *names)
{
    const struct keel_type *named = keel_plain_type(buffer, count, handle);
    if (KEEL_LIKELY(named))
        return keel_data_bytes(buffer, (size_t)count * named->size);
    /* Copied by fields, so that the usual result stays in registers and not in this one's memory. */
    struct keel_data any = keel_arg_any_data(call, buffer, count, handle, names);
    return (struct keel_data){any.base, any.layout, any.bytes};
}

static inline struct keel_data keel_arg_data(struct keel_call *call, const void *buffer, MPI_Count count,
                                             MPI_Datatype handle)
{
    return keel_arg_named_data(call, buffer, count, handle, KEEL_BUFFER_NAMES("buf", "count", "datatype"));
}

static inline struct keel_data keel_arg_send_data(struct keel_call *call, const void *buffer, MPI_Count count,
                                                  MPI_Datatype handle)
{
    return keel_arg_named_data(call, buffer, count, handle,
                               KEEL_BUFFER_NAMES("sendbuf", "sendcount", "sendtype"));
}

static inline struct keel_data keel_arg_recv_data(struct keel_call *call, const void *buffer, MPI_Count count,
                                                  MPI_Datatype handle)
{
    return keel_arg_named_data(call, buffer, count, handle,
                               KEEL_BUFFER_NAMES("recvbuf", "recvcount", "recvtype"));
}

/* Keep a buffer's description alive while an operation is pending: the program may free the type. */
static inline void keel_data_retain(const struct keel_data *data)
{
    keel_layout_retain(data->layout);
}

static inline void keel_data_release(const struct keel_data *data)
{
    if (data->layout)
        keel_layout_release(data->layout);
}

/* A type that the program has been given once, or NULL and an error. The recipe is copied. */
struct keel_type *keel_type_create(struct keel_call *call, const struct keel_recipe *recipe);

/* The whole of MPI_Type_set_attr and MPI_Type_get_attr, for any language. */
int keel_type_attr_set(const char *name, MPI_Datatype datatype, int keyval, enum keel_language language,
                       void *value);
int keel_type_attr_get(const char *name, MPI_Datatype datatype, int keyval, enum keel_language language,
                       void *value, int *flag);

#endif
