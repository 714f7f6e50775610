#include "mpi/attr/attr.h"

#include <stdlib.h>

/* A value as each language sees it. C sees one that Fortran stored through a pointer to it. */
struct value {
    enum keel_language language;
    MPI_Aint address;
    int integer;
};

struct keel_attr {
    struct keel_attr *older;
    struct keel_keyval *key; /* a reference */
    struct value value;
    bool dying; /* its delete callback is running */
};

static struct value value_of(enum keel_language language, MPI_Aint number)
{
    if (language == KEEL_FORTRAN_INTEGER)
        number = (int)number;
    return (struct value){language, number, (int)number};
}

static void *seen_from_c(struct value *value)
{
    if (value->language == KEEL_C)
        return (void *)value->address;
    return value->language == KEEL_FORTRAN ? (void *)&value->address : (void *)&value->integer;
}

/* What a Fortran callback is given for the value, and where it may store one. */
static void *seen_from_fortran(struct value *value, enum keel_language language)
{
    return language == KEEL_FORTRAN ? (void *)&value->address : (void *)&value->integer;
}

void keel_attr_give(enum keel_language language, void *value, const void *pointer, MPI_Aint number)
{
    if (language == KEEL_C)
        *(const void **)value = pointer;
    else if (language == KEEL_FORTRAN)
        *(MPI_Aint *)value = number;
    else
        *(int *)value = (int)number;
}

/* Calls a C callback with the owner's handle, in its own type, and the other arguments. */
#define CALL_WITH_HANDLE(key, owner, role, ...)                                                            \
    ((key)->serves == KEEL_KIND_COMM                                                                       \
         ? ((MPI_Comm_##role##_attr_function *)(key)->role)(KEEL_HANDLE(MPI_Comm, owner), __VA_ARGS__)     \
     : (key)->serves == KEEL_KIND_TYPE                                                                     \
         ? ((MPI_Type_##role##_attr_function *)(key)->role)(KEEL_HANDLE(MPI_Datatype, owner), __VA_ARGS__) \
         : ((MPI_Win_##role##_attr_function *)(key)->role)(KEEL_HANDLE(MPI_Win, owner), __VA_ARGS__))

typedef void fortran_copy_fn(int *owner, int *keyval, void *extra_state, void *in, void *out, int *flag,
                             int *code);
typedef void fortran_delete_fn(int *owner, int *keyval, void *value, void *extra_state, int *code);

static int run_copy(struct keel_keyval *key, int owner, struct value *in, struct value *out, int *flag)
{
    int keyval = (int)key->object.handle, code = MPI_SUCCESS;
    if (key->language == KEEL_C) {
        void *copy = NULL;
        code = CALL_WITH_HANDLE(key, owner, copy, keyval, key->extra_state, seen_from_c(in), (void *)&copy,
                                flag);
        *out = copy == seen_from_c(in) ? *in : value_of(KEEL_C, (MPI_Aint)copy);
        return code;
    }
    enum keel_language language = key->language;
    struct value extra = value_of(language, (MPI_Aint)key->extra_state), old = *in, copy = {0};
    ((fortran_copy_fn *)key->copy)(&owner, &keyval, seen_from_fortran(&extra, language),
                                   seen_from_fortran(&old, language), seen_from_fortran(&copy, language),
                                   flag, &code);
    *out = value_of(language, language == KEEL_FORTRAN ? copy.address : copy.integer);
    return code;
}

static int run_delete(struct keel_keyval *key, int owner, struct value *value)
{
    int keyval = (int)key->object.handle, code = MPI_SUCCESS;
    if (key->language == KEEL_C)
        return CALL_WITH_HANDLE(key, owner, delete, keyval, seen_from_c(value), key->extra_state);
    struct value extra = value_of(key->language, (MPI_Aint)key->extra_state), old = *value;
    ((fortran_delete_fn *)key->delete)(&owner, &keyval, seen_from_fortran(&old, key->language),
                                       seen_from_fortran(&extra, key->language), &code);
    return code;
}

static void destroy_key(struct keel_object *object)
{
    struct keel_keyval *key = (struct keel_keyval *)object;
    keel_handle_remove(object->handle);
    if (key->owns_state)
        free(key->extra_state);
    free(key);
}

int keel_keyval_create(const char *name, enum keel_kind serves, enum keel_language language,
                       keel_callback *copy, keel_callback *delete, int *keyval, void *extra_state)
{
    struct keel_call call = keel_call_begin(name);
    if (!keel_arg_pointer(&call, keyval, "keyval"))
        return keel_call_end(&call);

    struct keel_keyval *key = keel_object_create(&call, KEEL_KIND_KEYVAL, sizeof *key, destroy_key);
    if (key) {
        *key = (struct keel_keyval){key->object, serves, language, copy, delete, extra_state, .freed = false};
        *keyval = (int)key->object.handle;
    }
    return keel_call_end(&call);
}

static struct keel_keyval *arg_key(struct keel_call *call, int keyval, enum keel_kind serves)
{
    if (!keel_call_ok(call))
        return NULL;
    struct keel_keyval *key = keel_arg_object(call, KEEL_KIND_KEYVAL, KEEL_BITS(keyval), "keyval");
    if (!key || key->serves == serves)
        return key;
    keel_call_fail(call, MPI_ERR_KEYVAL, "keyval was made for another kind of object");
    return NULL;
}

int keel_keyval_free(const char *name, enum keel_kind serves, int *keyval)
{
    struct keel_call call = keel_call_begin(name);
    struct keel_keyval *key =
        keel_arg_pointer(&call, keyval, "keyval") ? arg_key(&call, *keyval, serves) : NULL;
    if (key) {
        /* Libraries free a key, and then free it again from its own delete callback. */
        bool first_time = !key->freed;
        key->freed = true;
        if (first_time)
            keel_release(&key->object);
        *keyval = MPI_KEYVAL_INVALID;
    }
    return keel_call_end(&call);
}

static struct keel_attr *find(const struct keel_attrs *attrs, const struct keel_keyval *key)
{
    struct keel_attr *attr = attrs->newest;
    while (attr && attr->key != key)
        attr = attr->older;
    return attr;
}

static void add(struct keel_call *call, struct keel_attrs *attrs, struct keel_keyval *key, struct value value)
{
    struct keel_attr *attr = keel_call_alloc(call, 1, sizeof *attr);
    if (!attr)
        return;
    keel_retain(&key->object);
    *attr = (struct keel_attr){.older = attrs->newest, .key = key, .value = value};
    attrs->newest = attr;
}

static void drop(struct keel_attrs *attrs, struct keel_attr *attr)
{
    struct keel_attr **link = &attrs->newest;
    while (*link != attr)
        link = &(*link)->older;
    *link = attr->older;
    keel_release(&attr->key->object);
    free(attr);
}

/* The attribute can still be read during its callback, and stays if that fails. */
static int delete_attr(struct keel_object *owner, struct keel_attrs *attrs, struct keel_attr *attr)
{
    if (!attr || attr->dying)
        return MPI_SUCCESS;
    int code = MPI_SUCCESS;
    if (attr->key->delete) {
        attr->dying = true;
        keel_callback_begin();
        code = run_delete(attr->key, (int)owner->handle, &attr->value);
        keel_callback_end();
        attr->dying = false;
    }
    if (code == MPI_SUCCESS)
        drop(attrs, attr);
    return code;
}

void keel_attr_set(struct keel_call *call, struct keel_object *owner, struct keel_attrs *attrs, int keyval,
                   enum keel_language language, void *value)
{
    struct keel_keyval *key = keel_call_ok(call) ? arg_key(call, keyval, owner->kind) : NULL;
    if (!key)
        return;
    keel_retain(&key->object);
    keel_call_adopt(call, delete_attr(owner, attrs, find(attrs, key)));
    if (keel_call_ok(call))
        add(call, attrs, key, value_of(language, (MPI_Aint)value));
    keel_release(&key->object);
}

void keel_attr_get(struct keel_call *call, struct keel_object *owner, struct keel_attrs *attrs, int keyval,
                   enum keel_language language, void *value, int *flag)
{
    struct keel_keyval *key = keel_call_ok(call) ? arg_key(call, keyval, owner->kind) : NULL;
    if (!keel_arg_pointer(call, value, "attribute_val") || !keel_arg_pointer(call, flag, "flag"))
        return;
    struct keel_attr *attr = find(attrs, key);
    *flag = attr != NULL;
    if (attr)
        keel_attr_give(language, value, seen_from_c(&attr->value), attr->value.address);
}

void keel_attr_delete(struct keel_call *call, struct keel_object *owner, struct keel_attrs *attrs, int keyval)
{
    struct keel_keyval *key = keel_call_ok(call) ? arg_key(call, keyval, owner->kind) : NULL;
    if (key)
        keel_call_adopt(call, delete_attr(owner, attrs, find(attrs, key)));
}

void keel_attrs_clear(struct keel_call *call, struct keel_object *owner, struct keel_attrs *attrs)
{
    while (keel_call_ok(call) && attrs->newest) {
        if (attrs->newest->dying)
            keel_call_fail(call, MPI_ERR_OTHER, "the object is freed from a delete callback of its own");
        else
            keel_call_adopt(call, delete_attr(owner, attrs, attrs->newest));
    }
}

static void copy_attr(struct keel_call *call, struct keel_object *owner, struct keel_attr *attr,
                      struct keel_attrs *to)
{
    struct keel_keyval *key = attr->key;
    struct value copy = attr->value;
    int wanted = key->copy == (keel_callback *)MPI_COMM_DUP_FN;
    if (key->copy && !wanted) {
        keel_callback_begin();
        int code = run_copy(key, (int)owner->handle, &attr->value, &copy, &wanted);
        keel_callback_end();
        keel_call_adopt(call, code);
    }
    if (wanted && keel_call_ok(call))
        add(call, to, key, copy);
}

void keel_attrs_copy(struct keel_call *call, struct keel_object *owner, struct keel_attrs *attrs,
                     struct keel_object *new_owner, struct keel_attrs *to)
{
    /* The callbacks may change the list, so they run over a copy, which has the oldest at its head. */
    struct keel_attrs pending = {0};
    for (struct keel_attr *attr = attrs->newest; attr && keel_call_ok(call); attr = attr->older)
        add(call, &pending, attr->key, attr->value);
    while (pending.newest) {
        if (keel_call_ok(call) && find(attrs, pending.newest->key))
            copy_attr(call, owner, pending.newest, to);
        drop(&pending, pending.newest);
    }
    while (!keel_call_ok(call) && to->newest)
        if (delete_attr(new_owner, to, to->newest) != MPI_SUCCESS)
            drop(to, to->newest);
}
