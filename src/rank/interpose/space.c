/* Free disk space and memory, journalled: programs size their work by them, and tell each other. */
#include <errno.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "rank/interpose/next.h"
#include "rank/reading.h"

struct question {
    enum { STATFS, FSTATFS, STATVFS, FSTATVFS, SYSINFO } call;
    const char *path;
    int descriptor;
};

/* A failure is journalled too, or a replay would take the next answer for it. */
struct answer {
    long error;
    union {
        struct statfs statfs;
        struct statvfs statvfs;
        struct sysinfo sysinfo;
    } value;
};

static long ask_host(const struct question *question, void *value)
{
    switch (question->call) {
    case STATFS:
        return syscall(SYS_statfs, question->path, value);
    case FSTATFS:
        return syscall(SYS_fstatfs, question->descriptor, value);
    case STATVFS:
        return KEEL_NEXT(statvfs)(question->path, value);
    case FSTATVFS:
        return KEEL_NEXT(fstatvfs)(question->descriptor, value);
    default:
        return syscall(SYS_sysinfo, value);
    }
}

static bool read_answer(const void *what, void *value)
{
    struct answer *answer = memset(value, 0, sizeof *answer);
    answer->error = ask_host(what, &answer->value) ? errno : 0;
    return true;
}

static int ask(struct question question, void *value, size_t bytes)
{
    struct answer answer;
    keel_read((uint16_t)(KEEL_SOURCE_SPACE + question.call), read_answer, &question, &answer, sizeof answer);
    if (answer.error) {
        errno = (int)answer.error;
        return -1;
    }
    memcpy(value, &answer.value, bytes);
    return 0;
}

#define BY_PATH(name, which, type)                                            \
    int name(const char *file, struct type *buf)                              \
    {                                                                         \
        return ask((struct question){which, .path = file}, buf, sizeof *buf); \
    }
#define BY_DESCRIPTOR(name, which, type)                                              \
    int name(int fildes, struct type *buf)                                            \
    {                                                                                 \
        return ask((struct question){which, .descriptor = fildes}, buf, sizeof *buf); \
    }

BY_PATH(statfs, STATFS, statfs)
BY_PATH(statfs64, STATFS, statfs64)
BY_PATH(statvfs, STATVFS, statvfs)
BY_PATH(statvfs64, STATVFS, statvfs64)
BY_DESCRIPTOR(fstatfs, FSTATFS, statfs)
BY_DESCRIPTOR(fstatfs64, FSTATFS, statfs64)
BY_DESCRIPTOR(fstatvfs, FSTATVFS, statvfs)
BY_DESCRIPTOR(fstatvfs64, FSTATVFS, statvfs64)

int sysinfo(struct sysinfo *info)
{
    return ask((struct question){.call = SYSINFO}, info, sizeof *info);
}
