/* The messages of constructors that are not collective over any communicator. */
#include <string.h>

#include "mpi/comm/make.h"

struct keel_line keel_arg_stringtag(struct keel_call *call, const char *stringtag)
{
    if (!keel_arg_pointer(call, stringtag, "stringtag"))
        return (struct keel_line){0};
    if (strnlen(stringtag, MPI_MAX_STRINGTAG_LEN + 1) > MPI_MAX_STRINGTAG_LEN)
        keel_call_fail(call, MPI_ERR_ARG, "stringtag is longer than MPI_MAX_STRINGTAG_LEN");

    uint64_t hash = 0;
    for (const char *letter = stringtag; *letter; letter++)
        hash = keel_scramble(hash + (unsigned char)*letter);
    /* No minted context has the top bit. */
    return (struct keel_line){.context = hash | (uint64_t)1 << 63};
}

static void post_send(struct keel_request *request, struct keel_line line, int place,
                      const struct keel_data *data)
{
    request->on_done = NULL;
    keel_engine_send(keel_self.engine, request, place,
                     (struct keel_envelope){line.context, keel_self.rank, line.tag}, data,
                     KEEL_SEND_STANDARD);
}

static void receive(struct keel_line line, int place, const struct keel_data *data)
{
    struct keel_request request = {0};
    keel_engine_recv(keel_self.engine, &request, (struct keel_envelope){line.context, place, line.tag}, data);
    keel_rank_wait_request(&request);
}

void keel_line_swap(struct keel_line line, int place, struct keel_data mine, struct keel_data theirs)
{
    struct keel_request send;
    post_send(&send, line, place, &mine);
    receive(line, place, &theirs);
    keel_rank_wait_request(&send);
}

/* Along a binomial tree: a member's parent is its distance from the root without the lowest bit. */
void keel_line_spread(struct keel_line line, const struct keel_group *group, int root, struct keel_data data)
{
    const struct keel_members *members = &group->members;
    int size = members->size, distance = (group->rank - root + size) % size, hop = 1;
    while (hop < size && !(distance & hop))
        hop *= 2;
    if (distance != 0)
        receive(line, keel_member(members, (group->rank - hop + size) % size), &data);
    for (hop /= 2; hop > 0; hop /= 2) {
        if (distance + hop < size) {
            struct keel_request send;
            post_send(&send, line, keel_member(members, (group->rank + hop) % size), &data);
            keel_rank_wait_request(&send);
        }
    }
}
