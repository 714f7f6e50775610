/* Descriptors of every kind come back, or are named in a warning. */
#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>

#include "image_rig.h"

static void put(int fd, const char *text)
{
    EXPECT(write(fd, text, strlen(text)) == (ssize_t)strlen(text));
}

static bool gives(int fd, const char *text)
{
    char got[64] = "";
    return read(fd, got, sizeof got - 1) >= 0 && strcmp(got, text) == 0;
}

static void files_and_duplicates(void)
{
    unlink("file");
    int first = open("file", O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0400); /* not writable by name */
    put(first, "abcdef");
    lseek(first, 2, SEEK_SET);
    int duplicate = dup2(first, 200);
    int separate = open("file", O_RDONLY);
    int twin = open("file", O_RDONLY);
    int appender = open("a\nlog (deleted)", O_WRONLY | O_CREAT | O_APPEND, 0600);
    int here = open(".", O_RDONLY | O_DIRECTORY);
    int zero = open("/dev/zero", O_RDONLY);
    int foreign = open("/dev/null", O_RDONLY);
    saving.foreign_fds = &foreign;
    saving.foreign_fd_count = 1;
    checkpoint();
    EXPECT(!*warnings && gives(duplicate, "cdef") && gives(first, ""));
    EXPECT(gives(separate, "abcdef") && gives(twin, "abcdef"));
    EXPECT(fcntl(first, F_GETFD) == FD_CLOEXEC && fcntl(duplicate, F_GETFD) == 0);
    EXPECT((fcntl(appender, F_GETFL) & (O_APPEND | O_ACCMODE)) == (O_APPEND | O_WRONLY));
    EXPECT(faccessat(here, "file", R_OK, 0) == 0 && read(zero, &here, 1) == 1);
    EXPECT((fcntl(foreign, F_GETFD) < 0) == (generation > 0));
}

static void without_kcmp(void)
{
    forbid(SYS_kcmp, EPERM);
    files_and_duplicates();
}

static void many_descriptors(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    int count = (int)keel_min(1500, limit.rlim_max / 2 - 20);
    limit.rlim_cur = count + 20;
    setrlimit(RLIMIT_NOFILE, &limit);
    for (int fd = 3; fd < count; fd++)
        EXPECT(open("many", O_RDWR | O_CREAT, 0600) == fd && lseek(fd, fd, SEEK_SET) == fd);
    checkpoint();
    for (int fd = 3; fd < count; fd++)
        EXPECT(lseek(fd, 0, SEEK_CUR) == fd);
    EXPECT(dup(0) == count);
}

static void files_without_names(void)
{
    FILE *scratch = tmpfile();
    EXPECT(fputs("scratch", scratch) >= 0 && fflush(scratch) == 0);
    int removed = open("removed", O_WRONLY | O_CREAT, 0600);
    int reader = open("removed", O_RDONLY);
    unlink("removed");
    put(removed, "one");
    int memory = memfd_create("sparse", MFD_ALLOW_SEALING);
    EXPECT(pwrite(memory, "end", 3, KEEL_GIB) == 3 && fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK) == 0);
    char *mapped = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, memory, KEEL_GIB);
    checkpoint();
    put(removed, "two");
    EXPECT(!*warnings && saving.bytes < 4 * KEEL_MIB && gives(reader, "onetwo"));
    EXPECT(lseek(fileno(scratch), -3, SEEK_CUR) == 4 && gives(fileno(scratch), "tch"));
    mapped[0] = 'a';
    EXPECT(lseek(memory, KEEL_GIB, SEEK_SET) > 0 && gives(memory, "and") && ftruncate(memory, 0) == -1);
}

static void a_file_without_a_name_that_may_not_be_read(void)
{
    const int fd = open("secret", O_RDWR | O_CREAT | O_EXCL, 0200);
    EXPECT(unlink("secret") == 0 && write(fd, "abc", 3) == 3);
    checkpoint();
    char found[4] = "";
    struct stat status;
    EXPECT(pread(fd, found, sizeof found, 0) == 3 && strcmp(found, "abc") == 0);
    EXPECT(fstat(fd, &status) == 0 && (status.st_mode & ALLPERMS) == 0200);
}

static void folders_in_proc_are_the_new_process(void)
{
    const int folders[] = {open("/proc/self", O_RDONLY), open("/proc/thread-self", O_RDONLY)};
    checkpoint();
    for (size_t i = 0; i < KEEL_COUNT_OF(folders); i++) {
        char text[16] = "";
        EXPECT(read(openat(folders[i], "stat", O_RDONLY), text, sizeof text - 1) > 0);
        EXPECT(strtol(text, NULL, 10) == getpid());
    }
}

static void pipes_keep_their_bytes(void)
{
    int both[2];
    int ended[2];
    EXPECT(pipe2(both, O_NONBLOCK) == 0 && pipe(ended) == 0);
    put(both[1], "queued");
    put(ended[1], "last");
    close(ended[1]);
    checkpoint();
    put(both[1], " more");
    EXPECT(!*warnings && gives(both[0], "queued more") && read(both[0], ended, 1) == -1 && errno == EAGAIN);
    EXPECT(gives(ended[0], "last") && gives(ended[0], "") && !(fcntl(ended[0], F_GETFL) & O_NONBLOCK));
}

static void socket_pairs_keep_their_messages(void)
{
    int stream[2];
    int datagrams[2];
    int ended[2];
    EXPECT(socketpair(AF_UNIX, SOCK_STREAM, 0, stream) == 0 &&
           socketpair(AF_UNIX, SOCK_DGRAM, 0, datagrams) == 0);
    EXPECT(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ended) == 0);
    put(stream[0], "there");
    put(stream[1], "back");
    shutdown(stream[1], SHUT_WR);
    put(datagrams[0], "one");
    put(datagrams[0], "two");
    put(ended[0], "last");
    close(ended[0]);
    checkpoint();
    put(stream[0], "!");
    EXPECT(!*warnings && gives(stream[1], "there!") && gives(stream[0], "back") && gives(stream[0], ""));
    EXPECT(gives(datagrams[1], "one") && gives(datagrams[1], "two") && gives(ended[1], "last"));
}

static void events_timers_and_epoll(void)
{
    int set = epoll_create1(0);
    int event = eventfd(2, EFD_SEMAPHORE);
    int quiet = eventfd(0, EFD_SEMAPHORE);
    int timer = timerfd_create(CLOCK_MONOTONIC, 0);
    timerfd_settime(timer, 0, &(struct itimerspec){{7, 0}, {900, 0}}, NULL);
    for (int fd = event; fd <= timer; fd++)
        EXPECT(epoll_ctl(set, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.u64 = ~(uint64_t)fd}}) ==
               0);
    checkpoint();
    struct epoll_event got[3];
    struct itimerspec left;
    eventfd_t value;
    EXPECT(!*warnings && epoll_wait(set, got, 3, 0) == 1 && got[0].data.u64 == ~(uint64_t)event);
    EXPECT(eventfd_read(event, &value) == 0 && value == 1 && epoll_ctl(set, EPOLL_CTL_DEL, quiet, NULL) == 0);
    EXPECT(timerfd_gettime(timer, &left) == 0 && left.it_value.tv_sec > 800 && left.it_interval.tv_sec == 7);
}

static void locks_are_held_again(void)
{
    int whole = open("flocked", O_RDWR | O_CREAT, 0600);
    int part = open("ranged", O_RDWR | O_CREAT, 0600);
    struct flock range = {.l_type = F_WRLCK, .l_start = 10, .l_len = 5};
    EXPECT(flock(whole, LOCK_EX) == 0 && fcntl(part, F_SETLK, &range) == 0);
    checkpoint();
    EXPECT(flock(open("flocked", O_RDWR), LOCK_SH | LOCK_NB) == -1);
    range = (struct flock){.l_type = F_RDLCK};
    EXPECT(fcntl(part, F_OFD_GETLK, &range) == 0 && range.l_type == F_WRLCK);
    EXPECT(range.l_start == 10 && range.l_len == 5);
}

static void the_rest_is_named(void)
{
    int to_child[2];
    int pair[2];
    EXPECT(pipe(to_child) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    if (fork() == 0) {
        close(to_child[1]);
        _exit(read(to_child[0], pair, 1) != 0);
    }
    close(to_child[0]);
    close(pair[0]);
    int watcher = inotify_init();
    checkpoint();
    if (generation > 0) {
        EXPECT(write(to_child[1], "x", 1) == -1 && fcntl(watcher, F_GETFD) == 0);
        return;
    }
    EXPECT(strstr(warnings, "a child process\n") &&
           strstr(warnings, "a pipe to another process (descriptor 4)"));
    EXPECT(strstr(warnings, "a connected socket (descriptor 6)") &&
           strstr(warnings, "inotify (descriptor 3)"));
}

/* The program has moved its output aside and put a file in its place. */
static void redirected_output(void)
{
    int original = dup(STDOUT_FILENO);
    int file = open("output", O_WRONLY | O_CREAT, 0600);
    dup2(file, STDOUT_FILENO);
    put(STDOUT_FILENO, "file");
    checkpoint();
    EXPECT(!*warnings && lseek(STDOUT_FILENO, 0, SEEK_CUR) == 4);
    put(original, generation ? "restored" : "first");
}

static void streams_come_from_the_new_process(void **state)
{
    assert_int_equal(run_scenario(*state), 0);
    assert_string_equal(said, "first");
    for (int i = 1; i <= GENERATIONS; i++) {
        assert_int_equal(run_subject("restore", i, NULL), 0);
        assert_string_equal(said, "restored");
    }
}

int main(int count, char **arguments)
{
    (void)count;
    static const struct CMUnitTest tests[] = {
        SCENARIO(files_and_duplicates),
        SCENARIO(without_kcmp),
        SCENARIO(many_descriptors),
        SCENARIO(files_without_names),
        SCENARIO(a_file_without_a_name_that_may_not_be_read),
        SCENARIO(folders_in_proc_are_the_new_process),
        SCENARIO(pipes_keep_their_bytes),
        SCENARIO(socket_pairs_keep_their_messages),
        SCENARIO(events_timers_and_epoll),
        SCENARIO(locks_are_held_again),
        SCENARIO(the_rest_is_named),
        cmocka_unit_test_prestate(streams_come_from_the_new_process, redirected_output),
    };
    return run_rig(arguments, tests, KEEL_COUNT_OF(tests));
}
