/* The checks of this host's kernel, disk and limits. */
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/doctor/doctor.h"
#include "job/resources.h"
#include "job/store/files.h"
#include "job/units.h"
#include "transport/backing.h"

#define LEAST_FREE_BYTES KEEL_GIB
#define LEAST_BYTES_A_SECOND (20 * KEEL_MIB)
#define MOST_TRIAL_BYTES (64 * KEEL_MIB)
#define MOST_TRIAL_NS (KEEL_SECOND / 4)

json_t *keel_check_huge_pages(const struct keel_patient *patient)
{
    (void)patient;
    const size_t bytes = KEEL_HUGE_PAGE_BYTES;
    const int fd = memfd_create("keel-doctor", MFD_CLOEXEC);
    char *room = mmap(NULL, 2 * bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *start = room + (-(uintptr_t)room & (bytes - 1));
    struct keel_backing backing = {0};
    if (fd < 0 || room == MAP_FAILED || ftruncate(fd, (off_t)bytes) ||
        mmap(start, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) == MAP_FAILED ||
        !keel_backing_get(&backing, fd, 0, start, bytes))
        return keel_finding(KEEL_LACKING, "raise ulimit -f and ulimit -v, or free some memory",
                            "cannot get shared memory: %s", strerror(errno));
    if (backing.huge_ns)
        return keel_finding(KEEL_HEALTHY, NULL, "a log got a huge page");
    return keel_finding(KEEL_LACKING,
                        "use Linux 6.1 or later, with free memory, and anything but deny in "
                        "/sys/kernel/mm/transparent_hugepage/shmem_enabled",
                        "a log got no huge page, so logs grow more slowly");
}

/* Returns 0 or an errno. The word has the same address in every child. */
static int read_sibling(pid_t owner, uint64_t *word, uint64_t expected)
{
    uint64_t found = 0;
    if (process_vm_readv(owner, &(struct iovec){&found, sizeof found}, 1, &(struct iovec){word, sizeof found},
                         1, 0) < 0)
        return errno;
    return found == expected ? 0 : EIO;
}

/* Between two children that admit their parent's descendants, as ranks do. */
static int try_attach(void)
{
    uint64_t word = 0;
    int ready[2], done[2], status = 0;
    const pid_t parent = getpid(), owner = pipe(ready) || pipe(done) ? -1 : fork();
    if (owner < 0)
        return errno;
    if (!owner) {
        word = (uint64_t)parent;
        prctl(PR_SET_PTRACER, parent);
        close(ready[1]);
        close(done[1]);
        _exit(read(done[0], &status, 1) < 0);
    }
    close(ready[1]);
    const pid_t reader = read(ready[0], &status, 1) < 0 ? -1 : fork();
    if (!reader)
        _exit(read_sibling(owner, &word, (uint64_t)parent));
    const int error = reader < 0 || waitpid(reader, &status, 0) < 0 ? errno
                      : WIFEXITED(status)                           ? WEXITSTATUS(status)
                                                                    : EPERM;
    close(done[1]);
    waitpid(owner, NULL, 0);
    return error;
}

json_t *keel_check_attach(const struct keel_patient *patient)
{
    (void)patient;
    const int error = try_attach();
    if (!error)
        return keel_finding(KEEL_HEALTHY, NULL, "one process read another's memory");
    return keel_finding(
        KEEL_LACKING, "set kernel.yama.ptrace_scope to 0 or 1; in a container, allow process_vm_readv",
        "one process cannot read another's memory (%s), so direct transfers go through the log",
        strerror(error));
}

struct writing {
    uint64_t bytes, cached_ns, synced_ns;
};

/* Random bytes, since some file systems compress. Leaves the cause of a failure in errno. */
static bool time_writing(const char *folder, uint64_t most_bytes, struct writing *writing)
{
    static char piece[KEEL_MIB];
    char path[PATH_MAX + sizeof "/keel-doctor-XXXXXX"];
    snprintf(path, sizeof path, "%s/keel-doctor-XXXXXX", folder);
    const int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0 || unlink(path) || getrandom(piece, sizeof piece, 0) < 0)
        return false;
    const uint64_t began_ns = keel_now_ns();
    do {
        if (!keel_write_at(fd, piece, sizeof piece, writing->bytes))
            return false;
        writing->bytes += sizeof piece;
        writing->cached_ns = keel_now_ns() - began_ns;
    } while (writing->bytes < most_bytes && writing->cached_ns < MOST_TRIAL_NS);
    const bool synced = !fdatasync(fd);
    writing->synced_ns = keel_now_ns() - began_ns;
    return synced;
}

json_t *keel_check_store(const struct keel_patient *patient)
{
    const char *const elsewhere = "set TMPDIR, or give --store, to a folder on a large and fast disk";
    struct statfs disk = {0};
    struct writing writing = {0};
    const uint64_t free_bytes = statfs(patient->folder, &disk) ? 0 : disk.f_bavail * (uint64_t)disk.f_frsize;
    if (!time_writing(patient->folder, keel_min(free_bytes / 8, MOST_TRIAL_BYTES), &writing))
        return keel_finding(KEEL_LACKING, errno == EFBIG ? "raise ulimit -f" : elsewhere,
                            "cannot write checkpoints in %s: %s", patient->folder, strerror(errno));
    const uint64_t cached = writing.bytes * KEEL_SECOND / keel_max(writing.cached_ns, 1),
                   synced = writing.bytes * KEEL_SECOND / keel_max(writing.synced_ns, 1);
    const char *lack = disk.f_type == TMPFS_MAGIC
                           ? "; but it is in memory, which checkpoints take from the ranks"
                       : free_bytes < LEAST_FREE_BYTES ? "; but two checkpoints of the job's memory must fit"
                       : synced < LEAST_BYTES_A_SECOND ? "; so checkpoints will be long and rare"
                                                       : "";
    return keel_finding_with(keel_finding(*lack ? KEEL_LACKING : KEEL_HEALTHY, elsewhere,
                                          "%s has %s free, and takes %s a second, or %s synced%s",
                                          patient->folder, keel_size_phrase(free_bytes).text,
                                          keel_size_phrase(cached).text, keel_size_phrase(synced).text, lack),
                             json_pack("{sIsIsI}", "free_bytes", (json_int_t)free_bytes, "bytes_per_second",
                                       (json_int_t)cached, "synced_bytes_per_second", (json_int_t)synced));
}

/* A finding if the limit is below that, or else NULL. */
static json_t *lack_of(int resource, uint64_t least_bytes, const char *remedy, const char *cost)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) || limit.rlim_cur >= least_bytes)
        return NULL;
    return keel_finding(KEEL_LACKING, remedy, "%s %s", cost, keel_size_phrase(limit.rlim_cur).text);
}

json_t *keel_check_limits(const struct keel_patient *patient)
{
    cpu_set_t usable;
    struct keel_error why;
    struct rlimit files, processes = {0};
    const int processors = sched_getaffinity(0, sizeof usable, &usable) ? (int)sysconf(_SC_NPROCESSORS_ONLN)
                                                                        : CPU_COUNT(&usable);
    const int ranks = patient->settings.ranks_given ? patient->settings.ranks : processors;
    uint64_t log_bytes = patient->settings.log_limit_bytes;
    if (keel_resources_log_limit(ranks, &log_bytes, &why))
        return keel_finding(KEEL_LACKING, "run fewer ranks, or set a lower --log-limit", "%s", why.text);
    if (keel_resources_raise_files(ranks, &files, &why))
        return keel_finding(KEEL_LACKING, "raise ulimit -Hn, or run fewer ranks", "%s", why.text);
    if (!getrlimit(RLIMIT_NPROC, &processes) && processes.rlim_cur < 4 * (uint64_t)ranks)
        return keel_finding(KEEL_LACKING, "raise ulimit -u",
                            "%llu processes and threads are few for %d ranks",
                            (unsigned long long)processes.rlim_cur, ranks);
    json_t *lack = lack_of(RLIMIT_FSIZE, RLIM_INFINITY, "ulimit -f unlimited",
                           "a rank's image, and all logs together, must fit in a file of");
    if (!lack)
        lack = lack_of(RLIMIT_AS, RLIM_INFINITY, "ulimit -v unlimited",
                       "a rank's memory and all logs together must fit in");
    if (!lack && !access("/dev/infiniband", F_OK))
        lack = lack_of(RLIMIT_MEMLOCK, log_bytes, "ulimit -l unlimited",
                       "the network card may be given no more of a log than");
    if (lack)
        return lack;
    return keel_finding_with(
        keel_finding(KEEL_HEALTHY, NULL, "%d processors; each of %d ranks gets a log of %s; %llu open files",
                     processors, ranks, keel_size_phrase(log_bytes).text, (unsigned long long)files.rlim_max),
        json_pack("{sisI}", "processors", processors, "log_limit_bytes", (json_int_t)log_bytes));
}
