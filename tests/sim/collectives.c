/* Steps of collective operations, which may run on beside the steps that follow. Each member notes a checksum
 * of what it gave and of what it got. The checksum is linear, so that of a sum is the sum of theirs. */
#include "program.h"

static const struct shape {
    enum keel_collective_kind kind;
    enum deed_kind rule;
} shapes[] = {
    {KEEL_BARRIER, DEED_SUM_TO_EACH},   {KEEL_BCAST, DEED_SUM_TO_EACH},
    {KEEL_ALLREDUCE, DEED_SUM_TO_EACH}, {KEEL_ALLGATHER, DEED_SUM_TO_EACH},
    {KEEL_REDUCE, DEED_SUM_SHARED_OUT}, {KEEL_SCAN, DEED_SUM_SO_FAR},
    {KEEL_ALLREDUCE, DEED_SUM_TO_EACH}, {KEEL_ALLTOALL, DEED_SUM_SHARED_OUT},
};

enum { MOST_RANKS_ALL_TO_ALL = 64 };

struct gathering {
    const struct step *step;
    struct keel_plan *plan;
    size_t place;
    const uint64_t *mine;
    uint64_t result[];
};

static bool has_blocks(enum keel_collective_kind kind)
{
    return kind == KEEL_ALLGATHER || kind == KEEL_ALLTOALL;
}

/* `count` is of the words in a block. */
static uint64_t prepare(struct step *step)
{
    const size_t ranks = (size_t)world.scenario.members;
    step->first = draw(KEEL_COUNT_OF(shapes) - (ranks > MOST_RANKS_ALL_TO_ALL));
    const enum keel_collective_kind kind = shapes[step->first].kind;
    const size_t bytes = program_size(&sim_chance, step->most_bytes) / (has_blocks(kind) ? ranks : 1);
    step->count = kind == KEEL_BARRIER ? 0 : keel_max(bytes / 8, 1);
    return 3 * ranks;
}

static uint64_t checksum(const uint64_t *words, size_t count, int from, int to)
{
    uint64_t sum = 0, sums = 0;
    for (size_t i = 0; i < count; i++)
        sums += sum += words[i];
    return sums * (keel_scramble((uint64_t)from << 32 | (uint64_t)to) | 1);
}

static struct deed sum_up(const struct program *program, const struct gathering *it)
{
    const struct step *step = it->step;
    const enum keel_collective_kind kind = shapes[step->first].kind;
    const size_t count = step->count;
    const int me = program->rank, pair = kind == KEEL_ALLTOALL;
    struct deed deed = {.kind = shapes[step->first].rule, .from = me, .context = step->number};
    if (!has_blocks(kind)) {
        deed.given = kind != KEEL_BCAST || me == step->root ? checksum(it->mine, count, 0, 0) : 0;
        deed.got = kind != KEEL_REDUCE || me == step->root ? checksum(it->result, count, 0, 0) : 0;
        return deed;
    }
    for (int other = 0; other < program->ranks; other++) {
        if (pair || !other)
            deed.given += checksum(it->mine + (size_t)other * count, count, me, other);
        deed.got += checksum(it->result + (size_t)other * count, count, other, pair * me);
    }
    return deed;
}

static void finish(struct program *program)
{
    struct gathering *it = program->gathering;
    if (!it)
        return;
    program_await(program, keel_plan_done, it->plan);
    if (keel_plan_mismatch(it->plan))
        sim_fail(PROMISE_RIGHT, "rank %d has got a message of the wrong size in a collective", program->rank);
    keel_plan_release(it->plan);
    const struct deed deed = sum_up(program, it);
    history_write(it->place, deed);
    see(program, deed.got);
    free(it);
    program->gathering = NULL;
}

static struct keel_collective describe(const struct program *program, struct gathering *it)
{
    const struct step *step = it->step;
    const size_t bytes = 8 * step->count;
    struct keel_collective collective =
        keel_allreduce(it->mine, it->result, step->count, keel_combiner_of(&program->sum));
    switch (shapes[step->first].kind) {
    case KEEL_BARRIER:
        return keel_barrier();
    case KEEL_BCAST:
        if (program->rank == step->root)
            memcpy(it->result, it->mine, bytes);
        return keel_bcast(it->result, bytes, step->root);
    case KEEL_ALLTOALL:
    case KEEL_ALLGATHER:
        collective = keel_allgather(it->mine, it->result, bytes);
        collective.send.stride = shapes[step->first].kind == KEEL_ALLTOALL ? (ptrdiff_t)bytes : 0;
        break;
    case KEEL_REDUCE:
        collective.root = step->root;
        if (program->rank != step->root)
            collective.recv.first = KEEL_NO_DATA;
        break;
    default:
        break;
    }
    collective.kind = (uint16_t)shapes[step->first].kind;
    return collective;
}

static void run(struct program *program, const struct step *step)
{
    const size_t blocks = has_blocks(shapes[step->first].kind) ? (size_t)program->ranks : 1;
    finish(program);
    struct gathering *it = program->gathering = malloc(sizeof *it + blocks * step->count * 8);
    *it = (struct gathering){.step = step, .place = history_reserve(), .mine = program_words(program)};
    const struct keel_collective collective = describe(program, it);
    it->plan = keel_plan_make(&program->team, &collective);
    keel_plan_start(it->plan, NULL, NULL);
    rank_leave();
    if (choose(program, 3))
        finish(program);
}

const struct step_kind collective_step = {"in a collective", prepare, run};

/* As src/rank/collectives.c does. It comes after the first checkpoint here, so the hosts are made up: ranks
 * that have moved must not disagree with those that have not. */
void collectives_open(struct program *program)
{
    const struct scenario *scenario = &world.scenario;
    struct keel_site *site = &program->site;
    int *hosts = scenario->fleet ? calloc((size_t)program->ranks, sizeof *hosts) : NULL;
    for (int rank = 0; hosts && rank < program->ranks; rank++)
        hosts[rank] = rank * scenario->hosts / program->ranks;
    *site = (struct keel_site){.hosts = hosts, .crowded = scenario->crowded};
    keel_aggregation_init(&program->aggregation, program->ranks, scenario->ranks - program->ranks);
    if (scenario->ranks > program->ranks)
        site->providers[site->provider_count++] = &program->aggregation.provider;
    program->team = (struct keel_team){.engine = program->engine,
                                       .cache = &program->cache,
                                       .site = site,
                                       .rank = program->rank,
                                       .local = {.size = program->ranks, .stride = 1}};
    keel_reduction_init(&program->sum, KEEL_SUM, KEEL_UINT64);
}

void collectives_close(struct program *program)
{
    finish(program);
    keel_team_leave(&program->team);
    world.tally.offloaded +=
        program->rank ? 0 : program->site.tally.verdicts[KEEL_PROVIDER_AGGREGATORS][KEEL_TAKEN];
}
