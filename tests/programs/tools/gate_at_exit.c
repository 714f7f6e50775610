/* A library to preload: rank 0 waits at the gate "exit" when its program is over, so that the job cannot end
 * before the test has made its kills. */
#include <stdlib.h>
#include <string.h>

#include "../gate.h"

__attribute__((destructor)) static void wait_at_exit(void)
{
    const char *rank = getenv("KEEL_RANK");
    if (rank && !strcmp(rank, "0"))
        gate_wait("exit", 0);
}
