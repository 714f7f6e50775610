/* The provider's objects: their tables, their refusals and their ends. usage: fabric_objects, with 4 ranks.
 */
#include <malloc.h>
#include <stdbool.h>

#include "rig.h"

static struct rig rig;

static void check_refused(struct fi_info *hints)
{
    struct fi_info *info;
    CHECK_EQ(fi_getinfo(fi_version(), NULL, NULL, 0, hints, &info), -FI_ENODATA);
    fi_freeinfo(hints);
}

static void hints(void)
{
    check_refused(rig_hints(FI_RMA));
    check_refused(rig_hints(FI_MSG | FI_TAGGED));
    struct fi_info *wanted = rig_hints(FI_MSG);
    wanted->domain_attr->data_progress = FI_PROGRESS_AUTO;
    check_refused(wanted);
    wanted = rig_hints(FI_MSG);
    wanted->tx_attr->inject_size = rig.info->tx_attr->inject_size + 1;
    check_refused(wanted);
    CHECK(!(rig.info->caps & FI_DIRECTED_RECV) && rig.info->caps & FI_COLLECTIVE && rig.info->mode == 0);
}

/* A table is its size, and then functions. */
static void check_table(const void *table)
{
    CHECK(table && *(const size_t *)table > sizeof(size_t));
    for (size_t i = 1; i < *(const size_t *)table / sizeof(void *); i++)
        CHECK(((void *const *)table)[i]);
}

static void tables(void)
{
    struct fid_av_set *set = rig_set(&rig, 0, 3, 1);
    struct fid_mc *group = rig_join(&rig, FI_ADDR_NOTAVAIL, set);
    struct fid_mr *region;
    OK(fi_mr_reg(rig.domain, &rig, sizeof rig, FI_SEND, 0, 5, 0, &region, NULL));
    struct fid_ep *ep = rig.ep;
    const void *const all[] = {rig.fabric->fid.ops,
                               rig.fabric->ops,
                               rig.domain->fid.ops,
                               rig.domain->ops,
                               rig.domain->mr,
                               rig.eq->fid.ops,
                               rig.eq->ops,
                               rig.cq->fid.ops,
                               rig.cq->ops,
                               rig.av->fid.ops,
                               rig.av->ops,
                               set->fid.ops,
                               set->ops,
                               group->fid.ops,
                               region->fid.ops,
                               ep->fid.ops,
                               ep->ops,
                               ep->cm,
                               ep->msg,
                               ep->rma,
                               ep->tagged,
                               ep->atomic,
                               ep->collective};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++)
        check_table(all[i]);
    CHECK_EQ(fi_write(ep, &rig, 1, NULL, 0, 0, 0, NULL), -FI_ENOSYS);
    CHECK_EQ(fi_tsend(ep, &rig, 1, NULL, 0, 0, NULL), -FI_ENOSYS);
    CHECK_EQ(fi_atomic(ep, &rig, 1, NULL, 0, 0, 0, FI_INT8, FI_SUM, NULL), -FI_ENOSYS);
    CHECK_EQ(fi_cntr_open(rig.domain, &(struct fi_cntr_attr){0}, &(struct fid_cntr *){0}, NULL), -FI_ENOSYS);
    CHECK_EQ(
        fi_cq_open(rig.domain, &(struct fi_cq_attr){.wait_obj = FI_WAIT_FD}, &(struct fid_cq *){0}, NULL),
        -FI_ENOSYS);
    OK(fi_close(&region->fid));
    OK(fi_close(&group->fid));
    OK(fi_close(&set->fid));
}

static void addresses(void)
{
    struct fid_av *av;
    OK(fi_av_open(rig.domain, &(struct fi_av_attr){.type = FI_AV_MAP}, &av, NULL));
    const uint32_t given[][2] = {{3, 0}, {4, 0}, {1, 2}};
    fi_addr_t indices[3];
    int errors[3];
    CHECK_EQ(fi_av_insert(av, given, 3, indices, FI_SYNC_ERR, errors), 2);
    CHECK(indices[0] == 0 && indices[1] == FI_ADDR_NOTAVAIL && indices[2] == 1);
    CHECK(errors[0] == 0 && errors[1] == FI_EADDRNOTAVAIL && errors[2] == 0);
    char text[32];
    size_t bytes = sizeof text;
    CHECK(strcmp(fi_av_straddr(av, given[2], text, &bytes), "fi_keel://1:2") == 0 &&
          bytes == strlen(text) + 1);
    OK(fi_av_remove(av, indices, 1, 0));
    CHECK_EQ(fi_av_remove(av, indices, 1, 0), -FI_EINVAL);
    CHECK_EQ(fi_av_insertsvc(av, "fi_keel://2:7", NULL, indices, 0, NULL), 1);
    uint32_t found[2];
    OK(fi_av_lookup(av, 0, found, &bytes));
    CHECK(indices[0] == 0 && found[0] == 2 && found[1] == 7 && bytes == sizeof found);
    CHECK_EQ(fi_av_insertsvc(av, "localhost", "0", indices, 0, NULL), -FI_EINVAL);
    OK(fi_close(&av->fid));
    CHECK_EQ(fi_av_open(rig.domain, &(struct fi_av_attr){.name = "other"}, &av, NULL), -FI_ENOENT);
}

/* Its members show in an allgather on the set's own address, which needs no join. */
static void check_members(struct fid_av_set *set, const char *expected)
{
    char mine = (char)('0' + rig.rank), all[5] = "";
    const ssize_t started =
        fi_allgather(rig.ep, &mine, 1, NULL, all, NULL, rig_set_address(set), FI_UINT8, 0, NULL);
    CHECK_EQ(started, strchr(expected, mine) ? 0 : -FI_EINVAL);
    if (!started) {
        rig_await(rig.cq);
        CHECK(strcmp(all, expected) == 0);
    }
}

static void sets(void)
{
    struct fid_av_set *set = rig_set(&rig, 1, 100, 2), *low = rig_set(&rig, 0, 2, 1);
    check_members(set, "13");
    OK(fi_av_set_union(set, low));
    check_members(set, "1302");
    OK(fi_av_set_remove(set, 1));
    CHECK_EQ(fi_av_set_remove(set, 1), -FI_EINVAL);
    OK(fi_av_set_insert(set, 1));
    CHECK_EQ(fi_av_set_insert(set, 1), -FI_EINVAL);
    CHECK_EQ(fi_av_set_insert(set, 4), -FI_EINVAL);
    check_members(set, "3021");
    OK(fi_av_set_intersect(set, low));
    check_members(set, "021");
    OK(fi_av_set_remove(low, 2));
    OK(fi_av_set_diff(set, low));
    check_members(set, "2");

    /* All of a parent may join, but only the set's members are in the group. */
    struct fid_mc *parent = rig_join_all(&rig), *group = rig_join(&rig, fi_mc_addr(parent), low);
    if (rig.rank < 2) {
        rig_barrier(&rig, fi_mc_addr(group));
    } else {
        CHECK_EQ(fi_barrier(rig.ep, fi_mc_addr(group), NULL), -FI_EINVAL);
        CHECK_EQ(fi_join_collective(rig.ep, FI_ADDR_NOTAVAIL, low, 0, &(struct fid_mc *){0}, NULL),
                 -FI_EINVAL);
    }
    struct fid *const fids[] = {&parent->fid, &low->fid, &group->fid, &set->fid};
    for (size_t i = 0; i < sizeof fids / sizeof *fids; i++)
        OK(fi_close(fids[i]));
}

static void bad_collectives(void)
{
    struct fid_mc *mc = rig_join_all(&rig);
    const fi_addr_t group = fi_mc_addr(mc);
    int values[8] = {0};
#define SUM_OF(from, count, to, flags) \
    fi_allreduce(rig.ep, from, count, NULL, to, NULL, group, FI_INT32, FI_SUM, flags, values)
    CHECK_EQ(SUM_OF(values, 2, values + 1, 0), -FI_EINVAL);
    CHECK_EQ(SUM_OF(NULL, 2, values, 0), -FI_EINVAL);
    CHECK_EQ(SUM_OF(values, SIZE_MAX / 4 + 2, values + 4, 0), -FI_EMSGSIZE);
    CHECK_EQ(SUM_OF(values, 1, values + 4, FI_TRIGGER), -FI_EBADFLAGS);
    CHECK_EQ(fi_broadcast(rig.ep, values, 1, NULL, group, 4, FI_INT32, 0, NULL), -FI_EINVAL);
    CHECK_EQ(fi_barrier(rig.ep, 0, NULL), -FI_EINVAL);
    CHECK_EQ(fi_barrier(rig.ep, FI_ADDR_NOTAVAIL, NULL), -FI_EINVAL);
    rig_barrier(&rig, group); /* none of those has taken a place in the order */

    OK(SUM_OF(values, rig.rank == 2 ? 3 : 2, values + 4, 0));
    const struct fi_cq_err_entry error = rig_await_error(rig.cq);
    CHECK(error.err == FI_EINVAL && error.op_context == values && error.flags == FI_COLLECTIVE);
    OK(fi_close(&mc->fid));
    CHECK_EQ(fi_barrier(rig.ep, group, NULL), -FI_EINVAL);
}

static void unready_endpoint(void)
{
    struct fid_ep *ep;
    struct fid_av_set *set = rig_set(&rig, 0, 3, 1);
    OK(fi_endpoint(rig.domain, rig.info, &ep, NULL));
    CHECK_EQ(fi_send(ep, NULL, 0, NULL, 0, NULL), -FI_EOPBADSTATE);
    CHECK_EQ(fi_enable(ep), -FI_ENOAV);
    OK(fi_ep_bind(ep, &rig.av->fid, 0));
    CHECK_EQ(fi_enable(ep), -FI_ENOCQ);
    OK(fi_ep_bind(ep, &rig.cq->fid, FI_RECV));
    OK(fi_enable(ep));
    CHECK_EQ(fi_send(ep, NULL, 0, NULL, 0, NULL), -FI_ENOCQ);
    CHECK_EQ(fi_join_collective(ep, FI_ADDR_NOTAVAIL, set, 0, &(struct fid_mc *){0}, NULL), -FI_ENOEQ);
    CHECK_EQ(fi_getname(&ep->fid, NULL, &(size_t){0}), -FI_ETOOSMALL);
    OK(fi_close(&ep->fid));
    OK(fi_close(&set->fid));
}

static void own_events(void)
{
    uint32_t event;
    char text[6];
    CHECK_EQ(fi_eq_write(rig.eq, FI_NOTIFY, "hello", 6, 0), 6);
    CHECK_EQ(fi_eq_read(rig.eq, &event, text, 5, 0), -FI_ETOOSMALL);
    CHECK_EQ(fi_eq_read(rig.eq, &event, text, 6, FI_PEEK), 6);
    CHECK_EQ(fi_eq_read(rig.eq, &event, text, 6, 0), 6);
    CHECK(event == FI_NOTIFY && strcmp(text, "hello") == 0);
    CHECK_EQ(fi_eq_sread(rig.eq, &event, text, 6, 1, 0), -FI_EAGAIN);
}

/* The others enter the barrier only when rank 0 has seen its group busy. */
static void busy_group(void)
{
    struct fid_mc *group = rig_join_all(&rig);
    if (rig.rank) {
        OK(fi_recv(rig.ep, NULL, 0, NULL, 0, NULL));
        rig_await(rig.cq);
    }
    OK(fi_barrier(rig.ep, fi_mc_addr(group), NULL));
    for (fi_addr_t peer = 1; rig.rank == 0 && peer < 4; peer++) {
        CHECK_EQ(fi_close(&group->fid), -FI_EBUSY);
        OK(fi_inject(rig.ep, NULL, 0, peer));
    }
    rig_await(rig.cq);
    OK(fi_close(&group->fid));
}

/* Each object is tried in a random order. It must close exactly if nothing that uses it is open. */
static void close_at_random(unsigned *seed)
{
    enum { FABRIC, DOMAIN, EQ, CQ, AV, EP, SET, GROUP, REGION, OBJECTS };
    static const unsigned users[OBJECTS] = {[FABRIC] = 1 << DOMAIN | 1 << EQ,
                                            [DOMAIN] = 1 << CQ | 1 << AV | 1 << EP | 1 << REGION,
                                            [EQ] = 1 << EP,
                                            [CQ] = 1 << EP,
                                            [AV] = 1 << EP | 1 << SET,
                                            [EP] = 1 << GROUP};
    struct rig own = rig_open(FI_MSG | FI_COLLECTIVE);
    const fi_addr_t self = (fi_addr_t)own.rank;
    struct fid_av_set *set = rig_set(&own, self, self, 1);
    struct fid_mc *group;
    struct fid_mr *region;
    OK(fi_mr_reg(own.domain, &own, sizeof own, FI_SEND, 0, 0, 0, &region, NULL));
    /* These leave an event, two completions and a receive behind. */
    OK(fi_join_collective(own.ep, FI_ADDR_NOTAVAIL, set, 0, &group, NULL));
    OK(fi_barrier(own.ep, fi_mc_addr(group), NULL));
    OK(fi_barrier(own.ep, rig_set_address(set), NULL));
    OK(fi_recvv(own.ep, (struct iovec[]){{seed, 1}, {&own, 1}}, NULL, 2, FI_ADDR_UNSPEC, NULL));
    struct fid *const fids[OBJECTS] = {&own.fabric->fid, &own.domain->fid, &own.eq->fid,
                                       &own.cq->fid,     &own.av->fid,     &own.ep->fid,
                                       &set->fid,        &group->fid,      &region->fid};
    for (unsigned open = (1 << OBJECTS) - 1; open;) {
        const int object = rand_r(seed) % OBJECTS;
        if (!(open & 1U << object))
            continue;
        const bool used = open & users[object];
        CHECK_EQ(fi_close(fids[object]), used ? -FI_EBUSY : 0);
        open &= used ? ~0U : ~(1U << object);
    }
    fi_freeinfo(own.info);
}

/* The smallest leak is 32 bytes a round. The slack is for what the allocator's caches hold. */
static void close_in_any_order(void)
{
    enum { ROUNDS = 1000, SLACK_BYTES = 16 * ROUNDS };
    unsigned seed = (unsigned)rig.rank;
    size_t used[2];
    for (int half = 0; half < 2; half++) {
        for (int round = 0; round < ROUNDS; round++)
            close_at_random(&seed);
        used[half] = mallinfo2().uordblks;
    }
    CHECK(used[1] < used[0] + SLACK_BYTES);
}

int main(void)
{
    rig = rig_open(FI_MSG | FI_COLLECTIVE);
    CHECK_EQ(rig.ranks, 4);
    hints();
    tables();
    addresses();
    sets();
    unready_endpoint();
    own_events();
    busy_group();
    bad_collectives();
    rig_close(&rig);
    close_in_any_order();
    return 0;
}
