/* MPI and the provider in one process, with addresses exchanged by hand. usage: fabric_with_mpi ORDER */
#include <stdbool.h>

#include "check.h"
#include "rig.h"

int main(int argc, char **argv)
{
    const bool mpi_first = argc > 1 && strcmp(argv[1], "mpi-first") == 0;
    if (mpi_first)
        MPI_Init(&argc, &argv);
    struct rig rig = rig_open(FI_COLLECTIVE);
    if (!mpi_first)
        MPI_Init(&argc, &argv);
    CHECK_EQ(rig.rank, check_rank(MPI_COMM_WORLD));
    CHECK_EQ(rig.ranks, 3);

    /* Each rank's own vector begins with itself, so the ranks have different addresses for one root. */
    OK(fi_close(&rig.ep->fid));
    OK(fi_close(&rig.av->fid));
    OK(fi_av_open(rig.domain, &(struct fi_av_attr){.type = FI_AV_TABLE}, &rig.av, NULL));
    rig.ep = rig_endpoint(&rig, rig.cq, 0);
    uint64_t names[3];
    fi_addr_t addresses[3];
    OK(fi_getname(&rig.ep->fid, &names[rig.rank], &(size_t){sizeof *names}));
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, names, sizeof *names, MPI_BYTE, MPI_COMM_WORLD);
    for (int i = 0, rank = rig.rank; i < 3; i++, rank = (rank + 1) % 3)
        CHECK_EQ(fi_av_insert(rig.av, &names[rank], 1, &addresses[rank], 0, NULL), 1);
    struct fid_av_set *set = rig_set(&rig, 0, 0, 0);
    for (int rank = 0; rank < 3; rank++)
        OK(fi_av_set_insert(set, addresses[rank]));
    struct fid_mc *group = rig_join(&rig, FI_ADDR_NOTAVAIL, set);

    int value = rig.rank;
    OK(fi_broadcast(rig.ep, &value, 1, NULL, fi_mc_addr(group), addresses[2], FI_INT32, 0, NULL));
    if (mpi_first)
        MPI_Finalize();
    rig_await(rig.cq);
    CHECK_EQ(value, 2);
    OK(fi_close(&group->fid));
    OK(fi_close(&set->fid));
    rig_close(&rig);
    return mpi_first ? 0 : MPI_Finalize();
}
