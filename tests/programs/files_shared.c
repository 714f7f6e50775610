/* files_shared CASE: two ranks use the same files, and rank 0 dies. Each case checks its own outcome. */
#include <dirent.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "files.h"

static int rank;

static void barrier(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
}

static void lose_rank_0(void)
{
    barrier();
    if (rank == 0)
        die_once("death");
    barrier();
}

static void check_holds(const char *path, const char *expected, size_t bytes)
{
    char found[256];
    const int fd = open(path, O_RDONLY);
    CHECK_EQ(read(fd, found, sizeof found), bytes);
    CHECK(memcmp(found, expected, bytes) == 0 && close(fd) == 0);
}

static void append(const char *path, const char *text)
{
    FILE *file = fopen(path, "a");
    CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static void in_turn(void)
{
    for (int turn = 0; turn < 4; turn++) {
        if (turn % 2 == rank)
            append("input", rank ? "1" : "0");
        barrier();
    }
    lose_rank_0();
    check_holds("input", "data0101", 8);
}

/* Opened for writing too, as Fortran does unless told otherwise. */
static void only_read(void)
{
    char found[4];
    CHECK(read(open("input", O_RDWR), found, 4) == 4);
    append(rank ? "log1" : "log0", "x");
    lose_rank_0();
    check_holds(rank ? "log1" : "log0", "x", 1);
}

static void read_then_changed(void)
{
    if (rank == 0)
        check_holds("input", "data", 4);
    barrier();
    if (rank == 1)
        put_file("input", "other");
    lose_rank_0();
}

static int held_open;

static void held_then_changed(void)
{
    char found[8];
    CHECK(read(held_open, found, sizeof found) == 4);
    barrier();
    if (rank == 1)
        append("input", "more");
    lose_rank_0();
}

static void missed_then_made(void)
{
    CHECK(rank == 1 || access("later/flag", F_OK) < 0);
    barrier();
    if (rank == 1 && mkdir("later", 0700) == 0)
        put_file("later/flag", "");
    lose_rank_0();
}

static void list_then_fill(DIR *listing)
{
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        CHECK(strcmp(entry->d_name, "flag") != 0);
    barrier();
    if (rank == 1)
        put_file("flag", "");
    lose_rank_0();
}

static void listed_then_filled(void)
{
    list_then_fill(rank == 0 ? opendir(".") : NULL);
}

static DIR *held_listing;

static void listing_held_then_filled(void)
{
    list_then_fill(rank == 0 ? held_listing : NULL);
}

/* The folder is open under the number that a listing had. */
static void folder_held_then_filled(void)
{
    list_then_fill(NULL);
}

static void mapped_by_both(void)
{
    char *bytes = mmap(NULL, 4, PROT_WRITE, MAP_SHARED, open("input", O_RDWR), 0);
    bytes[rank]++;
    lose_rank_0();
    check_holds("input", "ebta", 4);
}

/* Rank 0's replay stands still until rank 1 has had every chance to go too early. */
static void stall_replay(void)
{
    if (first_time("first life"))
        return;
    first_time("replaying");
    await_mark("going");
    usleep(100000);
}

static void meet_replay(void)
{
    await_mark("replaying");
    first_time("going");
}

static void reader_held_back(void)
{
    if (rank == 0) {
        stall_replay();
        put_file("result", "whole");
    }
    barrier();
    if (rank == 0) {
        die_once("death");
        return;
    }
    meet_replay();
    check_holds("result", "whole", 5);
}

static void writer_held_back(void)
{
    if (rank == 0) {
        stall_replay();
        check_holds("input", "data", 4);
    }
    barrier();
    if (rank == 0) {
        die_once("death");
        return;
    }
    meet_replay();
    put_file("input", "other");
}

static void python_cache(void)
{
    const char *mine = rank ? "__pycache__/m.pyc.1" : "__pycache__/m.pyc.0";
    mkdir("__pycache__", 0700);
    put_file(mine, "code");
    CHECK(rename(mine, "__pycache__/m.pyc") == 0);
    lose_rank_0();
}

/* Each rank counts up its own byte and extends the file; with `overlap` both take the same byte. */
static void mpi_file(bool overlap)
{
    MPI_File file;
    char byte;
    CHECK_OK(MPI_File_open(MPI_COMM_WORLD, "input", MPI_MODE_RDWR, MPI_INFO_NULL, &file));
    for (int turn = 0; turn < 2; turn++) {
        if (turn == rank) {
            CHECK_OK(MPI_File_read_at(file, overlap ? 0 : rank, &byte, 1, MPI_CHAR, MPI_STATUS_IGNORE));
            byte++;
            CHECK_OK(MPI_File_write_at(file, overlap ? 0 : rank, &byte, 1, MPI_CHAR, MPI_STATUS_IGNORE));
            CHECK_OK(MPI_File_write_at(file, 4 + rank, rank ? "1" : "0", 1, MPI_CHAR, MPI_STATUS_IGNORE));
        }
        barrier();
    }
    lose_rank_0();
    CHECK_OK(MPI_File_close(&file));
    check_holds("input", overlap ? "fata01" : "ebta01", 6);
}

static void mpi_apart(void)
{
    mpi_file(false);
}

static void mpi_overlapping(void)
{
    mpi_file(true);
}

/* The job fails to make a file, and somebody else then makes it. */
static void not_ours(void)
{
    CHECK(rank == 1 || link(".", "theirs") < 0);
    if (rank == 0 && first_time("made"))
        CHECK(syscall(SYS_mknodat, AT_FDCWD, "theirs", S_IFREG | 0600, 0) == 0);
    lose_rank_0();
    CHECK(rank == 1 || access("theirs", F_OK) == 0);
}

static void fill_folder_of(int maker)
{
    CHECK(rank != maker || mkdir("out", 0700) == 0);
    barrier();
    append(rank ? "out/1" : "out/0", "x");
}

static void fill_and_lose(int maker)
{
    fill_folder_of(maker);
    lose_rank_0();
    check_holds(rank ? "out/1" : "out/0", "x", 1);
}

static void in_anothers_folder(void)
{
    fill_and_lose(1);
}

static void in_own_folder(void)
{
    fill_and_lose(0);
}

static void folder_comes_late(void)
{
    CHECK(rank == 1 || access("out", F_OK) < 0);
    barrier();
    fill_and_lose(1);
}

static void folder_goes_again(void)
{
    fill_folder_of(1);
    CHECK(unlink(rank ? "out/1" : "out/0") == 0);
    barrier();
    CHECK(rank == 0 || (rmdir("out") == 0 && mkdir("out", 0750) == 0));
    lose_rank_0();
}

/* Rank 0 prepares a folder and a file for both, and dies when the test lets it. */
static void prepared(void)
{
    fill_folder_of(0);
    barrier();
    check_holds("out/0", "x", 1);
    barrier();
    first_time("shared");
    await_mark("sheltered");
    lose_rank_0();
    check_holds("out/0", "x", 1);
}

/* Each rank appends until the test has seen enough. A write too many, or too few, shows in the size. */
static void counting(void)
{
    const int fd = open(rank ? "log1" : "log0", O_WRONLY | O_CREAT | O_APPEND, 0644);
    off_t count = 0;
    do {
        CHECK(write(fd, "x", 1) == 1);
        count++;
        usleep(1000);
    } while (!touch_mark("enough", O_RDONLY));
    CHECK(close(fd) == 0);
    barrier();
    struct stat status;
    CHECK(stat(rank ? "log1" : "log0", &status) == 0);
    CHECK_EQ(status.st_size, count);
}

/* The test has made the file longer than what is copied at a time. */
static void large(void)
{
    if (rank == 0) {
        char last;
        const int fd = open("input", O_RDONLY);
        CHECK(pread(fd, &last, 1, (20 << 20) - 1) == 1 && last == 'x' && close(fd) == 0);
        put_file("input", "short");
    }
    lose_rank_0();
}

/* Rank 1 overwrites what rank 0 has read, with no descriptor left over which to say so. */
static void changed_unannounced(void)
{
    if (rank == 0)
        check_holds("input", "data", 4);
    barrier();
    if (rank == 1) {
        const int fd = open("input", O_WRONLY);
        struct rlimit limit;
        CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
        CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}) == 0);
        CHECK(write(fd, "else", 4) == 4 && setrlimit(RLIMIT_NOFILE, &limit) == 0);
    }
    lose_rank_0();
}

/* The image's file takes the last descriptor, so the checkpoint fails. */
static void one_descriptor_left(void)
{
    if (rank == 0) {
        const int fd = open("input", O_WRONLY | O_APPEND);
        CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64}) == 0);
        int last = -1;
        for (int next; (next = dup(fd)) >= 0;)
            last = next;
        CHECK(close(last) == 0);
        first_time("short");
        await_mark("refused");
        CHECK(write(fd, "x", 1) == 1);
    }
    lose_rank_0();
    if (rank == 0)
        check_holds("input", "datax", 5);
}

#define CASE(name)  \
    {               \
#name, name \
    }

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {CASE(in_turn),
                 CASE(only_read),
                 CASE(read_then_changed),
                 CASE(held_then_changed),
                 CASE(missed_then_made),
                 CASE(listed_then_filled),
                 CASE(listing_held_then_filled),
                 CASE(folder_held_then_filled),
                 CASE(mapped_by_both),
                 CASE(reader_held_back),
                 CASE(writer_held_back),
                 CASE(python_cache),
                 CASE(mpi_apart),
                 CASE(mpi_overlapping),
                 CASE(not_ours),
                 CASE(in_anothers_folder),
                 CASE(in_own_folder),
                 CASE(folder_comes_late),
                 CASE(folder_goes_again),
                 CASE(prepared),
                 CASE(large),
                 CASE(counting),
                 CASE(one_descriptor_left),
                 CASE(changed_unannounced)};
    CHECK(argc == 2);
    if (strcmp(argv[1], "held_then_changed") == 0)
        held_open = open("input", O_RDONLY);
    if (strcmp(argv[1], "listing_held_then_filled") == 0)
        held_listing = opendir(".");
    if (strcmp(argv[1], "folder_held_then_filled") == 0)
        CHECK(closedir(opendir(".")) == 0 && open(".", O_RDONLY) >= 0);
    MPI_Init(&argc, &argv);
    rank = check_rank(MPI_COMM_WORLD);
    size_t chosen = 0;
    while (strcmp(cases[chosen].name, argv[1]) != 0)
        CHECK(++chosen < sizeof cases / sizeof cases[0]);
    cases[chosen].run();
    MPI_Finalize();
    return 0;
}
