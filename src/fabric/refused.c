#include "fabric/refused.h"

KEEL_FI_REFUSE(int keel_fi_no_bind(struct fid *fid, struct fid *other, uint64_t flags))
KEEL_FI_REFUSE(int keel_fi_no_control(struct fid *fid, int command, void *argument))
KEEL_FI_REFUSE(int keel_fi_no_ops_open(struct fid *fid, const char *name, uint64_t flags, void **ops,
                                       void *context))
KEEL_FI_REFUSE(int keel_fi_no_tostr(const struct fid *fid, char *buffer, size_t bytes))
KEEL_FI_REFUSE(int keel_fi_no_ops_set(struct fid *fid, const char *name, uint64_t flags, void *ops,
                                      void *context))

/* The runs of parameters that the transfers share. */
#define REMOTE fi_addr_t peer, uint64_t address, uint64_t key
#define VECTOR(name) const struct iovec *name, void **name##_desc, size_t name##_count
#define ELEMENTS(name) const struct fi_ioc *name, void **name##_desc, size_t name##_count
#define RESULTS struct fi_ioc *results, void **results_desc, size_t results_count
#define OUTGOING struct fid_ep *ep, const void *buffer, size_t count
#define INCOMING struct fid_ep *ep, void *buffer, size_t count
#define ACTION enum fi_datatype datatype, enum fi_op op

KEEL_FI_REFUSE(static ssize_t rma_read(INCOMING, void *desc, REMOTE, void *context))
KEEL_FI_REFUSE(static ssize_t rma_vector(struct fid_ep *ep, VECTOR(local), REMOTE, void *context))
KEEL_FI_REFUSE(static ssize_t rma_message(struct fid_ep *ep, const struct fi_msg_rma *message,
                                          uint64_t flags))
KEEL_FI_REFUSE(static ssize_t rma_write(OUTGOING, void *desc, REMOTE, void *context))
KEEL_FI_REFUSE(static ssize_t rma_inject(OUTGOING, REMOTE))
KEEL_FI_REFUSE(static ssize_t rma_write_data(OUTGOING, void *desc, uint64_t data, REMOTE, void *context))
KEEL_FI_REFUSE(static ssize_t rma_inject_data(OUTGOING, uint64_t data, REMOTE))

struct fi_ops_rma keel_fi_no_rma = {
    .size = sizeof keel_fi_no_rma,
    .read = rma_read,
    .readv = rma_vector,
    .readmsg = rma_message,
    .write = rma_write,
    .writev = rma_vector,
    .writemsg = rma_message,
    .inject = rma_inject,
    .writedata = rma_write_data,
    .injectdata = rma_inject_data,
};

#define TAGGED fi_addr_t peer, uint64_t tag

KEEL_FI_REFUSE(static ssize_t tagged_recv(INCOMING, void *desc, TAGGED, uint64_t ignore, void *context))
KEEL_FI_REFUSE(static ssize_t tagged_recv_vector(struct fid_ep *ep, VECTOR(local), TAGGED, uint64_t ignore,
                                                 void *context))
KEEL_FI_REFUSE(static ssize_t tagged_message(struct fid_ep *ep, const struct fi_msg_tagged *message,
                                             uint64_t flags))
KEEL_FI_REFUSE(static ssize_t tagged_send(OUTGOING, void *desc, TAGGED, void *context))
KEEL_FI_REFUSE(static ssize_t tagged_send_vector(struct fid_ep *ep, VECTOR(local), TAGGED, void *context))
KEEL_FI_REFUSE(static ssize_t tagged_inject(OUTGOING, TAGGED))
KEEL_FI_REFUSE(static ssize_t tagged_send_data(OUTGOING, void *desc, uint64_t data, TAGGED, void *context))
KEEL_FI_REFUSE(static ssize_t tagged_inject_data(OUTGOING, uint64_t data, TAGGED))

struct fi_ops_tagged keel_fi_no_tagged = {
    .size = sizeof keel_fi_no_tagged,
    .recv = tagged_recv,
    .recvv = tagged_recv_vector,
    .recvmsg = tagged_message,
    .send = tagged_send,
    .sendv = tagged_send_vector,
    .sendmsg = tagged_message,
    .inject = tagged_inject,
    .senddata = tagged_send_data,
    .injectdata = tagged_inject_data,
};

#define ATOMIC_MESSAGE struct fid_ep *ep, const struct fi_msg_atomic *message
#define RESULT void *result, void *result_desc

KEEL_FI_REFUSE(static ssize_t atomic_write(OUTGOING, void *desc, REMOTE, ACTION, void *context))
KEEL_FI_REFUSE(static ssize_t atomic_write_vector(struct fid_ep *ep, ELEMENTS(local), REMOTE, ACTION,
                                                  void *context))
KEEL_FI_REFUSE(static ssize_t atomic_write_message(ATOMIC_MESSAGE, uint64_t flags))
KEEL_FI_REFUSE(static ssize_t atomic_inject(OUTGOING, REMOTE, ACTION))
KEEL_FI_REFUSE(static ssize_t atomic_fetch(OUTGOING, void *desc, RESULT, REMOTE, ACTION, void *context))
KEEL_FI_REFUSE(static ssize_t atomic_fetch_vector(struct fid_ep *ep, ELEMENTS(local), RESULTS, REMOTE, ACTION,
                                                  void *context))
KEEL_FI_REFUSE(static ssize_t atomic_fetch_message(ATOMIC_MESSAGE, RESULTS, uint64_t flags))
KEEL_FI_REFUSE(static ssize_t atomic_compare(OUTGOING, void *desc, const void *compare, void *compare_desc,
                                             RESULT, REMOTE, ACTION, void *context))
KEEL_FI_REFUSE(static ssize_t atomic_compare_vector(struct fid_ep *ep, ELEMENTS(local), ELEMENTS(compare),
                                                    RESULTS, REMOTE, ACTION, void *context))
KEEL_FI_REFUSE(static ssize_t atomic_compare_message(ATOMIC_MESSAGE, ELEMENTS(compare), RESULTS,
                                                     uint64_t flags))
KEEL_FI_REFUSE(static int atomic_valid(struct fid_ep *ep, ACTION, size_t *count))

struct fi_ops_atomic keel_fi_no_atomic = {
    .size = sizeof keel_fi_no_atomic,
    .write = atomic_write,
    .writev = atomic_write_vector,
    .writemsg = atomic_write_message,
    .inject = atomic_inject,
    .readwrite = atomic_fetch,
    .readwritev = atomic_fetch_vector,
    .readwritemsg = atomic_fetch_message,
    .compwrite = atomic_compare,
    .compwritev = atomic_compare_vector,
    .compwritemsg = atomic_compare_message,
    .writevalid = atomic_valid,
    .readwritevalid = atomic_valid,
    .compwritevalid = atomic_valid,
};
