/* Changes a file of its own through each of the C library's calls, and dies. Every incarnation must find
 * the files as they were at the checkpoint in MPI_Init. With an argument it also dies once before that. */
#include <aio.h>
#include <dirent.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <wchar.h>

#include "files.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): fortified programs call these */
int __open_2(const char *name, int flags);
int __open64_2(const char *name, int flags);
int __openat_2(int folder, const char *name, int flags);
int __openat64_2(int folder, const char *name, int flags);
int __dprintf_chk(int fd, int checks, const char *format, ...);
ssize_t __readlink_chk(const char *name, char *target, size_t bytes, size_t room_bytes);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

enum { OLD_FILES = 90, PAGE = 4096 };
static const char text[] = "what the file held at the checkpoint\n";
static int here, old_count, new_count;

/* Names stay valid for a few calls. */
static char *numbered(const char *stem, int number)
{
    static char names[4][32];
    static int next;
    char *name = names[next++ % 4];
    snprintf(name, sizeof names[0], "%s%d", stem, number);
    return name;
}

static const char *old_name(void)
{
    CHECK(old_count < OLD_FILES);
    return numbered("old", old_count++);
}

static const char *new_name(void)
{
    return numbered("new", new_count++);
}

static int old_fd(void)
{
    return open(old_name(), O_RDWR);
}

#define DONE(call) CHECK((call) >= 0)

static void open_files(void)
{
    const int cut = O_WRONLY | O_TRUNC, make = O_WRONLY | O_CREAT | O_EXCL;
    DONE(open(old_name(), cut));
    DONE(open64(old_name(), cut));
    DONE(openat(here, old_name(), cut));
    DONE(openat64(here, old_name(), cut));
    DONE(__open_2(old_name(), cut));
    DONE(__open64_2(old_name(), cut));
    DONE(__openat_2(here, old_name(), cut));
    DONE(__openat64_2(here, old_name(), cut));
    DONE(creat(old_name(), 0600));
    DONE(creat64(new_name(), 0600));
    DONE(open(new_name(), make, 0400));
    DONE(open("dangling", O_WRONLY | O_CREAT, 0600));
    DONE(open("folder/../folder/./up", cut));
    CHECK(fopen(old_name(), "w") && fopen64(new_name(), "wx") && fopen(new_name(), "a"));
    CHECK(freopen(old_name(), "w", fopen("/dev/null", "r")));
    CHECK(freopen64(NULL, "w", fopen(old_name(), "r")));
    DONE(mkstemp((char[]){"tXXXXXX"}));
    DONE(mkostemp64((char[]){"tXXXXXX"}, O_CLOEXEC));
    DONE(mkstemps((char[]){"tXXXXXX.c"}, 2));
    CHECK(mkdtemp((char[]){"tXXXXXX"}));
    CHECK(mkstemp((char[]){"tXXXXX"}) < 0 && errno == EINVAL);
    CHECK(open("old0", make, 0600) < 0 && errno == EEXIST);
    CHECK(open("missing/file", make, 0600) < 0 && errno == ENOENT);
}

static void write_files(void)
{
    const struct iovec parts[] = {{"ab", 2}, {"cd", 2}};
    const int source = open("source", O_RDONLY);
    int ends[2];
    errno = EDOM;
    DONE(write(old_fd(), "x", 1));
    CHECK_EQ(errno, EDOM);
    DONE(write(open(old_name(), O_WRONLY | O_APPEND), "x", 1));
    DONE(pwrite(dup(old_fd()), "x", 1, 3));
    DONE(pwrite64(old_fd(), "x", 1, 1 << 20));
    DONE(writev(old_fd(), parts, 2));
    DONE(pwritev(old_fd(), parts, 2, 1));
    DONE(pwritev64(old_fd(), parts, 2, 1));
    DONE(pwritev2(old_fd(), parts, 2, -1, 0));
    DONE(pwritev64v2(old_fd(), parts, 2, 0, RWF_APPEND));
    DONE(sendfile(old_fd(), source, NULL, 3));
    DONE(sendfile64(old_fd(), source, NULL, 3));
    DONE(copy_file_range(source, NULL, old_fd(), NULL, 3, 0));
    CHECK(pipe(ends) == 0 && write(ends[1], "x", 1) == 1);
    DONE(splice(ends[0], NULL, old_fd(), NULL, 1, 0));
    DONE(dprintf(old_fd(), "%d", 42));
    DONE(__dprintf_chk(old_fd(), 1, "%d", 42));
    DONE(truncate(old_name(), 5));
    DONE(truncate64(old_name(), 5000));
    DONE(ftruncate(old_fd(), 5));
    DONE(ftruncate64(old_fd(), 0));
    CHECK(posix_fallocate(old_fd(), 0, 100) == 0 && posix_fallocate64(old_fd(), 0, 100) == 0);
    CHECK(fallocate(old_fd(), 0, 0, 100) == 0 || errno == EOPNOTSUPP);
    CHECK(fallocate64(old_fd(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 2, 9) == 0 ||
          errno == EOPNOTSUPP);

    /* These do not append, whatever the descriptor says. */
    const int appending = O_WRONLY | O_APPEND, no_append = 0x20;
    const int punch = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, zeroed = open(old_name(), appending);
    CHECK(fallocate(open(old_name(), appending), punch, 2, 9) == 0 || errno == EOPNOTSUPP);
    CHECK(fallocate(zeroed, FALLOC_FL_ZERO_RANGE, 2, 9) == 0 || fallocate(zeroed, punch, 2, 9) == 0 ||
          errno == EOPNOTSUPP);
    CHECK(pwritev2(open(old_name(), appending), parts, 2, 1, no_append) == 4 || errno == EOPNOTSUPP);
    CHECK(pwritev64v2(open(old_name(), appending), parts, 2, -1, no_append) == 4 || errno == EOPNOTSUPP);

    FILE *narrow = fopen(old_name(), "r+"), *wide = fopen(old_name(), "r+"), *made = fdopen(old_fd(), "r+");
    CHECK(fgetc(narrow) != EOF && fseek(narrow, 4, SEEK_SET) == 0 && putc_unlocked('x', narrow) != EOF);
    CHECK(fwprintf(wide, L"%d", 42) > 0 && fputs("x", made) >= 0 && fflush(NULL) == 0);

    struct aiocb request = {.aio_fildes = old_fd(), .aio_buf = "x", .aio_nbytes = 1};
    DONE(aio_write(&request));
    while (aio_error(&request) == EINPROGRESS)
        usleep(100);
}

static void map_files(void)
{
    char *plain = mmap(NULL, 10, PROT_WRITE, MAP_SHARED, old_fd(), 0);
    char *guarded = mmap64(NULL, 10, PROT_READ, MAP_SHARED, old_fd(), 0);
    char *grown = mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, open("large", O_RDWR), 0);
    DONE(mprotect(guarded, 10, PROT_WRITE));
    grown = mremap(grown, PAGE, 1 << 20, MREMAP_MAYMOVE);
    plain[20] = guarded[1] = grown[(1 << 20) - 1] = '!';
}

static void change_names(void)
{
    DONE(unlink(old_name()));
    DONE(unlinkat(here, old_name(), 0));
    DONE(remove(old_name()));
    DONE(rename(old_name(), new_name()));
    DONE(renameat(here, old_name(), here, old_name()));
    CHECK(renameat2(here, old_name(), here, old_name(), RENAME_EXCHANGE) == 0 || errno == EINVAL);
    DONE(link(old_name(), new_name()));
    DONE(linkat(here, old_name(), here, new_name(), 0));
    DONE(symlink("nowhere", new_name()));
    DONE(symlinkat("nowhere", here, new_name()));
    DONE(mkdir(new_name(), 0700));
    DONE(mkdirat(here, "made/", 0700));
    DONE(mkfifo(new_name(), 0600));
    DONE(mkfifoat(here, new_name(), 0600));
    DONE(mknod(new_name(), S_IFREG | 0600, 0));
    DONE(mknodat(here, new_name(), S_IFIFO | 0600, 0));
    DONE(chmod(old_name(), 0400));
    DONE(fchmod(old_fd(), 0400));
    DONE(fchmodat(here, old_name(), 0400, 0));
    DONE(unlink("pipe"));
    DONE(unlink("dangling"));
    DONE(rmdir("empty"));
    DONE(rename("folder", "made/moved"));
    put_file("made/moved/inner", "rewritten in another place");
    DONE(unlink("made/moved/up"));

    const char *name = old_name();
    const int removed = open(name, O_WRONLY);
    CHECK(unlink(name) == 0 && write(removed, "x", 1) == 1);
    const int nameless = open(".", O_TMPFILE | O_WRONLY, 0600);
    if (nameless >= 0) {
        DONE(linkat(AT_FDCWD, numbered("/proc/self/fd/", nameless), here, new_name(), AT_SYMLINK_FOLLOW));
        DONE(write(nameless, "x", 1));
    }
}

/* After a restore, these paths have another id in them than the host's. */
static const char *by_pid(const char *name)
{
    static char paths[2][64];
    static int next;
    char *path = paths[next++ % 2];
    snprintf(path, sizeof paths[0], "/proc/%d/cwd/%s", getpid(), name);
    return path;
}

static void go_by_pid(void)
{
    struct dirent **entries;
    char target[8];
    DONE(open(by_pid(old_name()), O_WRONLY | O_TRUNC));
    DONE(creat(by_pid(new_name()), 0600));
    CHECK(fopen(by_pid(old_name()), "w") && freopen(by_pid(old_name()), "w", fopen("/dev/null", "r")));
    DONE(truncate(by_pid(old_name()), 1));
    DONE(chmod(by_pid(old_name()), 0400));
    DONE(unlink(by_pid(old_name())));
    DONE(rename(by_pid(old_name()), by_pid(new_name())));
    DONE(link(by_pid(old_name()), by_pid(new_name())));
    DONE(mkdir(by_pid(new_name()), 0700));
    DONE(scandir(by_pid("."), &entries, NULL, NULL));
    DONE(__readlink_chk(by_pid("folder/up"), target, sizeof target, sizeof target));
    DONE(chdir(by_pid(".")));
}

static void *write_in_thread(void *unused)
{
    DONE(write(old_fd(), "x", 1));
    return unused;
}

static int handler_fd;

static void write_in_handler(int number)
{
    if (write(handler_fd, &number, 1) != 1)
        _exit(1);
}

static void use_other_threads_and_processes(void)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, write_in_thread, NULL) == 0 && pthread_join(thread, NULL) == 0);
    handler_fd = old_fd();
    CHECK(signal(SIGUSR1, write_in_handler) != SIG_ERR && raise(SIGUSR1) == 0);
    const char *name = old_name();
    int status;
    const pid_t child = fork();
    if (child == 0)
        _exit(truncate(name, 1));
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

int main(int argc, char **argv)
{
    /* Before MPI_Init, so these fail unless a restart has undone them. */
    char folder[64];
    snprintf(folder, sizeof folder, "rank%s", getenv("KEEL_RANK") ? getenv("KEEL_RANK") : "0");
    CHECK(mkdir(folder, 0700) == 0 && chdir(folder) == 0);
    here = open(".", O_RDONLY);
    for (int i = 0; i < OLD_FILES; i++)
        put_file(numbered("old", i), numbered("held at the checkpoint: ", i));
    CHECK(mkdir("folder", 0750) == 0 && mkdir("empty", 0710) == 0 && mkfifo("pipe", 0640) == 0);
    CHECK(symlink("folder/target", "dangling") == 0 && symlink("../linked", "folder/up") == 0);
    const char *const others[] = {"linked", "folder/inner", "large", "mapped", "appended", "buffered"};
    for (size_t i = 0; i < sizeof others / sizeof others[0]; i++)
        put_file(others[i], text);
    put_file("source", "0123456789");
    DONE(truncate("large", 1 << 20));
    char *mapped = mmap(NULL, 10, PROT_WRITE, MAP_SHARED, open("mapped", O_RDWR), 0);
    const int appended = open("appended", O_WRONLY | O_APPEND);
    FILE *buffered = fopen("buffered", "r+"), *temporary = tmpfile();
    CHECK(fputs("half ", buffered) >= 0 && fputs("a", temporary) >= 0 && fflush(temporary) == 0);
    const uint64_t at_checkpoint = tree_hash(".");
    if (argc > 1)
        die_once("early");

    MPI_Init(&argc, &argv);
    CHECK_EQ(tree_hash("."), at_checkpoint);
    mapped[0]++;
    CHECK(write(appended, "x", 1) == 1 && fputs("a line\n", buffered) >= 0);
    CHECK(fputs("b", temporary) >= 0 && fseek(temporary, 0, SEEK_END) == 0 && ftell(temporary) == 2);
    open_files();
    write_files();
    map_files();
    go_by_pid();
    change_names();
    use_other_threads_and_processes();
    MPI_Barrier(MPI_COMM_WORLD);
    if (check_rank(MPI_COMM_WORLD) == 0) {
        die_once("first");
        MPI_Barrier(MPI_COMM_WORLD);
        die_once("second");
    } else {
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Finalize();
    return 0;
}
