/* The program's clocks. They are the host's plus an offset, which grows whenever a restore would otherwise
 * make one run backwards: processor time starts again in a new process, and uptime on another boot. */
#ifndef KEEL_RANK_CLOCKS_H
#define KEEL_RANK_CLOCKS_H

#include <stdint.h>
#include <sys/resource.h>
#include <time.h>

/* As clock_gettime and getrusage, journalled. */
int keel_clock_read(clockid_t clock, struct timespec *time);
int keel_usage_read(int who, struct rusage *usage);

/* What the program's clock shows, for Keel's own use: not journalled. 0 if there is no such clock. */
uint64_t keel_clock_peek_ns(clockid_t clock);

/* For absolute timeouts: the host's time at which the program's clock shows `time`. One that is not a
 * valid time comes back as it is. */
struct timespec keel_clock_to_host(clockid_t clock, struct timespec time);

/* Called while the process is frozen. */
void keel_clocks_before_save(void);
void keel_clocks_after_restore(void);

#endif
