/* A work-stealing task runtime on keel.h, and a program for it: counting the ways to place N queens.
 *
 *     tasks [N]
 *
 * A task yields a number, or spawns children and yields the sum of theirs. Each rank runs its newest task
 * first, and gives its oldest, which tend to be the largest, to thieves. A rank that has asked a few others
 * in vain tells its two neighbours, and sleeps until one of them has work to spare.
 *
 * Who steals what depends on timing, and a task that was lost or run twice would change the count. Still,
 * there is no recovery code here: a rank that is killed comes back and makes the same choices again. */
#include <inttypes.h>
#include <keel.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

/* ---- What the runtime offers, and needs ---- */

struct work { /* the program's; plain bytes, since it travels */
    uint32_t all, columns, left, right;
};

static void spawn(struct work work);
static uint64_t perform(struct work work);

/* ---- The runtime ---- */

enum handler { STEAL, LOOT, RESULT, STOP };
enum { RANDOM_ATTEMPTS = 3, NOBODY = -1 };

/* Where a result goes. Numbers, unlike pointers, mean the same in any process. */
struct join_name {
    int32_t rank, index;
};

struct task {
    struct join_name parent;
    struct work work;
};

/* A task that waits for its children. */
struct join {
    struct join_name parent;
    uint64_t sum;
    int missing;
    int next_free;
};

struct result {
    int64_t index;
    uint64_t value;
};

static struct {
    struct task *tasks; /* a deque: from `oldest` to before `end` */
    size_t oldest, end, task_room;
    struct join *joins;
    size_t join_count, join_room;
    int free_join, running_join;

    bool stealing;   /* a request waits for its answer */
    int attempts;    /* since this rank last had work */
    bool *is_hungry; /* for each rank: it sleeps, and counts on this one */
    unsigned seed;

    bool stopped;
    uint64_t answer, performed, stolen;
} self = {.free_join = NOBODY};

static void check(int result)
{
    if (result < 0)
        keel_abort(EXIT_FAILURE, keel_last_error());
}

static void *require(void *memory)
{
    if (!memory)
        keel_abort(EXIT_FAILURE, "out of memory");
    return memory;
}

static void *with_room(void *array, size_t used, size_t *room, size_t item_bytes)
{
    if (used < *room)
        return array;
    *room = 2 * *room + 64;
    return require(realloc(array, *room * item_bytes));
}

/* Back-pressure eases as data moves, which keel_progress sees to, in a handler too. */
static void post(int rank, enum handler handler, const void *payload, size_t bytes)
{
    keel_result result;
    while ((result = keel_send(rank, handler, payload, bytes, NULL, NULL)) == KEEL_AGAIN)
        check(keel_progress());
    check(result);
}

static void push(struct task task)
{
    if (self.oldest == self.end)
        self.oldest = self.end = 0;
    self.tasks = with_room(self.tasks, self.end, &self.task_room, sizeof task);
    self.tasks[self.end++] = task;
}

static int open_join(struct join_name parent)
{
    int index = self.free_join;
    if (index == NOBODY) {
        self.joins = with_room(self.joins, self.join_count, &self.join_room, sizeof *self.joins);
        index = (int)self.join_count++;
    } else {
        self.free_join = self.joins[index].next_free;
    }
    self.joins[index] = (struct join){.parent = parent, .missing = 1};
    return index;
}

/* Adds a value to a join of this rank's, and passes the sums of those that it completes upwards. */
static void contribute(int index, uint64_t value)
{
    for (;;) {
        struct join *join = &self.joins[index];
        join->sum += value;
        if (--join->missing)
            return;
        const struct join_name parent = join->parent;
        value = join->sum;
        join->next_free = self.free_join;
        self.free_join = index;
        index = parent.index;
        if (parent.rank == keel_rank())
            continue;
        if (parent.rank == NOBODY)
            check(keel_broadcast(KEEL_EVERY_RANK, STOP, &value, sizeof value, NULL, 0, NULL, NULL));
        else
            post(parent.rank, RESULT, &(struct result){index, value}, sizeof(struct result));
        return;
    }
}

static void spawn(struct work work)
{
    self.joins[self.running_join].missing++;
    push((struct task){{keel_rank(), self.running_join}, work});
}

static void run_newest(void)
{
    const struct task task = self.tasks[--self.end];
    const int join = self.running_join = open_join(task.parent);
    self.performed++;
    contribute(join, perform(task.work));
}

/* The older half, or as much of it as is copied at once. The answer to a request may be empty. */
static void share(int thief, bool requested)
{
    struct {
        int64_t requested;
        struct task tasks[(KEEL_SHORT_PAYLOAD - sizeof(int64_t)) / sizeof(struct task)];
    } loot;
    size_t count = 0;
    loot.requested = requested;
    for (const size_t half = (self.end - self.oldest) / 2;
         count < half && count < sizeof loot.tasks / sizeof *loot.tasks;)
        loot.tasks[count++] = self.tasks[self.oldest++];
    post(thief, LOOT, &loot, sizeof loot.requested + count * sizeof *loot.tasks);
}

static void on_steal(const keel_delivery *message, void *context)
{
    (void)context;
    if (*(const bool *)message->payload)
        self.is_hungry[message->source] = true;
    else
        share(message->source, true);
}

static void on_loot(const keel_delivery *message, void *context)
{
    (void)context;
    const int64_t *requested = message->payload;
    const struct task *tasks = (const struct task *)(requested + 1);
    const size_t count = (message->payload_bytes - sizeof *requested) / sizeof *tasks;
    for (size_t i = 0; i < count; i++)
        push(tasks[i]);
    self.stolen += count;
    self.stealing &= !*requested;
    if (count)
        self.attempts = 0;
}

static void on_result(const keel_delivery *message, void *context)
{
    (void)context;
    const struct result *result = message->payload;
    contribute((int)result->index, result->value);
}

static void on_stop(const keel_delivery *message, void *context)
{
    (void)context;
    self.answer = *(const uint64_t *)message->payload;
    self.stopped = true;
}

static int neighbour(int side)
{
    return (keel_rank() + (side ? 1 : keel_size() - 1)) % keel_size();
}

static void feed_neighbours(void)
{
    for (int side = 0; side < 2; side++)
        if (self.is_hungry[neighbour(side)] && self.end - self.oldest > 1) {
            self.is_hungry[neighbour(side)] = false;
            share(neighbour(side), false);
        }
}

static void look_for_work(void)
{
    if (self.stealing || self.attempts > RANDOM_ATTEMPTS || keel_size() == 1) {
        check(keel_wait());
    } else if (self.attempts++ < RANDOM_ATTEMPTS) {
        self.stealing = true;
        post((keel_rank() + 1 + rand_r(&self.seed) % (keel_size() - 1)) % keel_size(), STEAL, &(bool){false},
             sizeof(bool));
    } else {
        for (int side = 0; side < 2; side++)
            post(neighbour(side), STEAL, &(bool){true}, sizeof(bool));
    }
}

/* Collective. Returns what the first task yields. */
static uint64_t run(struct work first)
{
    static keel_handler_fn *const handlers[] = {
        [STEAL] = on_steal, [LOOT] = on_loot, [RESULT] = on_result, [STOP] = on_stop};
    for (unsigned handler = STEAL; handler <= STOP; handler++)
        check(keel_set_handler(handler, handlers[handler], NULL, NULL));
    self.is_hungry = require(calloc((size_t)keel_size(), sizeof *self.is_hungry));
    self.seed = (unsigned)keel_rank();
    if (keel_rank() == 0)
        push((struct task){{NOBODY, 0}, first});

    while (!self.stopped) {
        if (self.oldest == self.end) {
            look_for_work();
            continue;
        }
        run_newest();
        check(keel_progress());
        feed_neighbours();
    }
    check(keel_drain()); /* the last requests are answered */
    free(self.tasks);
    free(self.joins);
    free(self.is_hungry);
    return self.answer;
}

/* ---- The program ---- */

enum { MOST_QUEENS = 24, ROWS_IN_A_LEAF = 11 };

/* The bits are the squares of the next row that are attacked along a column or a diagonal. */
static uint64_t perform(struct work board)
{
    const uint32_t open = board.all & ~(board.columns | board.left | board.right);
    const bool splits = __builtin_popcount(board.all & ~board.columns) > ROWS_IN_A_LEAF;
    uint64_t count = board.columns == board.all;
    for (uint32_t rest = open; rest; rest &= rest - 1) {
        const uint32_t queen = rest & -rest;
        const struct work next = {board.all, board.columns | queen, (board.left | queen) << 1,
                                  (board.right | queen) >> 1};
        if (splits)
            spawn(next);
        else
            count += perform(next);
    }
    return count;
}

int main(int argc, char **argv)
{
    char *end = NULL;
    const long queens = argc > 1 ? strtol(argv[1], &end, 10) : 16;
    check(keel_init());
    if (argc > 2 || queens < 1 || queens > MOST_QUEENS || (end && *end))
        keel_abort(2, "usage: tasks [N], with N from 1 to 24");
    const uint64_t count = run((struct work){.all = (1U << queens) - 1});
    fprintf(stderr, "tasks: rank %d ran %" PRIu64 " tasks, and stole %" PRIu64 "\n", keel_rank(),
            self.performed, self.stolen);
    if (keel_rank() == 0)
        printf("%ld queens: %" PRIu64 " solutions\n", queens, count);
    check(keel_finalize());
    return EXIT_SUCCESS;
}
