/* Habits: the blocking barriers and short allreduces that a program repeats.
 *
 * Checking the arguments and finding the plan would take as long as the messages. So a few plans are kept
 * under the handles that they were made from, all of which but the communicator are predefined. They work on
 * operands of their own, and so serve any buffers. The messages are those of any other plan, so each rank
 * has the habits that it happens to have. */
#ifndef KEEL_MPI_COLLECTIVE_HABIT_H
#define KEEL_MPI_COLLECTIVE_HABIT_H

#include "mpi/collective/order.h"

/* The whole call, if it is a habit. Otherwise they return false, having done nothing. */
bool keel_habit_barrier(MPI_Comm comm, int *result);
bool keel_habit_allreduce(const void *sendbuf, void *recvbuf, MPI_Count count, MPI_Datatype datatype,
                          MPI_Op op, MPI_Comm comm, int *result);

/* keel_order_end for a barrier or an allreduce, which it makes a habit if it can. A barrier has a count of 0
 * and null handles. */
int keel_habit_end(struct keel_order *order, MPI_Count count, MPI_Datatype datatype, MPI_Op op);

/* Before the communicator's team is left; or with NULL, of all communicators. */
void keel_habits_forget(const struct keel_comm *comm);

#endif
