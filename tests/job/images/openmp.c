/* Checkpoints inside and between parallel regions, whose teams change size. */
#include <omp.h>

#include "image_steps.h"

enum { TERMS = 200000 };

int main(int argc, char **argv)
{
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
    for (int step = 0; another_step(step); step++) {
        long long sum = 0;
        int members = 0;
#pragma omp parallel num_threads(2 + step / 8 % 3)
        {
#pragma omp for reduction(+ : sum) schedule(dynamic, 1000)
            for (int i = 0; i < TERMS; i++)
                sum += i + step;
#pragma omp critical
            members++;
        }
        CHECK_EQ(sum, TERMS * (TERMS - 1LL) / 2 + (long long)TERMS * step);
        CHECK_EQ(members, 2 + step / 8 % 3);
    }
    MPI_Finalize();
    return 0;
}
