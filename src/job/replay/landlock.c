/* Where there are no namespaces, as in most containers, Landlock can still keep a replay from writing. */
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "job/replay/isolation.h"

/* Spelt out, since older headers lack them. Version 3, of Linux 6.2, is the first that sees truncation. */
enum { CREATE_RULESET = 444, ADD_RULE, RESTRICT_SELF, PATH_BENEATH = 1 };
enum { WRITE_FILE = 1 << 1, REMOVE_MAKE_REFER = 0x3ff << 4, TRUNCATE = 1 << 14 };

bool keel_replay_forbid_writes(void)
{
    const uint64_t handled = WRITE_FILE | REMOVE_MAKE_REFER | TRUNCATE;
    const long rules = syscall(CREATE_RULESET, &handled, sizeof handled, 0);
    const struct __attribute__((packed)) {
        uint64_t allowed;
        int32_t fd;
    } sink = {WRITE_FILE | TRUNCATE, open("/dev/null", O_PATH | O_CLOEXEC)};
    return rules >= 0 && !syscall(ADD_RULE, rules, PATH_BENEATH, &sink, 0) &&
           !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) && !syscall(RESTRICT_SELF, rules, 0);
}
