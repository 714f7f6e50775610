/* What the provider does not do. libfabric's inline functions call most entries of a table unchecked, so each
 * has a function of its own type that gives -FI_ENOSYS. */
#ifndef KEEL_FABRIC_REFUSED_H
#define KEEL_FABRIC_REFUSED_H

#include "fabric/provider.h"

/* `head` is a declarator. NOLINTBEGIN(bugprone-macro-parentheses) */
#define KEEL_FI_REFUSE(head)                                                                     \
    _Pragma("GCC diagnostic push") _Pragma("GCC diagnostic ignored \"-Wunused-parameter\"") head \
    {                                                                                            \
        return KEEL_FI_FAIL(FI_ENOSYS, "the provider does not offer this");                      \
    }                                                                                            \
    _Pragma("GCC diagnostic pop")
/* NOLINTEND(bugprone-macro-parentheses) */

/* The table of an object, from the three entries in which objects differ. */
#define KEEL_FI_OBJECT_OPS(close_function, bind_function, control_function)                        \
    {                                                                                              \
        .size = sizeof(struct fi_ops), .close = (close_function), .bind = (bind_function),         \
        .control = (control_function), .ops_open = keel_fi_no_ops_open, .tostr = keel_fi_no_tostr, \
        .ops_set = keel_fi_no_ops_set                                                              \
    }

int keel_fi_no_bind(struct fid *fid, struct fid *other, uint64_t flags);
int keel_fi_no_control(struct fid *fid, int command, void *argument);
int keel_fi_no_ops_open(struct fid *fid, const char *name, uint64_t flags, void **ops, void *context);
int keel_fi_no_tostr(const struct fid *fid, char *buffer, size_t bytes);
int keel_fi_no_ops_set(struct fid *fid, const char *name, uint64_t flags, void *ops, void *context);

extern struct fi_ops_rma keel_fi_no_rma;
extern struct fi_ops_tagged keel_fi_no_tagged;
extern struct fi_ops_atomic keel_fi_no_atomic;

#endif
