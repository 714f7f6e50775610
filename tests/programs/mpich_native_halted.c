/* A get by rank 1 that stands still in the middle: its source has begun to serve it, says "halted", and then
 * stays out of Keel until there is a file "go-on". */
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "native.h"

enum { BYTES = 12 << 20, SEED = 5 }; /* more than a channel holds unread, and than one RDMA read */

static void *memory;

static void on_ack(const keel_ack *ack, void *context)
{
    (void)context;
    CHECK_EQ(ack->result, KEEL_SUCCESS);
    check_pattern(memory, BYTES, SEED, 0);
    memset(memory, 0, BYTES);
    printf("acknowledged at rank %d\n", keel_rank());
}

static void on_poke(const keel_delivery *delivery, void *context)
{
    (void)delivery, (void)context;
    puts("halted");
    while (syscall(SYS_faccessat, AT_FDCWD, "go-on", F_OK)) /* raw, so that Keel keeps no track of the file */
        usleep(1000);
}

int main(int argc, char **argv)
{
    keel_descriptor mine;
    MPI_Init(&argc, &argv);
    OK(keel_init());
    memory = make(BYTES, SEED + keel_rank());
    OK(keel_register(memory, BYTES, 0, on_ack, NULL, &mine));
    OK(keel_set_handler(0, on_poke, NULL, NULL));
    const keel_descriptor theirs = swap(mine, 1);
    if (keel_rank() == 1) {
        OK(keel_get(&mine, 0, &theirs, 0, BYTES, on_ack, NULL));
        OK(keel_send(0, 0, NULL, 0, NULL, NULL));
    }
    OK(keel_finalize());
    free(memory);
    return MPI_Finalize();
}
