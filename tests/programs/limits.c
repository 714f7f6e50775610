/* limits THING COUNT makes so many of a thing, says "holding", waits for the end of its input, checks that
 * they still work, and frees them. If MPI or the system refuses one, it says after how many and why, and goes
 * on with those that it has. */
#include <errno.h>
#include <fcntl.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SCATTER = 7919 }; /* a prime, for going through things out of order */

static long made;

static void require(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "limits: %s\n", what);
    exit(9);
}

static void *room_for(long count, size_t bytes)
{
    void *memory = calloc((size_t)count + 1, bytes);
    require(memory, "the program itself has no memory");
    return memory;
}

static bool granted(int error)
{
    char text[MPI_MAX_ERROR_STRING];
    if (error == MPI_SUCCESS)
        return true;
    MPI_Error_string(error, text, &(int){0});
    printf("refused after %ld: %s\n", made, text);
    return false;
}

static void hold(void)
{
    puts("holding");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
}

static long scattered(long index)
{
    return made % SCATTER ? index * SCATTER % made : made - 1 - index;
}

static void message(long bytes)
{
    char *out = room_for(bytes, 1), *in = room_for(bytes, 1);
    MPI_Status status;
    MPI_Count got;
    hold();
    out[0] = out[bytes / 2] = out[bytes - 1] = 'x';
    MPI_Sendrecv_c(out, bytes, MPI_BYTE, 0, 0, in, bytes, MPI_BYTE, 0, 0, MPI_COMM_SELF, &status);
    MPI_Get_count_c(&status, MPI_BYTE, &got);
    require(got == bytes && !memcmp(in, out, (size_t)bytes), "the message has changed");
    made = bytes;
    free(out);
    free(in);
}

static void elements(long count)
{
    double one = 0;
    made = granted(MPI_Send_c(&one, count, MPI_DOUBLE, MPI_PROC_NULL, 0, MPI_COMM_SELF)) ? count : 0;
    hold();
}

static void communicators(long count)
{
    MPI_Comm *comms = room_for(count, sizeof *comms);
    while (made < count && granted(MPI_Comm_dup(MPI_COMM_WORLD, &comms[made])))
        made++;
    hold();
    for (long i = 0; i < made; i++)
        require(!MPI_Barrier(comms[scattered(i)]) && !MPI_Comm_free(&comms[scattered(i)]),
                "a communicator fails");
    free(comms);
}

/* Each level adds a byte after a gap, so none can be folded away. */
static void depth(long levels)
{
    MPI_Datatype type, inner;
    MPI_Type_dup(MPI_BYTE, &inner);
    for (made = 1; made < levels; made++, inner = type) {
        if (!granted(MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 2 * made},
                                            (MPI_Datatype[]){inner, MPI_BYTE}, &type)))
            break;
        MPI_Type_free(&inner);
    }
    MPI_Type_commit(&inner);
    hold();
    char *spread = room_for(2 * made, 1), *packed = room_for(made, 1);
    spread[0] = spread[2 * made - 2] = 'x';
    for (int round = 0; round < 1000; round++)
        MPI_Sendrecv(spread, 1, inner, 0, 0, packed, (int)made, MPI_BYTE, 0, 0, MPI_COMM_SELF,
                     MPI_STATUS_IGNORE);
    require(packed[0] == 'x' && packed[made - 1] == 'x', "the datatype packs wrongly");
    MPI_Type_free(&inner);
    free(spread);
    free(packed);
}

static void receives(long count)
{
    MPI_Request *requests = room_for(count, sizeof *requests);
    int *values = room_for(count, sizeof *values);
    while (made < count &&
           granted(MPI_Irecv(&values[made], 1, MPI_INT, 0, (int)made, MPI_COMM_SELF, &requests[made])))
        made++;
    hold();
    for (long i = 0; i < made; i++)
        MPI_Send(&(int){(int)scattered(i)}, 1, MPI_INT, 0, (int)scattered(i), MPI_COMM_SELF);
    for (long i = 0; i < made; i++)
        require(!MPI_Wait(&requests[i], MPI_STATUS_IGNORE) && values[i] == i,
                "a receive got another's message");
    free(requests);
    free(values);
}

/* Half are received, and half cancelled. */
static void sends(long count)
{
    MPI_Request *requests = room_for(count, sizeof *requests);
    while (made < count &&
           granted(MPI_Issend(NULL, 0, MPI_INT, 0, (int)made, MPI_COMM_SELF, &requests[made])))
        made++;
    MPI_Probe(0, (int)made - 1, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    hold();
    for (long i = 0; i < made; i++) {
        MPI_Status status;
        int cancelled;
        if (i % 2)
            MPI_Cancel(&requests[scattered(i)]);
        else
            MPI_Recv(NULL, 0, MPI_INT, 0, (int)scattered(i), MPI_COMM_SELF, MPI_STATUS_IGNORE);
        MPI_Wait(&requests[scattered(i)], &status);
        MPI_Test_cancelled(&status, &cancelled);
        require(cancelled == i % 2, "a send ended in the wrong way");
    }
    free(requests);
}

static void shared_windows(long count)
{
    MPI_Win *windows = room_for(count, sizeof *windows);
    long **bases = room_for(count, sizeof *bases);
    for (; made < count && granted(MPI_Win_allocate_shared(sizeof(long), 1, MPI_INFO_NULL, MPI_COMM_WORLD,
                                                           &bases[made], &windows[made]));
         made++)
        *bases[made] = made;
    hold();
    for (long i = 0; i < made; i++)
        require(bases[scattered(i)] && *bases[scattered(i)] == scattered(i) &&
                    !MPI_Win_free(&windows[scattered(i)]),
                "a window fails");
    free(windows);
    free(bases);
}

static int open_numbered(long number)
{
    char name[32];
    snprintf(name, sizeof name, "file-%ld", number);
    const int fd = open(name, O_RDWR | O_CREAT | O_TRUNC, 0600);
    if (fd < 0)
        printf("refused after %ld: %s\n", made, strerror(errno));
    else
        require(write(fd, &number, sizeof number) == sizeof number, "a file takes no bytes");
    return fd;
}

static void files(long count)
{
    int *fds = room_for(count, sizeof *fds);
    while (made < count && (fds[made] = open_numbered(made)) >= 0)
        made++;
    hold();
    for (long i = 0, number; i < made; i++)
        require(pread(fds[i], &number, sizeof number, 0) > 0 && number == i && write(fds[i], "x", 1) == 1 &&
                    lseek(fds[i], 0, SEEK_END) == sizeof number + 1 && !close(fds[i]),
                "a file has changed");
    free(fds);
}

static void mapped_files(long count)
{
    long **places = room_for(count, sizeof *places);
    for (int fd; made < count && (fd = open_numbered(made)) >= 0; close(fd))
        require((places[made++] = mmap(NULL, sizeof(long), PROT_READ, MAP_PRIVATE, fd, 0)) != MAP_FAILED,
                "mmap");
    hold();
    for (long i = 0; i < made; i++)
        require(places[i] && *places[i] == i, "a mapping has changed");
    free(places);
}

static void pipes(long count)
{
    int(*ends)[2] = room_for(count, sizeof *ends);
    for (; made < count; made++)
        require(!pipe(ends[made]) && write(ends[made][1], &made, sizeof made) > 0, "there is no pipe");
    hold();
    for (long i = 0, number; i < made; i++)
        require(read(ends[i][0], &number, sizeof number) > 0 && number == i, "a pipe has lost its bytes");
    free(ends);
}

int main(int count, char **arguments)
{
    static const struct {
        const char *name;
        void (*make)(long count);
    } things[] = {{"message", message},
                  {"elements", elements},
                  {"communicators", communicators},
                  {"depth", depth},
                  {"receives", receives},
                  {"sends", sends},
                  {"shared-windows", shared_windows},
                  {"files", files},
                  {"mapped-files", mapped_files},
                  {"pipes", pipes}};
    MPI_Init(&count, &arguments);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    for (size_t i = 0; count == 3 && i < sizeof things / sizeof *things; i++)
        if (!strcmp(arguments[1], things[i].name)) {
            things[i].make(strtol(arguments[2], NULL, 10));
            printf("%ld worked\n", made);
            return MPI_Finalize();
        }
    require(false, "usage: limits THING COUNT");
}
