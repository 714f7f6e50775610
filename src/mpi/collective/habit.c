#include "mpi/collective/habit.h"

#include "rank/collectives.h"

enum { HABITS = 8, MOST_OPERAND_BYTES = 128 };

struct cue {
    struct keel_comm *comm; /* NULL in a free place */
    MPI_Count count;
    MPI_Datatype datatype;
    MPI_Op op;
};

static struct habit {
    struct cue cue;
    struct keel_plan *plan;
    size_t bytes;
    bool busy; /* another thread may come in while one waits */
    struct keel_reduction reduction;
    _Alignas(max_align_t) char operand[MOST_OPERAND_BYTES], result[MOST_OPERAND_BYTES];
} habits[HABITS];

KEEL_INLINE struct habit *find(struct cue cue)
{
    for (struct habit *habit = habits; habit < habits + HABITS && cue.comm; habit++)
        if (habit->cue.op == cue.op && habit->cue.datatype == cue.datatype && habit->cue.count == cue.count &&
            habit->cue.comm == cue.comm)
            return habit->busy ? NULL : habit;
    return NULL;
}

__attribute__((cold, noinline)) static int fail(const char *name, const struct habit *habit)
{
    struct keel_comm *comm = habit->cue.comm;
    struct keel_call call = {.name = name, .subject = &comm->subject, .comm = comm, .entered = true};
    keel_order_check_sizes(&call, habit->plan);
    return keel_call_end(&call);
}

KEEL_INLINE bool repeat(struct habit *habit)
{
    habit->busy = true;
    const bool well = !keel_rank_repeat(habit->plan);
    habit->busy = false;
    return well;
}

/* The rest of the call, once the plan has run. */
KEEL_INLINE int finish(const char *name, struct habit *habit, bool well, void *result, size_t bytes)
{
    if (KEEL_UNLIKELY(!well))
        return fail(name, habit);
    keel_copy(result, habit->result, bytes);
    keel_gate_leave();
    return MPI_SUCCESS;
}

/* Enters Keel if it finds one. */
KEEL_INLINE struct habit *begin(const char *name, MPI_Comm comm, struct cue cue)
{
    keel_call_enter(name);
    cue.comm = keel_comm_find(comm);
    struct habit *habit = find(cue);
    if (KEEL_UNLIKELY(!habit))
        keel_rank_leave();
    return habit;
}

bool keel_habit_barrier(MPI_Comm comm, int *result)
{
    struct habit *habit = begin("MPI_Barrier", comm, (struct cue){NULL, 0, MPI_DATATYPE_NULL, MPI_OP_NULL});
    if (habit)
        *result = finish("MPI_Barrier", habit, repeat(habit), NULL, 0);
    return habit;
}

bool keel_habit_allreduce(const void *sendbuf, void *recvbuf, MPI_Count count, MPI_Datatype datatype,
                          MPI_Op op, MPI_Comm comm, int *result)
{
    const void *operand = sendbuf == MPI_IN_PLACE ? recvbuf : sendbuf;
    if (count <= 0 || count > MOST_OPERAND_BYTES || sendbuf == recvbuf || !keel_is_plain_address(operand) ||
        !keel_is_plain_address(recvbuf))
        return false;
    struct habit *habit = begin("MPI_Allreduce", comm, (struct cue){NULL, count, datatype, op});
    if (!habit)
        return false;
    keel_copy(habit->operand, operand, habit->bytes);
    *result = finish("MPI_Allreduce", habit, repeat(habit), recvbuf, habit->bytes);
    return true;
}

static void give_up(struct habit *habit)
{
    if (habit->cue.comm)
        keel_plan_release(habit->plan);
    habit->cue.comm = NULL;
}

static bool can_be_habit(const struct keel_order *order, MPI_Datatype datatype)
{
    const struct keel_comm *comm = order->call.comm;
    const size_t bytes = order->collective.send.first.bytes;
    if (!keel_call_ok(&order->call) || order->form->kind != KEEL_FORM_BLOCKING || comm->remote ||
        comm->team.site->provider_count)
        return false;
    return order->collective.kind == KEEL_BARRIER ||
           (bytes && bytes <= MOST_OPERAND_BYTES && !order->reducer.op &&
            keel_type_find(datatype)->plain_handle == KEEL_BITS(datatype));
}

int keel_habit_end(struct keel_order *order, MPI_Count count, MPI_Datatype datatype, MPI_Op op)
{
    static unsigned turns;
    struct habit *habit = &habits[turns % HABITS];
    if (!can_be_habit(order, datatype))
        return keel_order_end(order);
    turns++;
    if (habit->busy)
        return keel_order_end(order);
    give_up(habit);
    const struct keel_data operand = order->collective.send.first;
    struct keel_collective collective = keel_barrier();
    if (operand.bytes) {
        habit->reduction = order->reducer.reduction;
        collective =
            keel_allreduce(habit->operand, habit->result, operand.bytes / habit->reduction.element_bytes,
                           keel_combiner_of(&habit->reduction));
    }
    habit->plan = keel_plan_make(&order->call.comm->team, &collective);
    if (!habit->plan) {
        keel_order_fail_for_memory(&order->call);
        return keel_call_end(&order->call);
    }
    habit->cue = (struct cue){order->call.comm, count, datatype, op};
    habit->bytes = operand.bytes;
    keel_copy(habit->operand, operand.base, operand.bytes);
    habit->busy = true;
    if (keel_plan_start(habit->plan, NULL, NULL) == KEEL_POST_STARTED)
        keel_rank_wait(keel_plan_done, habit->plan);
    habit->busy = false;
    return finish(order->call.name, habit, !keel_plan_mismatch(habit->plan),
                  order->collective.recv.first.base, operand.bytes);
}

void keel_habits_forget(const struct keel_comm *comm)
{
    for (struct habit *habit = habits; habit < habits + HABITS; habit++)
        if (habit->cue.comm == comm || !comm)
            give_up(habit);
}
