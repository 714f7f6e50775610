#include "task.h"

#include <sys/mman.h>
#include <ucontext.h>

#include "trace.h"

uint64_t sim_now_ns, sim_chance, sim_fuel = UINT64_MAX, sim_salt;
struct task *sim_current;

static struct continuation scheduler;
static struct vector queue; /* a binary heap of tasks, by `due_ns`; its first place is unused */
static unsigned most_turn_bits;

char *sim_reserve(size_t bytes)
{
    char *memory =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        sim_give_up("too little address space");
    return memory;
}

void *vector_extend(struct vector *vector, size_t bytes)
{
    if (!vector->bytes || vector->size + bytes > vector->capacity) {
        vector->capacity = keel_max(vector->size + bytes, 2 * vector->size) + KEEL_KIB;
        vector->bytes = __libc_realloc(vector->bytes, vector->capacity);
        if (!vector->bytes)
            sim_give_up("too little memory");
    }
    vector->size += bytes;
    return vector->bytes + vector->size - bytes;
}

static struct task **places(void)
{
    return (struct task **)queue.bytes;
}

static void put(struct task *task, size_t place)
{
    places()[place] = task;
    task->place = place;
}

static void settle(struct task *task, size_t place)
{
    const size_t end = queue.size / sizeof task;
    for (; place > 1 && places()[place / 2]->due_ns > task->due_ns; place /= 2)
        put(places()[place / 2], place);
    for (size_t child; (child = 2 * place) < end; place = child) {
        child += child + 1 < end && places()[child + 1]->due_ns < places()[child]->due_ns;
        if (places()[child]->due_ns >= task->due_ns)
            break;
        put(places()[child], place);
    }
    put(task, place);
}

static void schedule(struct task *task, uint64_t due_ns)
{
    task->due_ns = keel_max(keel_max(due_ns, sim_now_ns), task->frozen_until_ns);
    if (!task->place)
        task->place = (struct task **)vector_extend(&queue, sizeof task) - places();
    settle(task, task->place);
}

static void unschedule(struct task *task)
{
    queue.size -= sizeof task;
    struct task *last = places()[queue.size / sizeof task];
    if (last != task)
        settle(last, task->place);
    task->place = 0;
}

/* The compiler's own jumps make no system call, and no library checks them. */
static void long_jump(struct continuation *to)
{
    __builtin_longjmp(to->registers, 1);
}

/* Hidden from the optimiser, which would otherwise count on registers that only the jump itself spares. */
static void (*volatile jump)(struct continuation *to) = long_jump;

__attribute__((noinline)) static char *stack_now(void)
{
    return __builtin_frame_address(0);
}

__attribute__((noinline)) static void hand_over(struct continuation *from, struct continuation *to)
{
    from->stack = stack_now();
    if (!__builtin_setjmp(from->registers))
        jump(to);
    atomic_signal_fence(memory_order_seq_cst); /* no tail call, which would give up this frame */
}

/* Its frame stays at the top of the stack for good, so a task starts by a jump into it. */
static void enter(void)
{
    if (__builtin_setjmp(sim_current->origin.registers)) {
        sim_current->body(sim_current->argument);
        task_end(sim_current);
    }
    jump(&scheduler);
}

void task_create(struct task *task, char *stack)
{
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    makecontext(&context, enter, 0);
    sim_current = task;
    if (!__builtin_setjmp(scheduler.registers))
        setcontext(&context);
    sim_current = NULL;
}

void tasks_reset(unsigned turn_bits)
{
    for (size_t place = 1; place < queue.size / sizeof(struct task *); place++)
        places()[place]->place = 0;
    queue.size = 0;
    vector_extend(&queue, sizeof(struct task *));
    most_turn_bits = turn_bits;
}

struct task *tasks_turn(void)
{
    if (queue.size == sizeof(struct task *) || places()[1]->due_ns == KEEL_NEVER)
        return NULL;
    struct task *task = sim_current = places()[1];
    sim_now_ns = task->due_ns;
    task->napping = false;
    sim_fuel = 1 + draw((uint64_t)2 << draw(most_turn_bits));
    hand_over(&scheduler, &task->next);
    sim_fuel = UINT64_MAX;
    sim_current = NULL;
    return task;
}

void task_continue(struct task *task, struct continuation from, uint64_t delay_ns)
{
    task->next = from;
    task->napping = false;
    task->frozen_until_ns = 0;
    schedule(task, sim_now_ns + delay_ns);
}

void task_start(struct task *task, void (*body)(void *argument), void *argument, uint64_t delay_ns)
{
    task->body = body;
    task->argument = argument;
    task_continue(task, task->origin, delay_ns);
}

void task_end(struct task *task)
{
    if (task->place)
        unschedule(task);
}

void task_freeze(struct task *task, uint64_t duration_ns)
{
    task->frozen_until_ns = sim_now_ns + duration_ns;
    if (task->place)
        schedule(task, task->due_ns);
}

void task_wake(struct task *task, uint64_t at_ns)
{
    if (task->place && task->napping && at_ns < task->due_ns)
        schedule(task, at_ns);
}

static void sleep_until(uint64_t until_ns)
{
    schedule(sim_current, until_ns);
    hand_over(&sim_current->next, &scheduler);
}

void sim_pause(uint64_t duration_ns)
{
    sleep_until(sim_now_ns + duration_ns);
}

void sim_nap(uint64_t until_ns)
{
    sim_current->napping = true;
    sleep_until(until_ns);
}

void sim_preempt(void)
{
    sim_pause(draw_delay(sim_current->pace_ns));
}

void mailbox_reset(struct mailbox *mailbox, struct task *reader)
{
    mailbox->reader = reader;
    mailbox->notes.size = mailbox->taken = mailbox->blocked_until_ns = 0;
}

void mailbox_post(struct mailbox *mailbox, struct note note, uint64_t delay_ns)
{
    note.due_ns = sim_now_ns + delay_ns;
    memcpy(vector_extend(&mailbox->notes, sizeof note), &note, sizeof note);
    if (mailbox->reader)
        task_wake(mailbox->reader, mailbox_due_ns(mailbox));
}

static const struct note *first_note(const struct mailbox *mailbox)
{
    return (const struct note *)(mailbox->notes.bytes + mailbox->taken);
}

uint64_t mailbox_due_ns(const struct mailbox *mailbox)
{
    if (mailbox->taken == mailbox->notes.size)
        return KEEL_NEVER;
    return keel_max(first_note(mailbox)->due_ns, mailbox->blocked_until_ns);
}

bool mailbox_take(struct mailbox *mailbox, struct note *note)
{
    if (mailbox_due_ns(mailbox) > sim_now_ns)
        return false;
    *note = *first_note(mailbox);
    mailbox->taken += sizeof *note;
    if (mailbox->taken == mailbox->notes.size)
        mailbox->taken = mailbox->notes.size = 0;
    return true;
}
