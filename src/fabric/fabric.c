/* Fabrics, and with them the process's life as a rank: opening the first joins the job. */
#include <pthread.h>
#include <stdlib.h>

#include "fabric/refused.h"

static size_t open_fabrics;
static bool exit_barred;
static bool watching;          /* for the exit and for forks */
static bool failing, in_child; /* what has been seen */

static void bar_exit(bool barred)
{
    if (barred != exit_barred)
        keel_rank_may_exit(!barred);
    exit_barred = barred;
}

static void note_exit(int status, void *unused)
{
    (void)unused;
    failing = (status & 0xff) != 0;
}

static void note_fork(void)
{
    in_child = true;
}

/* libfabric lets a program exit with objects open. If it has failed, though, others may be waiting for it,
 * and the exit stays barred so that it ends the job. */
__attribute__((destructor)) static void let_exit(void)
{
    if (!watching || in_child || failing)
        return;
    keel_rank_enter();
    keel_fi_endpoints_abandon();
    bar_exit(false);
    keel_rank_leave();
}

static int join_job(void)
{
    struct keel_error why;
    if (keel_rank_join(&why)) /* libfabric would lose the reason, and the job cannot go on */
        keel_rank_abort(EXIT_FAILURE, why.text);
    if (!watching && (pthread_atfork(NULL, NULL, note_fork) || on_exit(note_exit, NULL)))
        return -FI_ENOMEM;
    watching = true;
    return 0;
}

int keel_fi_check_unused(size_t users, const char *what)
{
    return users
               ? KEEL_FI_FAIL(FI_EBUSY, "the %s is used by open objects (%zu); close them first", what, users)
               : 0;
}

static int close_fabric(struct fid *fid)
{
    keel_rank_enter();
    const int busy = keel_fi_check_unused(KEEL_FI(fabric, fid)->users, "fabric");
    if (busy)
        return keel_fi_leave(busy);
    free(fid);
    if (--open_fabrics == 0) {
        keel_fi_operations_trim();
        bar_exit(false);
    }
    return keel_fi_leave(0);
}

static int open_domain_with_flags(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **made,
                                  uint64_t flags, void *context)
{
    return flags ? -FI_EBADFLAGS : keel_fi_domain_open(fabric, info, made, context);
}

KEEL_FI_REFUSE(static int passive_endpoint(struct fid_fabric *fabric, struct fi_info *info,
                                           struct fid_pep **made, void *context))
KEEL_FI_REFUSE(static int wait_set(struct fid_fabric *fabric, struct fi_wait_attr *attr,
                                   struct fid_wait **made))
KEEL_FI_REFUSE(static int try_wait(struct fid_fabric *fabric, struct fid **fids, int count))

static struct fi_ops object_ops = KEEL_FI_OBJECT_OPS(close_fabric, keel_fi_no_bind, keel_fi_no_control);

static struct fi_ops_fabric fabric_ops = {
    .size = sizeof fabric_ops,
    .domain = keel_fi_domain_open,
    .passive_ep = passive_endpoint,
    .eq_open = keel_fi_eq_open,
    .wait_open = wait_set,
    .trywait = try_wait,
    .domain2 = open_domain_with_flags,
};

int keel_fi_fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **made, void *context)
{
    if (!made || strcasecmp(attr->name, KEEL_FI_NAME) != 0)
        return KEEL_FI_FAIL(FI_EINVAL, "the one fabric is called " KEEL_FI_NAME);
    keel_rank_enter();
    struct keel_fi_fabric *fabric = join_job() ? NULL : calloc(1, sizeof *fabric);
    if (!fabric)
        return keel_fi_leave(-FI_ENOMEM);
    fabric->fid = (struct fid_fabric){.fid = {FI_CLASS_FABRIC, context, &object_ops}, .ops = &fabric_ops};
    open_fabrics++;
    bar_exit(true);
    *made = &fabric->fid;
    return keel_fi_leave(0);
}
