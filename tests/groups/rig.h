/* The objects that a libfabric program opens, knowing libfabric's manual and the provider's page. */
#ifndef KEEL_TESTS_GROUPS_RIG_H
#define KEEL_TESTS_GROUPS_RIG_H

#include <rdma/fi_collective.h>
#include <rdma/fi_tagged.h>

#include "plain_check.h"

#define OK(call) CHECK_EQ(call, 0)

struct rig {
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_eq *eq;
    struct fid_cq *cq;
    struct fid_av *av;
    struct fid_ep *ep;
    int rank, ranks;
};

static inline struct fi_info *rig_hints(uint64_t caps)
{
    struct fi_info *hints = fi_allocinfo();
    CHECK(hints && (hints->fabric_attr->prov_name = strdup("keel")));
    hints->caps = caps;
    hints->ep_attr->type = FI_EP_RDM;
    return hints;
}

static inline struct fid_ep *rig_endpoint(const struct rig *rig, struct fid_cq *cq, uint64_t cq_flags)
{
    struct fid_ep *ep;
    OK(fi_endpoint(rig->domain, rig->info, &ep, NULL));
    OK(fi_ep_bind(ep, &rig->av->fid, 0));
    OK(fi_ep_bind(ep, &rig->eq->fid, 0));
    OK(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV | cq_flags));
    OK(fi_enable(ep));
    return ep;
}

/* It asks for the version of the libfabric that it runs with, as a program built for that one would. */
static inline struct rig rig_open(uint64_t caps)
{
    struct rig rig = {0};
    struct fi_info *hints = rig_hints(caps);
    OK(fi_getinfo(fi_version(), NULL, NULL, 0, hints, &rig.info));
    fi_freeinfo(hints);
    OK(fi_fabric(rig.info->fabric_attr, &rig.fabric, NULL));
    OK(fi_domain(rig.fabric, rig.info, &rig.domain, NULL));
    OK(fi_eq_open(rig.fabric, &(struct fi_eq_attr){.wait_obj = FI_WAIT_UNSPEC}, &rig.eq, NULL));
    struct fi_cq_attr queue = {.format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_UNSPEC};
    OK(fi_cq_open(rig.domain, &queue, &rig.cq, NULL));
    struct fi_av_attr job = {.name = "job"};
    OK(fi_av_open(rig.domain, &job, &rig.av, NULL));
    rig.ep = rig_endpoint(&rig, rig.cq, 0);
    uint32_t address[2];
    OK(fi_getname(&rig.ep->fid, address, &(size_t){sizeof address}));
    rig.rank = (int)address[0];
    rig.ranks = (int)job.count;
    return rig;
}

static inline void rig_close(struct rig *rig)
{
    struct fid *const fids[] = {&rig->ep->fid, &rig->av->fid,     &rig->cq->fid,
                                &rig->eq->fid, &rig->domain->fid, &rig->fabric->fid};
    for (size_t i = 0; i < sizeof fids / sizeof *fids; i++)
        OK(fi_close(fids[i]));
    fi_freeinfo(rig->info);
}

/* With a stride of 0, an empty set. */
static inline struct fid_av_set *rig_set(const struct rig *rig, fi_addr_t first, fi_addr_t last,
                                         uint64_t stride)
{
    struct fid_av_set *set;
    struct fi_av_set_attr attr = {.start_addr = stride ? first : FI_ADDR_NOTAVAIL,
                                  .end_addr = stride ? last : FI_ADDR_NOTAVAIL,
                                  .stride = stride};
    OK(fi_av_set(rig->av, &attr, &set, NULL));
    return set;
}

static inline fi_addr_t rig_set_address(struct fid_av_set *set)
{
    fi_addr_t address;
    OK(fi_av_set_addr(set, &address));
    return address;
}

static inline struct fid_mc *rig_join(const struct rig *rig, fi_addr_t parent, struct fid_av_set *set)
{
    struct fid_mc *group;
    struct fi_eq_entry entry;
    uint32_t event;
    OK(fi_join_collective(rig->ep, parent, set, 0, &group, &event));
    CHECK_EQ(fi_eq_sread(rig->eq, &event, &entry, sizeof entry, -1, 0), sizeof entry);
    CHECK(event == FI_JOIN_COMPLETE && entry.fid == &group->fid && entry.context == &event);
    return group;
}

static inline struct fid_mc *rig_join_all(const struct rig *rig)
{
    struct fid_av_set *all;
    OK(fi_av_set(rig->av, &(struct fi_av_set_attr){.flags = FI_UNIVERSE}, &all, NULL));
    struct fid_mc *group = rig_join(rig, rig_set_address(all), all);
    OK(fi_close(&all->fid));
    return group;
}

static inline struct fi_cq_msg_entry rig_await(struct fid_cq *cq)
{
    struct fi_cq_msg_entry entry;
    CHECK_EQ(fi_cq_sread(cq, &entry, 1, NULL, -1), 1);
    return entry;
}

static inline struct fi_cq_err_entry rig_await_error(struct fid_cq *cq)
{
    struct fi_cq_err_entry entry = {0};
    CHECK_EQ(fi_cq_sread(cq, &entry, 1, NULL, -1), -FI_EAVAIL);
    CHECK_EQ(fi_cq_readerr(cq, &entry, 0), 1);
    return entry;
}

/* The queue must have nothing else to come. */
static inline void rig_barrier(const struct rig *rig, fi_addr_t group)
{
    OK(fi_barrier(rig->ep, group, &group));
    CHECK(rig_await(rig->cq).op_context == &group);
}

#endif
