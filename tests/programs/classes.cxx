// The C++ classes that MPI 3.0 removed, with each sort of callback. It is built with MPICH's wrapper.
#include <mpi.h>

#include <cstdio>

static int heard, deleted;

static void add_twice(const void *in, void *inout, int count, const MPI::Datatype &type)
{
    if (count == 1 && type == MPI::INT)
        *static_cast<int *>(inout) += 2 * *static_cast<const int *>(in);
}

static void hear(MPI::Comm &comm, int *code, ...)
{
    heard = comm.Get_size() + *code;
}

static int copy(const MPI::Comm &, int, void *extra, void *, void *out, bool &wanted)
{
    *static_cast<void **>(out) = extra;
    wanted = true;
    return MPI::SUCCESS;
}

static int forget(MPI::Comm &, int, void *value, void *)
{
    deleted = *static_cast<int *>(value);
    return MPI::SUCCESS;
}

int main()
{
    MPI::Init();
    int ten = 10, sum = 1, extra = 5;
    MPI::Op op;
    op.Init(add_twice, false);
    op.Reduce_local(&ten, &sum, 1, MPI::INT);

    MPI::COMM_WORLD.Set_errhandler(MPI::Comm::Create_errhandler(hear));
    MPI::COMM_WORLD.Call_errhandler(MPI::ERR_TAG);

    MPI::COMM_WORLD.Set_attr(MPI::Comm::Create_keyval(copy, forget, &extra), &ten);
    MPI::COMM_WORLD.Dup().Free();
    std::printf("%d %d %d\n", sum, heard - MPI::ERR_TAG, deleted);
    MPI::Finalize();
}
