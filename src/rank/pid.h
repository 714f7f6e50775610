/* The program's process id: the one that it had at its first checkpoint, whatever restores have come since.
 * A forked child has its own, and knows its parent by the same one as the parent does. */
#ifndef KEEL_RANK_PID_H
#define KEEL_RANK_PID_H

#include <sys/types.h>

/* Called while the process is frozen, before a save and after a restore. */
void keel_pid_note(void);

/* Other ids pass unchanged. */
pid_t keel_pid_to_host(pid_t pid);

/* The result of a system call without arguments that gives an id, as the program is to see it. */
pid_t keel_pid_ask(long call);

enum { KEEL_PID_PATH_BYTES = 128 };

/* `path`, unless it lies in /proc under the program's id: then the host's path, until the block ends. */
#define KEEL_HOST_PATH(path) keel_pid_path_to_host((path), (char[KEEL_PID_PATH_BYTES]){0})
const char *keel_pid_path_to_host(const char *path, char buffer[KEEL_PID_PATH_BYTES]);

#endif
