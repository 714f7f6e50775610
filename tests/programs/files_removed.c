/* Goes on writing to two files after removing them, one older than the job and one new. Before each step it
 * says so, and waits for a line of input. In the end it shows what they hold. Given two more names, it hides
 * the files under those, as an NFS client does, in place of removing them. */
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "check.h"

static const char *const names[] = {"stale", "new"};

static void step(const int fds[2], char letter)
{
    printf("before %c\n", letter);
    fflush(stdout);
    getchar();
    for (int i = 0; i < 2; i++) {
        char first;
        CHECK(write(fds[i], &letter, 1) == 1 && pread(fds[i], &first, 1, 0) == 1);
        first++;
        CHECK(pwrite(fds[i], &first, 1, 0) == 1);
    }
}

int main(int argc, char **argv)
{
    int fds[2];
    MPI_Init(&argc, &argv);
    for (int i = 0; i < 2; i++)
        CHECK((fds[i] = open(names[i], O_RDWR | O_CREAT, 0600)) >= 0 && lseek(fds[i], 0, SEEK_END) >= 0);
    step(fds, 'a');
    step(fds, 'b');
    for (int i = 0; i < 2; i++)
        CHECK(argc == 3 ? !syscall(SYS_renameat2, AT_FDCWD, names[i], AT_FDCWD, argv[1 + i], 0)
                        : !unlink(names[i]));
    for (const char *letter = "cde"; *letter; letter++)
        step(fds, *letter);
    for (int i = 0; i < 2; i++) {
        char text[16] = "";
        CHECK(pread(fds[i], text, sizeof text - 1, 0) > 0);
        puts(text);
    }
    return MPI_Finalize();
}
