/* Domains, and memory regions. No buffer needs registering, but a portable program does it anyway. */
#include <stdlib.h>

#include "fabric/refused.h"

struct keel_fi_region {
    struct fid_mr fid;
    struct keel_fi_domain *domain;
};

static int close_region(struct fid *fid)
{
    keel_rank_enter();
    KEEL_FI(region, fid)->domain->users--;
    free(fid);
    return keel_fi_leave(0);
}

static struct fi_ops region_object_ops =
    KEEL_FI_OBJECT_OPS(close_region, keel_fi_no_bind, keel_fi_no_control);

static int register_vector(struct fid *fid, const struct iovec *vector, size_t count, uint64_t access,
                           uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **made, void *context)
{
    (void)vector, (void)access, (void)offset;
    if (!made || count > KEEL_FI_IOV_LIMIT)
        return -FI_EINVAL;
    if (flags)
        return KEEL_FI_FAIL(FI_EBADFLAGS, "a memory region takes no flags");
    struct keel_fi_region *region = malloc(sizeof *region);
    if (!region)
        return -FI_ENOMEM;
    *region = (struct keel_fi_region){.fid = {.fid = {FI_CLASS_MR, context, &region_object_ops}, .key = key},
                                      .domain = KEEL_FI(domain, fid)};
    *made = &region->fid;
    keel_rank_enter();
    region->domain->users++;
    return keel_fi_leave(0);
}

static int register_buffer(struct fid *fid, const void *buffer, size_t bytes, uint64_t access,
                           uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **made, void *context)
{
    return register_vector(fid, &(struct iovec){(void *)buffer, bytes}, 1, access, offset, key, flags, made,
                           context);
}

static int register_as_told(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
                            struct fid_mr **made)
{
    if (!attr)
        return -FI_EINVAL;
    return register_vector(fid, attr->mr_iov, attr->iov_count, attr->access, attr->offset,
                           attr->requested_key, flags, made, attr->context);
}

static struct fi_ops_mr region_ops = {
    .size = sizeof region_ops, .reg = register_buffer, .regv = register_vector, .regattr = register_as_told};

static int close_domain(struct fid *fid)
{
    struct keel_fi_domain *domain = KEEL_FI(domain, fid);
    keel_rank_enter();
    const int busy = keel_fi_check_unused(domain->users, "domain");
    if (busy)
        return keel_fi_leave(busy);
    if (domain->eq)
        domain->eq->users--;
    domain->fabric->users--;
    free(domain);
    return keel_fi_leave(0);
}

static int bind_domain(struct fid *fid, struct fid *other, uint64_t flags)
{
    struct keel_fi_domain *domain = KEEL_FI(domain, fid);
    if (flags)
        return KEEL_FI_FAIL(FI_EBADFLAGS, "memory is always registered at once");
    keel_rank_enter();
    if (!other || other->fclass != FI_CLASS_EQ || domain->eq || KEEL_FI(eq, other)->fabric != domain->fabric)
        return keel_fi_leave(KEEL_FI_FAIL(FI_EINVAL, "a domain is bound to one event queue of its fabric"));
    domain->eq = KEEL_FI(eq, other);
    domain->eq->users++;
    return keel_fi_leave(0);
}

static int open_endpoint_with_flags(struct fid_domain *domain, struct fi_info *info, struct fid_ep **made,
                                    uint64_t flags, void *context)
{
    return flags ? -FI_EBADFLAGS : keel_fi_endpoint_open(domain, info, made, context);
}

KEEL_FI_REFUSE(static int scalable_endpoint(struct fid_domain *domain, struct fi_info *info,
                                            struct fid_ep **made, void *context))
KEEL_FI_REFUSE(static int counter(struct fid_domain *domain, struct fi_cntr_attr *attr,
                                  struct fid_cntr **made, void *context))
KEEL_FI_REFUSE(static int poll_set(struct fid_domain *domain, struct fi_poll_attr *attr,
                                   struct fid_poll **made))
KEEL_FI_REFUSE(static int shared_tx(struct fid_domain *domain, struct fi_tx_attr *attr, struct fid_stx **made,
                                    void *context))
KEEL_FI_REFUSE(static int shared_rx(struct fid_domain *domain, struct fi_rx_attr *attr, struct fid_ep **made,
                                    void *context))
KEEL_FI_REFUSE(static int query_atomic(struct fid_domain *domain, enum fi_datatype datatype, enum fi_op op,
                                       struct fi_atomic_attr *attr, uint64_t flags))

static struct fi_ops object_ops = KEEL_FI_OBJECT_OPS(close_domain, bind_domain, keel_fi_no_control);

static struct fi_ops_domain domain_ops = {
    .size = sizeof domain_ops,
    .av_open = keel_fi_av_open,
    .cq_open = keel_fi_cq_open,
    .endpoint = keel_fi_endpoint_open,
    .scalable_ep = scalable_endpoint,
    .cntr_open = counter,
    .poll_open = poll_set,
    .stx_ctx = shared_tx,
    .srx_ctx = shared_rx,
    .query_atomic = query_atomic,
    .query_collective = keel_fi_query_collective,
    .endpoint2 = open_endpoint_with_flags,
};

int keel_fi_domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **made,
                        void *context)
{
    if (!info || !made)
        return -FI_EINVAL;
    struct keel_fi_domain *domain = malloc(sizeof *domain);
    if (!domain)
        return -FI_ENOMEM;
    *domain = (struct keel_fi_domain){
        .fid = {.fid = {FI_CLASS_DOMAIN, context, &object_ops}, .ops = &domain_ops, .mr = &region_ops},
        .fabric = KEEL_FI(fabric, fabric)};
    *made = &domain->fid;
    keel_rank_enter();
    domain->fabric->users++;
    return keel_fi_leave(0);
}
