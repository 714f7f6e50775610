/* The objects of the libfabric provider, and what its files call in each other.
 *
 * Each object begins with the part that libfabric defines. All state is read and changed inside Keel, which
 * makes the provider thread-safe and keeps checkpoints out of its calls. It holds no descriptor and no
 * thread, so an image holds all of it. Failures are negative fabric errors. */
#ifndef KEEL_FABRIC_PROVIDER_H
#define KEEL_FABRIC_PROVIDER_H

#include <rdma/fabric.h>
#include <rdma/fi_collective.h>
#include <rdma/fi_tagged.h>

#include "base/bits.h"
#include "rank/party.h"
#include "rank/stall.h"

#define KEEL_FI_NAME "keel"
#define KEEL_FI_JOB_AV "job"
#define KEEL_FI_MOST_BYTES ((size_t)PTRDIFF_MAX)

/* A send completes once its message is in the log, which no failure of the sender can take back. */
#define KEEL_FI_COLLECTIVE_FLAGS (FI_COMPLETION | FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE)
#define KEEL_FI_SEND_FLAGS (KEEL_FI_COLLECTIVE_FLAGS | FI_INJECT | FI_MATCH_COMPLETE)
#define KEEL_FI_RECV_FLAGS FI_COMPLETION

enum {
    KEEL_FI_INJECT_BYTES = 8192,
    KEEL_FI_QUEUE_SIZE = 65536, /* operations under way on an endpoint, in each direction */
    KEEL_FI_IOV_LIMIT = 16,
};

/* An endpoint's address, as the manual gives it. */
struct keel_fi_address {
    uint32_t rank, port;
};

/* In each object, `users` counts the open objects that refer to it. */

struct keel_fi_fabric {
    struct fid_fabric fid;
    size_t users;
};

struct keel_fi_eq {
    struct fid_eq fid;
    size_t users;
    struct keel_fi_fabric *fabric;
    struct keel_link events;
};

struct keel_fi_domain {
    struct fid_domain fid;
    size_t users;
    struct keel_fi_fabric *fabric;
    struct keel_fi_eq *eq;
};

struct keel_fi_cq {
    struct fid_cq fid;
    size_t users;
    struct keel_fi_domain *domain;
    size_t entry_bytes;
    struct keel_link operations; /* completed, oldest first */
    bool signalled;
};

struct keel_fi_av {
    struct fid_av fid;
    size_t users;
    struct keel_fi_domain *domain;
    bool read_only;
    struct keel_fi_av_entry *entries;
    size_t count, room, lowest_unused;
    fi_addr_t *first_of_rank; /* heads the chain of each rank's entries */
    struct keel_link sets;
};

struct keel_fi_set {
    struct fid_av_set fid;
    struct keel_fi_av *av;
    struct keel_link link;
    fi_addr_t address; /* for collectives */
    fi_addr_t *members;
    bool *has;          /* by address */
    size_t count, room; /* `room` is that of both tables */
};

enum keel_fi_direction { KEEL_FI_TX, KEEL_FI_RX, KEEL_FI_DIRECTIONS };

struct keel_fi_endpoint {
    struct fid_ep fid;
    size_t users;
    struct keel_fi_domain *domain;
    struct keel_link link; /* among the process's, in the order of their ports */
    struct keel_fi_address address;
    bool enabled, directed, closing;
    struct keel_fi_av *av;
    struct keel_fi_eq *eq;
    struct keel_fi_lane {
        struct keel_fi_cq *cq;
        bool selective;
        uint64_t flags; /* for the calls that take none */
        size_t under_way;
    } lanes[KEEL_FI_DIRECTIONS];
    struct keel_link messages; /* sends and receives under way */
    struct keel_link groups;   /* the last used comes last */
};

/* A transfer, and then its entry in a completion queue. */
struct keel_fi_operation {
    struct keel_link link;
    struct keel_fi_endpoint *endpoint;
    enum keel_fi_direction direction;
    bool wants_entry; /* a failure gets one anyway */
    struct fi_cq_tagged_entry entry;
    fi_addr_t source;
    size_t lost_bytes;
    int error; /* positive, or 0 */
    union {
        struct {
            struct keel_request request;
            void *copy; /* of an injected message that had to wait */
        };
        struct keel_errand errand;
    };
};

/* The object that a pointer to its `fid` stands for. */
#define KEEL_FI(kind, pointer) ((struct keel_fi_##kind *)(pointer))

/* Ends a call that began with keel_rank_enter. */
static inline ssize_t keel_fi_leave(ssize_t result)
{
    keel_rank_leave();
    return result;
}

/* info.c */
/* Tells libfabric's log why, and returns -error. */
#define KEEL_FI_FAIL(error, ...) (keel_fi_warn(__func__, __LINE__, __VA_ARGS__), -(error))
void keel_fi_warn(const char *function, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4), cold));

/* fabric.c */
int keel_fi_fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **made, void *context);
int keel_fi_check_unused(size_t users, const char *what);

/* domain.c */
int keel_fi_domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **made,
                        void *context);

/* events.c */
int keel_fi_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **made, void *context);
/* An event is made ahead, so that posting it cannot fail. One that is not posted goes to free(). */
struct keel_fi_event *keel_fi_event_create(uint32_t kind, const void *entry, size_t bytes);
void keel_fi_event_post(struct keel_fi_eq *eq, struct keel_fi_event *event);

/* completions.c */
int keel_fi_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **made, void *context);
int keel_fi_check_wait_object(enum fi_wait_obj object);
/* Makes progress until the condition holds or the time is up; a negative time is never up. */
void keel_fi_wait(keel_ready_fn *ready, void *argument, int timeout_ms);
/* Copies as much of `text` as fits, if there is a buffer, and returns the copy or else `text`. */
const char *keel_fi_give_text(const char *text, char *buffer, size_t bytes);
int keel_fi_check_lane(struct keel_fi_endpoint *endpoint, enum keel_fi_direction direction);
/* `flags` are the call's, and `kind` the completion's. NULL if memory ran out. */
struct keel_fi_operation *keel_fi_operation_begin(struct keel_fi_endpoint *endpoint,
                                                  enum keel_fi_direction direction, uint64_t flags,
                                                  uint64_t kind, void *context);
void keel_fi_operation_complete(struct keel_fi_operation *operation);
void keel_fi_operation_discard(struct keel_fi_operation *operation);
void keel_fi_operations_trim(void);

/* addresses.c */
int keel_fi_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **made, void *context);
const struct keel_fi_address *keel_fi_av_address(const struct keel_fi_av *av, fi_addr_t index); /* or NULL */
fi_addr_t keel_fi_av_index(const struct keel_fi_av *av, struct keel_fi_address address);

/* sets.c */
int keel_fi_set_open(struct fid_av *av, struct fi_av_set_attr *attr, struct fid_av_set **made, void *context);
/* An address for collectives that is no peer's, and that nothing has had before. */
fi_addr_t keel_fi_mint_address(void);
const struct keel_fi_set *keel_fi_set_find(const struct keel_fi_av *av, fi_addr_t address); /* or NULL */

/* endpoint.c */
int keel_fi_endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **made,
                          void *context);
/* Withdraws the receives of the endpoints that a program leaves open at its exit. */
void keel_fi_endpoints_abandon(void);

/* messages.c */
extern struct fi_ops_msg keel_fi_message_ops;
ssize_t keel_fi_cancel(fid_t fid, void *context);
/* Withdraws what it can in that direction. The rest completes as progress is made. */
void keel_fi_messages_withdraw(struct keel_fi_endpoint *endpoint, enum keel_fi_direction direction);

/* groups.c */
struct keel_fi_group;
int keel_fi_join(struct fid_ep *ep, const void *address, uint64_t flags, struct fid_mc **made, void *context);
int keel_fi_group_find(struct keel_fi_endpoint *endpoint, fi_addr_t address, struct keel_fi_group **found);
struct keel_party *keel_fi_group_party(const struct keel_fi_group *group);
int keel_fi_group_index(const struct keel_fi_group *group, fi_addr_t member); /* or -1 */
/* For an endpoint that closes: frees the groups that no fid_mc stands for, unless one is in use. */
int keel_fi_groups_close(struct keel_fi_endpoint *endpoint);

/* collectives.c */
extern struct fi_ops_collective keel_fi_collective_ops;
int keel_fi_query_collective(struct fid_domain *domain, enum fi_collective_op collective,
                             struct fi_collective_attr *attr, uint64_t flags);

#endif
