/* Address vectors. Both types are tables, and an fi_addr_t is an index. */
#include <stdio.h>
#include <stdlib.h>

#include "fabric/refused.h"

#define URL_PREFIX "fi_" KEEL_FI_NAME "://"

struct keel_fi_av_entry {
    struct keel_fi_address address;
    bool used;
    fi_addr_t next_of_rank;
};

const struct keel_fi_address *keel_fi_av_address(const struct keel_fi_av *av, fi_addr_t index)
{
    return index < av->count && av->entries[index].used ? &av->entries[index].address : NULL;
}

fi_addr_t keel_fi_av_index(const struct keel_fi_av *av, struct keel_fi_address address)
{
    fi_addr_t index = av->first_of_rank[address.rank];
    while (index != FI_ADDR_NOTAVAIL && av->entries[index].address.port != address.port)
        index = av->entries[index].next_of_rank;
    return index;
}

static int add(struct keel_fi_av *av, uint64_t rank, uint64_t port, fi_addr_t *index)
{
    if (rank >= (uint64_t)keel_self.ranks || port > INT32_MAX)
        return KEEL_FI_FAIL(FI_EADDRNOTAVAIL, "no endpoint of this job of %d ranks has that address",
                            keel_self.ranks);
    while (av->lowest_unused < av->count && av->entries[av->lowest_unused].used)
        av->lowest_unused++;
    if (av->lowest_unused == av->room) {
        const size_t room = keel_max(2 * av->room, (size_t)keel_self.ranks);
        struct keel_fi_av_entry *entries = realloc(av->entries, room * sizeof *entries);
        if (!entries)
            return -FI_ENOMEM;
        av->entries = entries;
        av->room = room;
    }
    *index = av->lowest_unused;
    av->count = keel_max(av->count, *index + 1);
    av->entries[*index] = (struct keel_fi_av_entry){
        .address = {(uint32_t)rank, (uint32_t)port}, .used = true, .next_of_rank = av->first_of_rank[rank]};
    av->first_of_rank[rank] = *index;
    return 0;
}

/* One call's insertions, and where their outcomes go. */
struct batch {
    struct keel_fi_av *av;
    fi_addr_t *indices;
    int *errors;
    size_t tried;
    int added;
};

/* Enters Keel, unless it fails. */
static int begin_batch(struct batch *batch, struct fid_av *fid, fi_addr_t *indices, uint64_t flags,
                       void *context)
{
    *batch = (struct batch){
        .av = KEEL_FI(av, fid), .indices = indices, .errors = flags & FI_SYNC_ERR ? context : NULL};
    if (flags & ~(FI_MORE | FI_SYNC_ERR))
        return -FI_EBADFLAGS;
    if (batch->av->read_only)
        return KEEL_FI_FAIL(FI_EACCES, "the address vector was opened with FI_READ");
    keel_rank_enter();
    return 0;
}

static void add_to_batch(struct batch *batch, uint64_t rank, uint64_t port)
{
    fi_addr_t index = FI_ADDR_NOTAVAIL;
    const int failure = add(batch->av, rank, port, &index);
    if (batch->indices)
        batch->indices[batch->tried] = index;
    if (batch->errors)
        batch->errors[batch->tried] = -failure;
    batch->tried++;
    batch->added += !failure;
}

static int insert(struct fid_av *fid, const void *addresses, size_t count, fi_addr_t *indices, uint64_t flags,
                  void *context)
{
    struct batch batch;
    const int refused = (count && !addresses) || count > INT32_MAX
                            ? -FI_EINVAL
                            : begin_batch(&batch, fid, indices, flags, context);
    if (refused)
        return refused;
    for (size_t i = 0; i < count; i++) {
        struct keel_fi_address address;
        memcpy(&address, (const char *)addresses + i * sizeof address, sizeof address);
        add_to_batch(&batch, address.rank, address.port);
    }
    return keel_fi_leave(batch.added);
}

/* Returns what follows the number, or NULL if there is none. */
static const char *read_number(const char *text, uint64_t *number)
{
    const size_t digits = strspn(text, "0123456789");
    if (digits == 0 || digits > sizeof "2147483647" - 1)
        return NULL;
    *number = strtoull(text, NULL, 10);
    return text + digits;
}

/* The node is a rank and the service a port, or the node is both as fi_av_straddr writes them. */
static bool read_address(const char *node, const char *service, uint64_t *rank, uint64_t *port)
{
    const bool url = node && !service && strncmp(node, URL_PREFIX, strlen(URL_PREFIX)) == 0;
    const char *rest = node ? read_number(node + (url ? strlen(URL_PREFIX) : 0), rank) : NULL;
    if (!rest || *rest != (url ? ':' : '\0'))
        return false;
    rest = read_number(url ? rest + 1 : service ? service : "0", port);
    return rest && !*rest;
}

static int insert_range(struct fid_av *fid, const char *node, size_t nodes, const char *service,
                        size_t services, fi_addr_t *indices, uint64_t flags, void *context)
{
    uint64_t rank, port;
    if (!read_address(node, service, &rank, &port))
        return KEEL_FI_FAIL(FI_EINVAL, "a node is a rank and a service is a port, both in decimal");
    struct batch batch;
    const int refused = services && nodes > INT32_MAX / services
                            ? -FI_EINVAL
                            : begin_batch(&batch, fid, indices, flags, context);
    if (refused)
        return refused;
    for (size_t i = 0; i < nodes * services; i++)
        add_to_batch(&batch, rank + i / services, port + i % services);
    return keel_fi_leave(batch.added);
}

static int insert_service(struct fid_av *fid, const char *node, const char *service, fi_addr_t *index,
                          uint64_t flags, void *context)
{
    return insert_range(fid, node, 1, service, 1, index, flags, context);
}

static int remove_one(struct keel_fi_av *av, fi_addr_t index)
{
    const struct keel_fi_address *address = keel_fi_av_address(av, index);
    if (!address)
        return KEEL_FI_FAIL(FI_EINVAL, "the address vector has no entry %llu", (unsigned long long)index);
    fi_addr_t *place = &av->first_of_rank[address->rank];
    while (*place != index)
        place = &av->entries[*place].next_of_rank;
    *place = av->entries[index].next_of_rank;
    av->entries[index].used = false;
    av->lowest_unused = keel_min(av->lowest_unused, index);
    return 0;
}

/* The type is libfabric's. NOLINTNEXTLINE(readability-non-const-parameter) */
static int remove_entries(struct fid_av *fid, fi_addr_t *indices, size_t count, uint64_t flags)
{
    struct batch batch;
    int failure = flags || (count && !indices) ? -FI_EINVAL : begin_batch(&batch, fid, NULL, 0, NULL);
    if (failure)
        return failure;
    for (size_t i = 0; i < count; i++)
        if (remove_one(batch.av, indices[i]))
            failure = -FI_EINVAL;
    return keel_fi_leave(failure);
}

static int look_up(struct fid_av *fid, fi_addr_t index, void *buffer, size_t *bytes)
{
    keel_rank_enter();
    const struct keel_fi_address *address = keel_fi_av_address(KEEL_FI(av, fid), index);
    if (!address || !bytes || (*bytes && !buffer))
        return keel_fi_leave(-FI_EINVAL);
    if (*bytes)
        memcpy(buffer, address, keel_min(*bytes, sizeof *address));
    *bytes = sizeof *address;
    return keel_fi_leave(0);
}

static const char *write_address(struct fid_av *fid, const void *bytes, char *text, size_t *room)
{
    (void)fid;
    if (!bytes || !room)
        return NULL;
    struct keel_fi_address address;
    memcpy(&address, bytes, sizeof address);
    *room = 1 + (size_t)snprintf(text, text ? *room : 0, URL_PREFIX "%u:%u", address.rank, address.port);
    return text;
}

static void destroy(struct keel_fi_av *av)
{
    free(av->entries);
    free(av->first_of_rank);
    free(av);
}

static int close_vector(struct fid *fid)
{
    struct keel_fi_av *av = KEEL_FI(av, fid);
    keel_rank_enter();
    const int busy = keel_fi_check_unused(av->users, "address vector");
    if (busy)
        return keel_fi_leave(busy);
    av->domain->users--;
    destroy(av);
    return keel_fi_leave(0);
}

static struct fi_ops object_ops = KEEL_FI_OBJECT_OPS(close_vector, keel_fi_no_bind, keel_fi_no_control);

static struct fi_ops_av vector_ops = {
    .size = sizeof vector_ops,
    .insert = insert,
    .insertsvc = insert_service,
    .insertsym = insert_range,
    .remove = remove_entries,
    .lookup = look_up,
    .straddr = write_address,
    .av_set = keel_fi_set_open,
};

static int check_attributes(const struct fi_av_attr *attr)
{
    if (attr->name && strcmp(attr->name, KEEL_FI_JOB_AV) != 0)
        return KEEL_FI_FAIL(FI_ENOENT, "the only address vector with a name is \"" KEEL_FI_JOB_AV "\"");
    if (attr->flags & FI_EVENT)
        return KEEL_FI_FAIL(FI_ENOSYS, "addresses are always inserted at once; leave out FI_EVENT");
    if (attr->flags & ~(FI_READ | FI_SYMMETRIC))
        return -FI_EBADFLAGS;
    return (attr->flags & FI_READ && !attr->name) || attr->rx_ctx_bits || attr->type > FI_AV_TABLE
               ? -FI_EINVAL
               : 0;
}

static bool fill(struct keel_fi_av *av, bool with_job)
{
    av->first_of_rank = malloc((size_t)keel_self.ranks * sizeof *av->first_of_rank);
    if (!av->first_of_rank)
        return false;
    for (int rank = 0; rank < keel_self.ranks; rank++) {
        fi_addr_t index;
        av->first_of_rank[rank] = FI_ADDR_NOTAVAIL;
        if (with_job && add(av, (uint64_t)rank, 0, &index))
            return false;
    }
    return true;
}

int keel_fi_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **made, void *context)
{
    const int refused = attr && made ? check_attributes(attr) : -FI_EINVAL;
    if (refused)
        return refused;
    struct keel_fi_av *av = malloc(sizeof *av);
    if (!av)
        return -FI_ENOMEM;
    *av = (struct keel_fi_av){.fid = {.fid = {FI_CLASS_AV, context, &object_ops}, .ops = &vector_ops},
                              .domain = KEEL_FI(domain, domain),
                              .read_only = attr->flags & FI_READ};
    keel_list_init(&av->sets);
    if (!fill(av, attr->name)) {
        destroy(av);
        return -FI_ENOMEM;
    }
    if (attr->name)
        attr->count = av->count;
    if (attr->type == FI_AV_UNSPEC)
        attr->type = FI_AV_TABLE;
    *made = &av->fid;
    keel_rank_enter();
    av->domain->users++;
    return keel_fi_leave(0);
}
