/* Every algorithm against a simple model, with the members making progress in a seeded order. */
#include "collective/provider.h"
#include "world.h"

enum { MOST_MEMBERS = 17, WIDE_TEAM = 37, UNTOUCHED = 0x55 };

enum placing { TOGETHER, CROWDED, EVEN_HOSTS, ODD_HOSTS, PLACINGS };

struct scenario {
    enum keel_collective_kind kind;
    int size, other_size; /* members [0, size) are one side; `other_size` more follow, or none */
    int root;             /* among all members */
    size_t count;         /* of a block; the most that one has if they are irregular */
    bool irregular, in_place, persistent;
    enum placing placing;
    uint64_t seed;
};

/* Words, side by side or with a gap after each. */
struct array {
    uint64_t *words;
    size_t length, step;
};

struct member {
    int number, first, first_partner, partners;
    struct keel_team team;
    struct keel_plan_cache cache;
    struct keel_site site;
    struct array send, recv, expected;
    struct keel_data send_table[WIDE_TEAM], recv_table[WIDE_TEAM];
    struct keel_plan *plan;
    int completions;
};

static struct world world;
static struct member members[WIDE_TEAM];
static const struct keel_layout *gapped;
static int hosts[WIDE_TEAM];

static struct array array_create(size_t length, size_t step)
{
    size_t bytes = (length * step + 1) * sizeof(uint64_t);
    struct array array = {malloc(bytes), length, step};
    assert_non_null(array.words);
    memset(array.words, UNTOUCHED, bytes);
    return array;
}

static uint64_t *at(struct array array, size_t index)
{
    return &array.words[index * array.step];
}

static struct keel_data slice(struct array array, size_t first, size_t count)
{
    return array.step == 1 ? keel_data_bytes(at(array, first), count * sizeof(uint64_t))
                           : keel_layout_data(gapped, at(array, first), count);
}

static uint64_t value(const struct scenario *s, int from, int to, size_t index)
{
    return keel_scramble(s->seed + ((uint64_t)from << 50) + ((uint64_t)to << 40) + index);
}

static bool is_scan(const struct scenario *s)
{
    return s->kind == KEEL_SCAN || s->kind == KEEL_EXSCAN;
}

/* Neither operation commutes. Scans compose maps x -> ax + b. The others' is not even associative, so
 * that any bracketing but the promised one shows. */
static uint64_t operate(const struct scenario *s, uint64_t left, uint64_t right)
{
    if (!is_scan(s))
        return keel_scramble(3 * left + right);
    uint32_t a = (uint32_t)(left >> 32) | 1;
    uint32_t c = (uint32_t)(right >> 32) | 1;
    return (uint64_t)(a * c) << 32 | (uint32_t)((uint32_t)left * c + (uint32_t)right);
}

static void apply(const void *state, void *out, const void *left, const void *right, size_t count)
{
    for (size_t i = 0; i < count; i++)
        ((uint64_t *)out)[i] = operate(state, ((const uint64_t *)left)[i], ((const uint64_t *)right)[i]);
}

/* Of `count` members from `first` on: the first pair up, and what is left is a balanced tree. */
static uint64_t reduced(const struct scenario *s, int first, int count, size_t index)
{
    uint64_t values[WIDE_TEAM] = {0};
    int leaves = 1 << (31 - __builtin_clz((unsigned)count));
    for (int leaf = 0, next = first; leaf < leaves; leaf++) {
        values[leaf] = value(s, next++, 0, index);
        if (leaf < count - leaves)
            values[leaf] = operate(s, values[leaf], value(s, next++, 0, index));
    }
    for (size_t width = (size_t)leaves / 2; width; width /= 2)
        for (size_t i = 0; i < width; i++)
            values[i] = operate(s, values[2 * i], values[2 * i + 1]);
    return values[0];
}

static size_t irregular_count(const struct scenario *s, int key)
{
    uint64_t seed = s->seed + 1000 * (uint64_t)key;
    return draw(&seed, 4) == 0 ? 0 : draw(&seed, s->count + 1);
}

static size_t block_count(const struct scenario *s, int from, int to)
{
    if (!s->irregular)
        return s->count;
    if (s->kind == KEEL_ALLGATHER)
        return irregular_count(s, from);
    return irregular_count(s, s->in_place ? (from + 1) * (to + 1) : from * WIDE_TEAM + to);
}

static void fill(const struct scenario *s, struct array array, size_t first, int from, int to)
{
    for (size_t i = 0; i < block_count(s, from, to); i++)
        *at(array, first + i) = value(s, from, s->kind == KEEL_ALLGATHER ? 0 : to, i);
}

/* Irregular blocks lie in reverse order. */
static size_t place_of(const struct scenario *s, const struct member *m, int partner)
{
    int index = partner - m->first_partner;
    return (size_t)(s->irregular ? m->partners - 1 - index : index) * s->count;
}

static struct keel_blocks blocks_for(const struct scenario *s, struct member *m, bool sending)
{
    struct array array = sending ? m->send : m->recv;
    struct keel_data *table = sending ? m->send_table : m->recv_table;
    for (int i = 0; i < m->partners; i++) {
        int partner = m->first_partner + i;
        int from = sending ? m->number : partner;
        int to = sending ? partner : m->number;
        fill(s, sending ? m->send : m->expected, place_of(s, m, partner), from, to);
        table[i] = slice(array, place_of(s, m, partner), block_count(s, from, to));
    }
    if (s->irregular)
        return (struct keel_blocks){.each = table};
    return (struct keel_blocks){.first = table[0],
                                .stride = (char *)at(array, s->count) - (char *)array.words};
}

static bool is_served(const struct scenario *s, const struct member *m)
{
    return s->root >= m->first_partner && s->root < m->first_partner + m->partners;
}

static void describe_bcast(const struct scenario *s, struct member *m, struct keel_collective *c)
{
    if (m->number == s->root)
        fill(s, m->recv, 0, s->root, 0);
    if (m->number == s->root || is_served(s, m)) {
        fill(s, m->expected, 0, s->root, 0);
        c->recv.first = slice(m->recv, 0, s->count);
    }
}

static void describe_gather(const struct scenario *s, struct member *m, struct keel_collective *c)
{
    bool all = s->kind == KEEL_ALLGATHER;
    bool gathers = all || m->number == s->root;
    if (gathers)
        c->recv = blocks_for(s, m, false);
    if (gathers && s->in_place) {
        c->flags |= KEEL_IN_PLACE;
        fill(s, m->recv, place_of(s, m, m->number), m->number, m->number);
    } else if (all || is_served(s, m)) {
        fill(s, m->send, 0, m->number, s->root);
        c->send.first = slice(m->send, 0, block_count(s, m->number, s->root));
    }
}

static void describe_scatter(const struct scenario *s, struct member *m, struct keel_collective *c)
{
    if (m->number == s->root)
        c->send = blocks_for(s, m, true);
    if (m->number == s->root && s->in_place) {
        c->flags |= KEEL_IN_PLACE;
    } else if (is_served(s, m)) {
        fill(s, m->expected, 0, s->root, m->number);
        c->recv.first = slice(m->recv, 0, block_count(s, s->root, m->number));
    }
}

static void describe_alltoall(const struct scenario *s, struct member *m, struct keel_collective *c)
{
    c->recv = blocks_for(s, m, false);
    if (!s->in_place) {
        c->send = blocks_for(s, m, true);
        return;
    }
    c->flags |= KEEL_IN_PLACE;
    for (int partner = 0; partner < m->partners; partner++)
        fill(s, m->recv, place_of(s, m, partner), m->number, partner);
}

static void give_operand(const struct scenario *s, struct member *m, struct keel_collective *c, size_t count,
                         bool in_place)
{
    struct array operand = in_place ? m->recv : m->send;
    for (size_t i = 0; i < count; i++) {
        *at(operand, i) = value(s, m->number, 0, i);
        if (in_place)
            *at(m->expected, i) = *at(operand, i);
    }
    c->flags |= in_place ? KEEL_IN_PLACE : 0;
    c->send.first = slice(operand, 0, count);
}

static void expect_reduced(const struct scenario *s, struct member *m, struct keel_collective *c,
                           size_t first, size_t count)
{
    c->recv.first = slice(m->recv, 0, count);
    for (size_t i = 0; i < count; i++)
        *at(m->expected, i) = reduced(s, m->first_partner, m->partners, first + i);
}

static void describe_reduce(const struct scenario *s, struct member *m, struct keel_collective *c)
{
    bool all = s->kind == KEEL_ALLREDUCE;
    bool gets_result = all || m->number == s->root;
    if (all || is_served(s, m))
        give_operand(s, m, c, s->count, s->in_place && gets_result);
    if (gets_result)
        expect_reduced(s, m, c, 0, s->count);
}

/* Both sides of a two-sided team must have the same total. */
static size_t share_count(const struct scenario *s, const struct member *m, int rank)
{
    return s->other_size ? s->count * (size_t)m->partners : block_count(s, rank, 0);
}

static void describe_reduce_scatter(const struct scenario *s, struct member *m, struct keel_collective *c)
{
    size_t total = 0;
    size_t before = 0;
    for (int rank = 0; rank < m->team.local.size; rank++) {
        before = rank == m->team.rank ? total : before;
        total += share_count(s, m, rank);
        m->send_table[rank] = keel_data_bytes(NULL, share_count(s, m, rank) * sizeof(uint64_t));
    }
    c->send.each = s->irregular ? m->send_table : NULL;
    give_operand(s, m, c, total, s->in_place);
    expect_reduced(s, m, c, before, share_count(s, m, m->team.rank));
}

static void describe_scan(const struct scenario *s, struct member *m, struct keel_collective *c)
{
    int last = s->kind == KEEL_SCAN ? m->number : m->number - 1;
    give_operand(s, m, c, s->count, s->in_place);
    if (last < 0)
        return;
    c->recv.first = slice(m->recv, 0, s->count);
    for (size_t i = 0; i < s->count; i++) {
        *at(m->expected, i) = value(s, 0, 0, i);
        for (int from = 1; from <= last; from++)
            *at(m->expected, i) = operate(s, *at(m->expected, i), value(s, from, 0, i));
    }
}

/* Fills the member's buffers, and `expected` with what `recv` should come to hold. */
static struct keel_collective describe(const struct scenario *s, struct member *m)
{
    static void (*const describers[])(const struct scenario *, struct member *, struct keel_collective *) = {
        [KEEL_BCAST] = describe_bcast,       [KEEL_GATHER] = describe_gather,
        [KEEL_SCATTER] = describe_scatter,   [KEEL_ALLGATHER] = describe_gather,
        [KEEL_ALLTOALL] = describe_alltoall, [KEEL_REDUCE] = describe_reduce,
        [KEEL_ALLREDUCE] = describe_reduce,  [KEEL_REDUCE_SCATTER] = describe_reduce_scatter,
        [KEEL_SCAN] = describe_scan,         [KEEL_EXSCAN] = describe_scan,
    };
    struct keel_collective c = {
        .kind = (uint16_t)s->kind,
        .flags = s->irregular ? KEEL_IRREGULAR : 0,
        .root = s->root - m->first_partner,
        .combiner = {apply, s, sizeof(uint64_t), .loose = (s->seed >> m->number) % 4}};
    if (!is_served(s, m))
        c.root = m->number == s->root ? KEEL_ROOT_HERE : KEEL_ROOT_BESIDE;
    describers[s->kind](s, m, &c);
    return c;
}

/* Members are the job's ranks in reverse. */
static struct keel_members range_of(int first, int size)
{
    return (struct keel_members){.size = size, .first = WIDE_TEAM - 1 - first, .stride = -1};
}

static void join(const struct scenario *s, int number, uint64_t *seed)
{
    struct member *m = &members[number];
    bool second = number >= s->size;
    int size = second ? s->other_size : s->size;
    int other_size = s->size + s->other_size - size;
    m->number = number;
    m->first = second ? s->size : 0;
    m->first_partner = s->other_size && !second ? s->size : 0;
    m->partners = other_size ? other_size : size;
    m->site = (struct keel_site){.hosts = s->placing >= EVEN_HOSTS ? hosts : NULL,
                                 .crowded = s->placing == CROWDED};
    m->team = (struct keel_team){.engine = &world.engines[WIDE_TEAM - 1 - number],
                                 .cache = &m->cache,
                                 .site = &m->site,
                                 .context = s->seed,
                                 .rank = number - m->first,
                                 .local = range_of(m->first, size),
                                 .remote = range_of(m->first_partner, other_size)};
    size_t length = s->count;
    if (s->kind == KEEL_REDUCE_SCATTER)
        length = (size_t)size * s->count * (s->other_size ? (size_t)m->partners : 1);
    else if (s->kind >= KEEL_GATHER && s->kind <= KEEL_ALLTOALL)
        length *= (size_t)m->partners;
    m->send = array_create(length, 1 + draw(seed, 2));
    m->recv = array_create(length, 1 + draw(seed, 2));
    m->expected = array_create(length, m->recv.step);
    struct keel_collective collective = describe(s, m);
    m->plan = (s->persistent ? keel_plan_make_persistent : keel_plan_make)(&m->team, &collective);
    assert_non_null(m->plan);
}

static void count_completion(struct keel_plan *plan, void *member)
{
    assert_true(keel_plan_done(plan));
    ((struct member *)member)->completions++;
}

/* Members start late and step at random, so that messages come both before and after their receives. */
static void run(int count, uint64_t *seed)
{
    bool started[WIDE_TEAM] = {false};
    for (int turn = 0; turn < 8 * count; turn++) {
        int number = turn < 7 * count ? (int)draw(seed, (uint64_t)count) : turn % count;
        struct member *m = &members[number];
        if (!started[number] && (turn >= 7 * count || draw(seed, 3) == 0)) {
            started[number] = true;
            m->completions = 0;
            if (keel_plan_start(m->plan, count_completion, m) == KEEL_POST_DONE)
                m->completions++;
        }
        world_step(&world, WIDE_TEAM - 1 - number);
    }
    for (int idle_rounds = 0; idle_rounds < 3; idle_rounds++)
        for (int number = 0; number < count; number++)
            if (world_step(&world, WIDE_TEAM - 1 - number))
                idle_rounds = -1;
}

static void verify(const struct scenario *s, const struct member *m)
{
    size_t bytes = (m->recv.length * m->recv.step + 1) * sizeof(uint64_t);
    const char *fault = m->completions != 1                                    ? "did not complete once"
                        : keel_plan_mismatch(m->plan)                          ? "saw a mismatch"
                        : memcmp(m->recv.words, m->expected.words, bytes) != 0 ? "has a wrong result"
                                                                               : NULL;
    if (fault)
        fail_msg("member %d %s: kind %d, sizes %d and %d, root %d, count %zu, irregular %d, in place %d, "
                 "placing %d",
                 m->number, fault, s->kind, s->size, s->other_size, s->root, s->count, s->irregular,
                 s->in_place, s->placing);
}

/* Odd hosts have any number of ranks, and the same host may come again. */
static void place_ranks(enum placing placing, uint64_t *seed)
{
    int usual = 1 + (int)draw(seed, 6);
    for (int number = 0, host = 0; number < WIDE_TEAM; number++) {
        if (placing == EVEN_HOSTS)
            host = number / usual;
        else if (draw(seed, (uint64_t)usual) == 0)
            host = (int)draw(seed, 5);
        hosts[WIDE_TEAM - 1 - number] = host;
    }
}

static void play(struct scenario s)
{
    static uint64_t seed;
    int count = s.size + s.other_size;
    s.seed = draw(&seed, UINT64_MAX);
    s.root = (int)draw(&seed, (uint64_t)count);
    s.persistent = draw(&seed, 4) == 0;
    place_ranks(s.placing, &seed);
    for (int number = 0; number < count; number++)
        join(&s, number, &seed);
    for (int round = 0; round <= s.persistent; round++) {
        for (int number = 0; round && number < count; number++) {
            struct member *m = &members[number];
            memset(m->recv.words, UNTOUCHED, m->recv.length * m->recv.step * sizeof(uint64_t));
            describe(&s, m);
        }
        run(count, &seed);
        for (int number = 0; number < count; number++)
            verify(&s, &members[number]);
    }
    for (struct member *m = members; m < members + count; m++) {
        keel_plan_release(m->plan);
        keel_team_leave(&m->team);
        free(m->send.words);
        free(m->recv.words);
        free(m->expected.words);
    }
}

static bool may_be_irregular(enum keel_collective_kind kind)
{
    return (kind >= KEEL_GATHER && kind <= KEEL_ALLTOALL) || kind == KEEL_REDUCE_SCATTER;
}

/* Each in a placing drawn at random. */
static void play_variants(enum keel_collective_kind kind, int size, size_t count)
{
    static uint64_t seed;
    for (int irregular = 0; irregular <= may_be_irregular(kind); irregular++)
        for (int in_place = 0; in_place <= (kind != KEEL_BCAST); in_place++)
            play((struct scenario){kind, size, .count = count, .irregular = irregular, .in_place = in_place,
                                   .placing = draw(&seed, PLACINGS)});
}

/* The counts lie on both sides of every choice between algorithms. */
static void every_size_and_count(void **state)
{
    (void)state;
    static const size_t counts[] = {0, 1, 3, 16, 17, 65, 129, 1031};
    for (int kind = KEEL_BCAST; kind <= KEEL_EXSCAN; kind++)
        for (int size = 1; size <= MOST_MEMBERS; size++)
            for (size_t i = 0; i < KEEL_COUNT_OF(counts); i++)
                play_variants(kind, size, counts[i]);
}

/* The model knows nothing of hosts, so results have the same bits wherever the members are. */
static void every_placing(void **state)
{
    (void)state;
    static const enum keel_collective_kind kinds[] = {KEEL_BCAST, KEEL_REDUCE, KEEL_ALLREDUCE};
    static const size_t counts[] = {0, 1, 5, 1023, 1024};
    for (int size = 1; size <= WIDE_TEAM; size += size < MOST_MEMBERS ? 1 : 10)
        for (int turn = 0; turn < 3 * PLACINGS; turn++)
            for (size_t i = 0; i < KEEL_COUNT_OF(kinds); i++)
                for (size_t j = 0; j < (turn < PLACINGS ? KEEL_COUNT_OF(counts) : 3); j++)
                    play((struct scenario){kinds[i], size, .count = counts[j],
                                           .in_place = i && (turn + j) % 2,
                                           .placing = turn < PLACINGS ? turn : EVEN_HOSTS + turn % 2});
    for (int turn = 0; turn < 3; turn++)
        play((struct scenario){KEEL_BCAST, WIDE_TEAM, .count = 90001, .placing = EVEN_HOSTS + turn % 2});
}

/* These need a handshake, or are cut into pieces. */
static void long_blocks(void **state)
{
    (void)state;
    static const int sizes[] = {1, 2, 3, 5, 9};
    for (int kind = KEEL_BCAST; kind <= KEEL_EXSCAN; kind++)
        for (size_t i = 0; i < KEEL_COUNT_OF(sizes); i++)
            play_variants(kind, sizes[i], may_be_irregular(kind) ? 17001 : 70001);
}

static void long_operands_at_every_size(void **state)
{
    (void)state;
    for (int size = 1; size <= MOST_MEMBERS; size++) {
        play_variants(KEEL_BCAST, size, 4097 * (size_t)size + 1);
        play_variants(KEEL_REDUCE, size, 1025 * (size_t)size + 1);
        play_variants(KEEL_ALLREDUCE, size, 1025 * (size_t)size + 1);
    }
}

static void more_members_than_may_be_in_flight(void **state)
{
    (void)state;
    for (int kind = KEEL_BCAST; kind <= KEEL_EXSCAN; kind++) {
        play_variants(kind, WIDE_TEAM, 1);
        play_variants(kind, WIDE_TEAM, 131);
    }
    play_variants(KEEL_ALLREDUCE, WIDE_TEAM, 40001);
}

static void two_sided_teams(void **state)
{
    (void)state;
    static const int sizes[][2] = {{1, 1}, {1, 4}, {3, 2}, {4, 4}, {2, 19}, {10, 7}};
    static const size_t counts[] = {0, 1, 7, 300, 9001};
    for (int kind = KEEL_BCAST; kind <= KEEL_REDUCE_SCATTER; kind++)
        for (size_t i = 0; i < KEEL_COUNT_OF(sizes); i++)
            for (size_t j = 0; j < KEEL_COUNT_OF(counts) - (sizes[i][0] + sizes[i][1] > 8); j++)
                for (int turn = 0; turn < 4; turn++)
                    play((struct scenario){kind, sizes[i][0], sizes[i][1], .count = counts[j],
                                           .irregular = turn % 2 && may_be_irregular(kind),
                                           .placing = (turn + kind) % PLACINGS});
}

static int set_up(void **state)
{
    (void)state;
    world_init(&world, WIDE_TEAM, 64 * KEEL_MIB);
    return keel_layout_repeat((struct keel_block){.count = sizeof(uint64_t)}, 1, 0, 2 * sizeof(uint64_t),
                              &gapped, NULL);
}

static int tear_down(void **state)
{
    (void)state;
    for (int number = 0; number < WIDE_TEAM; number++)
        keel_plan_cache_clear(&members[number].cache);
    keel_layout_release(gapped);
    world_fini(&world);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_size_and_count),
        cmocka_unit_test(every_placing),
        cmocka_unit_test(long_blocks),
        cmocka_unit_test(long_operands_at_every_size),
        cmocka_unit_test(more_members_than_may_be_in_flight),
        cmocka_unit_test(two_sided_teams),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
