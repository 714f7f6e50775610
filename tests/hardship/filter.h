/* Writing a seccomp filter, which a process hands down to all that it starts. */
#ifndef KEEL_TESTS_FILTER_H
#define KEEL_TESTS_FILTER_H

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* No kernel has this call. allocations.c makes it, with a text that names the place of an allocation. */
enum { SYS_may_allocate = 0x4b45 };

struct filter {
    unsigned short count;
    struct sock_filter code[256];
};

static inline void filter_add(struct filter *filter, uint16_t code, uint32_t value, uint8_t else_skip)
{
    filter->code[filter->count++] = (struct sock_filter){.code = code, .k = value, .jf = else_skip};
}

static inline void filter_call(struct filter *filter, uint32_t call, uint32_t action)
{
    filter_add(filter, BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr), 0);
    filter_add(filter, BPF_JMP | BPF_JEQ | BPF_K, call, 1);
    filter_add(filter, BPF_RET | BPF_K, action, 0);
}

/* Only if the low half of an argument equals the value (BPF_JEQ), or has one of its bits (BPF_JSET). */
static inline void filter_call_if(struct filter *filter, uint32_t call, unsigned argument, uint16_t test,
                                  uint32_t value, uint32_t action)
{
    filter_add(filter, BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr), 0);
    filter_add(filter, BPF_JMP | BPF_JEQ | BPF_K, call, 3);
    filter_add(filter, BPF_LD | BPF_W | BPF_ABS,
               offsetof(struct seccomp_data, args) + argument * sizeof(uint64_t), 0);
    filter_add(filter, BPF_JMP | test | BPF_K, value, 1);
    filter_add(filter, BPF_RET | BPF_K, action, 0);
}

/* Every other call is allowed. Returns as seccomp(2) does. */
static inline int filter_install(struct filter *filter, unsigned flags)
{
    filter_add(filter, BPF_RET | BPF_K, SECCOMP_RET_ALLOW, 0);
    const struct sock_fprog program = {filter->count, filter->code};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
        return -1;
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
}

#endif
