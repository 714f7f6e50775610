/* old_kernel COMMAND... runs the command with system calls failing as they do on Linux 5.4, inside a
 * container that forbids looking into other processes. */
#include <errno.h>
#include <stdio.h>

#include "base/bits.h"
#include "filter.h"

#define FAIL_WITH(error) (SECCOMP_RET_ERRNO | (error))

enum {
    /* New calls have the same numbers on all processors. */
    FIRST_CALL_AFTER_5_4 = 436,
    FIRST_ADVICE_AFTER_5_4 = 22, /* MADV_POPULATE_READ; then MADV_POPULATE_WRITE, and up to MADV_COLLAPSE */
    LAST_ADVICE = 25,
};

#define PAGEMAP_SCAN_REQUEST 0xc0606610U

int main(int count, char **arguments)
{
    static const uint32_t forbidden[] = {SYS_process_vm_readv, SYS_process_vm_writev, SYS_kcmp,
                                         SYS_userfaultfd};
    struct filter filter = {0};
    if (count < 2) {
        fputs("usage: old_kernel COMMAND...\n", stderr);
        return 2;
    }
    for (size_t i = 0; i < KEEL_COUNT_OF(forbidden); i++)
        filter_call(&filter, forbidden[i], FAIL_WITH(EPERM));
    for (uint32_t advice = FIRST_ADVICE_AFTER_5_4; advice <= LAST_ADVICE; advice++)
        filter_call_if(&filter, SYS_madvise, 2, BPF_JEQ, advice, FAIL_WITH(EINVAL));
    filter_call_if(&filter, SYS_ioctl, 1, BPF_JEQ, PAGEMAP_SCAN_REQUEST, FAIL_WITH(ENOTTY));
    filter_add(&filter, BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr), 0);
    filter_add(&filter, BPF_JMP | BPF_JGE | BPF_K, FIRST_CALL_AFTER_5_4, 1);
    filter_add(&filter, BPF_RET | BPF_K, FAIL_WITH(ENOSYS), 0);
    if (filter_install(&filter, 0) == 0)
        execvp(arguments[1], arguments + 1);
    perror("old_kernel");
    return 126;
}
