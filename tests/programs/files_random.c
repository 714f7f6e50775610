/* files_random SEED STEPS [DEATHS]: each rank does seeded random things in a folder of its own, and leaves
 * there a hash of all that it saw. None of that goes into a message, where a fault would be mended by a
 * rollback. The deaths are spread over ranks and steps. */
#include <inttypes.h>
#include <sys/mman.h>

#include "files.h"

enum { HANDLES = 4, MOST_BYTES = 600 << 10, MAPPED_BYTES = 8192, ROUND = 20 };

static uint64_t seed, seen;
static char data[MOST_BYTES];
static int fds[HANDLES] = {-1, -1, -1, -1};
static FILE *streams[HANDLES];
static char *mapping;

static int below(int bound)
{
    return check_random(&seed, bound);
}

static long note(long result)
{
    const long outcome = result < 0 ? -errno : result;
    seen = fold(seen, &outcome, sizeof outcome);
    return result;
}

static const char *folder_name(void)
{
    static const char *const names[] = {"a", "b", "a/c", "b/c"};
    return names[below(4)];
}

static const char *file_name(void)
{
    static const char *const names[] = {"f", "g", "h", "i", "a/f", "a/g", "b/f", "a/c/f", "b/c/f"};
    return names[below(9)];
}

/* Hard links stay among names that nothing holds open. */
static const char *linked_name(void)
{
    static const char *const names[] = {"x", "y", "z"};
    return names[below(3)];
}

static size_t some_bytes(void)
{
    return (size_t)below(below(8) ? 3000 : MOST_BYTES);
}

static const char *some_data(void)
{
    memset(data, 'A' + below(26), 4096);
    return data;
}

static void use_descriptor(int *fd)
{
    static const int flags[] = {O_RDWR,           O_RDWR | O_CREAT,           O_RDWR | O_CREAT | O_EXCL,
                                O_RDWR | O_TRUNC, O_RDWR | O_CREAT | O_TRUNC, O_RDWR | O_CREAT | O_APPEND};
    const int what = *fd < 0 ? 0 : below(7);
    const size_t bytes = some_bytes();
    const off_t offset = (off_t)some_bytes();
    char back[64] = "";
    if (what == 0) {
        close(*fd);
        const char *name = file_name();
        *fd = open(name, flags[below(6)], 0644);
        note(*fd < 0 ? -1 : 0);
    } else if (what <= 2) {
        note(write(*fd, some_data(), bytes));
    } else if (what == 3) {
        note(pwrite(*fd, some_data(), bytes, offset));
    } else if (what == 4) {
        note(lseek(*fd, offset, SEEK_SET));
    } else if (what == 5) {
        note(ftruncate(*fd, offset));
    } else {
        note(read(*fd, back, sizeof back));
        seen = fold(seen, back, sizeof back);
    }
}

static void use_stream(FILE **stream)
{
    static const char *const modes[] = {"w", "a", "r+", "w+", "wx"};
    const int what = *stream ? below(6) : 0;
    if (what == 0) {
        if (*stream)
            note(fclose(*stream));
        const char *name = file_name();
        *stream = fopen(name, modes[below(5)]);
        note(*stream ? 0 : -1);
    } else if (what == 1) {
        note(fseek(*stream, (long)some_bytes(), SEEK_SET));
    } else if (what == 2) {
        note(fflush(*stream));
    } else {
        const size_t bytes = some_bytes();
        note((long)fwrite(some_data(), 1, bytes, *stream));
    }
}

static void use_mapping(void)
{
    if (mapping && below(6)) {
        mapping[below(MAPPED_BYTES)]++;
        return;
    }
    if (mapping)
        munmap(mapping, MAPPED_BYTES);
    const int fd = open(below(2) ? "m" : "n", O_RDWR | O_CREAT, 0644);
    CHECK(ftruncate(fd, MAPPED_BYTES) == 0);
    mapping = mmap(NULL, MAPPED_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    CHECK(mapping != MAP_FAILED && close(fd) == 0);
}

static void append_to(const char *name)
{
    FILE *file = fopen(name, "a");
    if (note(file ? 0 : -1) == 0)
        CHECK(fprintf(file, "%d\n", below(1000)) > 0 && fclose(file) == 0);
}

static void use_names(void)
{
    const char *file = file_name(), *other = file_name();
    const char *folder = folder_name(), *other_folder = folder_name();
    const char *linked = linked_name(), *other_linked = linked_name();
    switch (below(15)) {
    case 0:
        note(unlink(file));
        break;
    case 1:
    case 2:
        note(rename(file, other));
        break;
    case 3:
        note(renameat2(AT_FDCWD, file, AT_FDCWD, other, RENAME_EXCHANGE));
        break;
    case 4:
    case 5:
        note(mkdir(folder, 0755));
        break;
    case 6:
        note(rmdir(folder));
        break;
    case 7:
        note(rename(folder, other_folder));
        break;
    case 8:
        note(truncate(file, (off_t)some_bytes()));
        break;
    case 9:
        note(chmod(file, below(2) ? 0600 : 0664));
        break;
    case 10:
        note(below(2) ? symlink(file, "s") : unlink("s"));
        break;
    case 11:
        append_to(below(2) ? "s" : linked);
        break;
    case 12:
        note(getenv("FILES_NO_LINKS") ? rename(linked, other_linked) : link(linked, other_linked));
        break;
    case 13:
        note(unlink(linked));
        break;
    default:
        put_file("next", file);
        note(rename("next", other));
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    const int rank = check_rank(MPI_COMM_WORLD), ranks = check_size(MPI_COMM_WORLD);
    const int steps = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 200;
    const int deaths = argc > 3 ? (int)strtol(argv[3], NULL, 10) : 0;
    seed = (argc > 1 ? strtoull(argv[1], NULL, 10) : 1) * 1000 + (uint64_t)rank;
    char name[64];
    snprintf(name, sizeof name, "rank%d", rank);
    CHECK(mkdir(name, 0755) == 0 && chdir(name) == 0);
    for (size_t i = 0; i < sizeof data; i++)
        data[i] = (char)below(256);

    for (int step = 1, death = 1; step <= steps; step++) {
        const int what = below(10), handle = below(HANDLES);
        if (what < 3)
            use_descriptor(&fds[handle]);
        else if (what < 6)
            use_stream(&streams[handle]);
        else if (what < 7)
            use_mapping();
        else
            use_names();
        if (step % ROUND == 0) {
            seen = fold(seen, &(uint64_t){tree_hash(".")}, sizeof seen);
            MPI_Barrier(MPI_COMM_WORLD);
            usleep(1000); /* for checkpoints by the clock to fall between the steps */
        }
        if (death <= deaths && step == death * steps / (deaths + 1) + death % ROUND) {
            snprintf(name, sizeof name, "death%d", death);
            if (death++ % ranks == rank)
                die_once(name);
        }
    }
    snprintf(name, sizeof name, "%016" PRIx64 "\n", seen);
    put_file("seen", name);
    MPI_Finalize();
    return 0;
}
