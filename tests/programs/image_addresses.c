/* Sends the addresses of new memory, as padding often does. A replay diverges unless it gets the same ones.
 */
#include <sys/mman.h>

#include "image_steps.h"

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int other = 1 - check_rank(MPI_COMM_WORLD);
    for (int step = 0; another_step(step); step++) {
        void *fresh[] = {mmap(NULL, 1 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), sbrk(4096)};
        MPI_Sendrecv_replace(fresh, sizeof fresh, MPI_BYTE, other, 0, other, 0, MPI_COMM_WORLD,
                             MPI_STATUS_IGNORE);
    }
    MPI_Finalize();
    return 0;
}
