/* Handles, and the counted objects that they name.
 *
 * A handle is a positive int in both interfaces: a prefix that no predefined handle has, a generation and
 * an index into one table. A slot remembers the kind and the exact handle of its object, so a stale,
 * garbage or misplaced handle finds nothing. Predefined handles are not in the table: each kind's own
 * lookup knows them. */
#ifndef KEEL_MPI_CORE_HANDLE_H
#define KEEL_MPI_CORE_HANDLE_H

#include <mpi.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/bits.h"

enum keel_kind {
    KEEL_KIND_COMM = 1,
    KEEL_KIND_GROUP,
    KEEL_KIND_TYPE,
    KEEL_KIND_OP,
    KEEL_KIND_REQUEST,
    KEEL_KIND_MESSAGE,
    KEEL_KIND_INFO,
    KEEL_KIND_ERRHANDLER,
    KEEL_KIND_KEYVAL,
    KEEL_KIND_WIN,
    KEEL_KIND_FILE,
    KEEL_KIND_SESSION,
};

enum {
    KEEL_KIND_BITS = 8,
    KEEL_HANDLE_INDEX_BITS = 23,
    KEEL_MOST_HANDLES = (1 << KEEL_HANDLE_INDEX_BITS) - 1, /* also the mask of the index */
    KEEL_HANDLE_GENERATION_MASK = 0x1f << KEEL_HANDLE_INDEX_BITS,
    KEEL_HANDLE_PREFIX = 0x70000000,
};

/* Between a handle of any type, integer or pointer, and its number. */
#define KEEL_BITS(handle) \
    (sizeof(handle) == sizeof(uint32_t) ? (uintptr_t)(uint32_t)(uintptr_t)(handle) : (uintptr_t)(handle))
#define KEEL_HANDLE(type, bits) ((type)(uintptr_t)(uint32_t)(bits))

struct keel_slot {
    _Atomic uint64_t seal; /* keel_seal of the occupant; of kind 0 if there is none */
    union {
        void *object;
        uint32_t next_free;
    };
};

/* Grows by copying. Outgrown arrays are kept, for readers that do not hold the lock. */
struct keel_handle_table {
    _Atomic uint32_t mask; /* stored after `slots`, with release */
    uint32_t first_free;   /* or 0, since that slot is never used */
    struct keel_slot *_Atomic slots;
};

extern struct keel_handle_table keel_handles;

static inline uint64_t keel_seal(enum keel_kind kind, uintptr_t bits)
{
    return (uint64_t)bits << KEEL_KIND_BITS | kind;
}

/* The object, or NULL. It may be called outside keel_rank_enter. */
static inline void *keel_handle_find(enum keel_kind kind, uintptr_t bits)
{
    uint32_t mask = atomic_load_explicit(&keel_handles.mask, memory_order_acquire);
    struct keel_slot *slot = &atomic_load_explicit(&keel_handles.slots, memory_order_acquire)[bits & mask];
    /* Pairs with the release in keel_handle_add. */
    return atomic_load_explicit(&slot->seal, memory_order_acquire) == keel_seal(kind, bits) ? slot->object
                                                                                            : NULL;
}

/* Only the thread inside Keel changes the table, so it needs no ordering to read it. */
static inline struct keel_slot *keel_handle_slot(uint32_t index)
{
    return &atomic_load_explicit(&keel_handles.slots, memory_order_relaxed)[index];
}

bool keel_handles_add_free_slot(void) __attribute__((cold));

/* Returns 0 if memory or handles ran out. A free slot's seal holds the handle that its next object gets. */
static inline uint32_t keel_handle_add(enum keel_kind kind, void *object)
{
    if (KEEL_UNLIKELY(!keel_handles.first_free) && !keel_handles_add_free_slot())
        return 0;
    struct keel_slot *slot = keel_handle_slot(keel_handles.first_free);
    uint64_t seal = atomic_load_explicit(&slot->seal, memory_order_relaxed) | kind;
    keel_handles.first_free = slot->next_free;
    slot->object = object;
    atomic_store_explicit(&slot->seal, seal, memory_order_release);
    return (uint32_t)(seal >> KEEL_KIND_BITS);
}

static inline void keel_handle_remove(uint32_t handle)
{
    uint32_t index = handle & KEEL_MOST_HANDLES;
    uint32_t next =
        KEEL_HANDLE_PREFIX | ((handle + KEEL_MOST_HANDLES + 1) & KEEL_HANDLE_GENERATION_MASK) | index;
    struct keel_slot *slot = keel_handle_slot(index);
    atomic_store_explicit(&slot->seal, keel_seal(0, next), memory_order_relaxed);
    slot->next_free = keel_handles.first_free;
    keel_handles.first_free = index;
}

/* The first member of whatever a handle names, but for requests and messages. The program's handle is
 * one reference, and each use in progress another. */
struct keel_object {
    uint32_t handle; /* its number; stale once the program has freed it */
    enum keel_kind kind;
    int64_t references;
    void (*destroy)(struct keel_object *object); /* NULL for a predefined object, which lives for ever */
};

#define KEEL_PREDEFINED(of_kind, constant)                                            \
    {                                                                                 \
        .handle = (uint32_t)(uintptr_t)(constant), .kind = (of_kind), .references = 1 \
    }

static inline void keel_retain(struct keel_object *object)
{
    object->references++;
}

static inline void keel_release(struct keel_object *object)
{
    if (--object->references == 0 && object->destroy)
        object->destroy(object);
}

/* What MPI_Comm_free and its like do: the handle goes stale now, and the object with its last use. */
static inline void keel_object_free(struct keel_object *object)
{
    keel_handle_remove(object->handle);
    keel_release(object);
}

struct keel_errhandler;

/* An object on which errors are raised: a communicator, a window, a file or a session. */
struct keel_subject {
    struct keel_object object;
    struct keel_errhandler *errhandler; /* a reference; see error/handler.h */
};

/* Who made a callback or stored an attribute, which decides how values are passed. */
enum keel_language {
    KEEL_C,
    KEEL_FORTRAN,         /* attributes and extra state are INTEGER(KIND=MPI_ADDRESS_KIND) */
    KEEL_FORTRAN_INTEGER, /* they are plain INTEGERs, as in MPI_ATTR_PUT and MPI_KEYVAL_CREATE */
};

/* Holds a program's function of any type. */
typedef void keel_callback(void);

#endif
