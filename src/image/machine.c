#include "image/machine.h"

#include <cpuid.h>

/* clang-format off */
#define FUNCTION(name) \
    ".globl " #name "\n.hidden " #name "\n.type " #name ", @function\n" #name ":\n"
#define PUSH(name) "push %" #name "\n.cfi_adjust_cfa_offset 8\n.cfi_rel_offset " #name ", 0\n"

__asm__(".pushsection .text\n"
        FUNCTION(keel_machine_call)
        ".cfi_startproc\n"
        PUSH(rbp) PUSH(rbx) PUSH(r12) PUSH(r13) PUSH(r14) PUSH(r15)
        "sub $8, %rsp\n"
        ".cfi_adjust_cfa_offset 8\n"
        "stmxcsr (%rsp)\n"
        "fnstcw 4(%rsp)\n"
        "mov %rsp, (%rdi)\n"
        "mov %rsp, %rbx\n"
        ".cfi_def_cfa_register rbx\n"
        "test %rcx, %rcx\n"
        "cmovnz %rcx, %rsp\n"
        "mov %rdx, %rdi\n"
        "call *%rsi\n"
        "mov %rbx, %rsp\n"
        "xor %eax, %eax\n"
        "jmp 1f\n"
        ".cfi_endproc\n"

        FUNCTION(keel_machine_resume)
        "mov %rdi, %rsp\n"
        "2: mov $1, %eax\n"
        "ldmxcsr (%rsp)\n"
        "fldcw 4(%rsp)\n"
        "1: add $8, %rsp\n"
        "pop %r15\n pop %r14\n pop %r13\n pop %r12\n pop %rbx\n pop %rbp\n"
        "ret\n"

        FUNCTION(keel_machine_clone)
        "mov %rdx, %r8\n"
        "mov $56, %eax\n" /* clone */
        "syscall\n"
        "test %rax, %rax\n"
        "jz 2b\n"
        "ret\n"

        "nop\n"
        FUNCTION(keel_machine_sigreturn)
        "movq $15, %rax\n" /* rt_sigreturn, in the encoding by which unwinders know a signal frame */
        "syscall\n"

        FUNCTION(keel_machine_stepper_start)
        "mov %rdi, %rbx\n"
        "3: mov (%rbx), %rax\n"
        "mov 8(%rbx), %rdi\n mov 16(%rbx), %rsi\n mov 24(%rbx), %rdx\n"
        "mov 32(%rbx), %r10\n mov 40(%rbx), %r8\n mov 48(%rbx), %r9\n"
        "test %rax, %rax\n"
        "js 4f\n"
        "syscall\n"
        "add $56, %rbx\n"
        "test %rax, %rax\n"
        "jns 3b\n"
        "sub $56, %rbx\n"
        "5: add $56, %rbx\n" /* it failed: the last step has the complaint */
        "cmpq $0, (%rbx)\n"
        "jns 5b\n"
        "mov $1, %eax\n mov $2, %edi\n mov 32(%rbx), %rsi\n mov 40(%rbx), %rdx\n syscall\n" /* write */
        "mov $231, %eax\n mov $1, %edi\n syscall\n" /* exit_group */
        "4: mov %rdx, %rsp\n"
        "mov %rdi, %rax\n"
        "mov %rsi, %rdi\n"
        "xor %ebp, %ebp\n"
        "call *%rax\n"
        FUNCTION(keel_machine_stepper_end)
        ".popsection\n");
/* clang-format on */

_Static_assert(sizeof(struct keel_machine_step) == 56, "the stepper knows this size");

uint64_t keel_machine_register_layout(void)
{
    static uint64_t layout; /* asking is slow in a virtual machine */
    __builtin_cpu_init();
    if (!layout && __builtin_cpu_supports("avx")) {
        uint32_t sets, bytes, unused[3];
        __asm__("xgetbv" : "=a"(sets) : "c"(0) : "rdx");
        __cpuid_count(0xd, 0, unused[0], bytes, unused[1], unused[2]);
        layout = (uint64_t)bytes << 32 | sets;
    }
    return layout;
}
