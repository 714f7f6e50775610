/* Attributes, cached on communicators, datatypes and windows. `owner` is the object that holds `attrs`.
 * The functions that take a call do nothing once it has failed, and may run the program's callbacks. */
#ifndef KEEL_MPI_ATTR_ATTR_H
#define KEEL_MPI_ATTR_ATTR_H

#include "mpi/core/call.h"

/* Its handle stays good until its last attribute has gone, since callbacks are given it. */
struct keel_keyval {
    struct keel_object object;
    enum keel_kind serves;
    enum keel_language language;
    keel_callback *copy, *delete;
    void *extra_state;
    bool owns_state; /* extra_state is Keel's, and freed with the key */
    bool freed;
};

struct keel_attr;

/* Zeroed, it is empty. */
struct keel_attrs {
    struct keel_attr *newest;
};

/* The whole of MPI_Xxx_create_keyval. The callbacks are C's or Fortran's, as `language` says, or the
 * interface's constants for the predefined ones; `extra_state` is a value, not a reference to one. */
int keel_keyval_create(const char *name, enum keel_kind serves, enum keel_language language,
                       keel_callback *copy, keel_callback *delete, int *keyval, void *extra_state);

/* The whole of MPI_Xxx_free_keyval. */
int keel_keyval_free(const char *name, enum keel_kind serves, int *keyval);

/* `value` is C's pointer, or Fortran's integer cast to one. */
void keel_attr_set(struct keel_call *call, struct keel_object *owner, struct keel_attrs *attrs, int keyval,
                   enum keel_language language, void *value);

/* `value` points to a `void *`, an MPI_Aint or an int, as `language` says. */
void keel_attr_get(struct keel_call *call, struct keel_object *owner, struct keel_attrs *attrs, int keyval,
                   enum keel_language language, void *value, int *flag);

void keel_attr_delete(struct keel_call *call, struct keel_object *owner, struct keel_attrs *attrs,
                      int keyval);

/* For a duplicate: runs the copy callbacks. If one fails, `to` is left empty. */
void keel_attrs_copy(struct keel_call *call, struct keel_object *owner, struct keel_attrs *attrs,
                     struct keel_object *new_owner, struct keel_attrs *to);

/* For a free, while the handle is still good: deletes all, newest first. It stops at a callback that
 * fails, and the object must then not be freed. */
void keel_attrs_clear(struct keel_call *call, struct keel_object *owner, struct keel_attrs *attrs);

/* Whether `keyval` is the predefined key `constant`. MPICH numbers each one higher in Fortran than in C. */
static inline bool keel_is_predefined_key(int keyval, int constant)
{
#ifdef KEEL_ABI_MPICH
    return keyval == constant || keyval == constant + 1;
#else
    return keyval == constant;
#endif
}

/* Answers a get of a predefined key: C receives `pointer`, and Fortran `number`. */
void keel_attr_give(enum keel_language language, void *value, const void *pointer, MPI_Aint number);

/* The whole of MPI_Comm_set_attr and MPI_Comm_get_attr, for any language. */
int keel_comm_attr_set(const char *name, MPI_Comm comm, int keyval, enum keel_language language, void *value);
int keel_comm_attr_get(const char *name, MPI_Comm comm, int keyval, enum keel_language language, void *value,
                       int *flag);

#endif
