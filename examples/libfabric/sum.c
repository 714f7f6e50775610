/* A plain libfabric program: each rank adds up the numbers of all, again and again.
 *
 *     cc sum.c -lfabric -o sum
 *     FI_PROVIDER_PATH=/opt/keel/lib keel run -n 4 --kill 1@2s ./sum 3000000
 */
#include <rdma/fi_collective.h>
#include <stdio.h>
#include <stdlib.h>

#define TRY(call) check(call, #call)

static void check(ssize_t result, const char *call)
{
    if (result < 0) {
        fprintf(stderr, "%s: %s\n", call, fi_strerror((int)-result));
        exit(EXIT_FAILURE);
    }
}

int main(int argc, char **argv)
{
    struct fi_info *hints = fi_allocinfo(), *info;
    hints->caps = FI_MSG | FI_COLLECTIVE;
    hints->ep_attr->type = FI_EP_RDM;
    hints->fabric_attr->prov_name = strdup("keel");
    TRY(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &info));

    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_eq *eq;
    struct fid_cq *cq;
    struct fid_av *av;
    struct fid_ep *ep;
    struct fi_av_attr job = {.type = FI_AV_TABLE, .name = "job", .flags = FI_READ};
    TRY(fi_fabric(info->fabric_attr, &fabric, NULL));
    TRY(fi_domain(fabric, info, &domain, NULL));
    TRY(fi_eq_open(fabric, &(struct fi_eq_attr){.wait_obj = FI_WAIT_UNSPEC}, &eq, NULL));
    TRY(fi_cq_open(domain, &(struct fi_cq_attr){.wait_obj = FI_WAIT_UNSPEC}, &cq, NULL));
    TRY(fi_av_open(domain, &job, &av, NULL)); /* entry r is rank r, and job.count the number of ranks */
    TRY(fi_endpoint(domain, info, &ep, NULL));
    TRY(fi_ep_bind(ep, &av->fid, 0));
    TRY(fi_ep_bind(ep, &eq->fid, 0));
    TRY(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV));
    TRY(fi_enable(ep));

    struct {
        uint32_t rank, port;
    } me;
    TRY(fi_getname(&ep->fid, &me, &(size_t){sizeof me}));

    struct fid_av_set *set;
    struct fid_mc *group;
    struct fi_eq_entry joined;
    fi_addr_t everyone;
    uint32_t event;
    TRY(fi_av_set(av, &(struct fi_av_set_attr){.flags = FI_UNIVERSE}, &set, NULL));
    TRY(fi_av_set_addr(set, &everyone));
    TRY(fi_join_collective(ep, everyone, set, 0, &group, NULL));
    TRY(fi_eq_sread(eq, &event, &joined, sizeof joined, -1, 0));

    const long steps = argc > 1 ? strtol(argv[1], NULL, 10) : 1000;
    int64_t total = 0;
    for (long step = 0; step < steps; step++) {
        const int64_t mine = step + me.rank;
        int64_t sum;
        struct fi_cq_entry done;
        TRY(fi_allreduce(ep, &mine, 1, NULL, &sum, NULL, fi_mc_addr(group), FI_INT64, FI_SUM, 0, NULL));
        TRY(fi_cq_sread(cq, &done, 1, NULL, -1));
        total += sum;
    }
    if (me.rank == 0)
        printf("%zu ranks, %ld steps: %lld\n", job.count, steps, (long long)total);

    struct fid *opened[] = {&group->fid, &set->fid, &ep->fid,     &av->fid,
                            &cq->fid,    &eq->fid,  &domain->fid, &fabric->fid};
    for (size_t i = 0; i < sizeof opened / sizeof *opened; i++)
        TRY(fi_close(opened[i]));
    fi_freeinfo(info);
    fi_freeinfo(hints);
    return 0;
}
