/* Asking another process to stop for an image. */
#include <signal.h>
#include <stdio.h>

#include "image/image.h"
#include "image/sys.h"
#include "image/threads.h"

/* A signal for the whole process can wake one thread and be taken by another. The first then returns from
 * epoll_wait or sigtimedwait with an EINTR that no handler accounts for. So it goes to the main thread,
 * unless that has exited. */
void keel_image_request(int pid)
{
    char path[64];
    char target;
    siginfo_t info = {.si_signo = KEEL_FREEZE_SIGNAL, .si_code = SI_QUEUE};
    (void)snprintf(path, sizeof path, "/proc/%d/exe", pid);
    if (KEEL_SYS(readlink, path, &target, 1) == -ENOENT)
        KEEL_SYS(rt_sigqueueinfo, pid, KEEL_FREEZE_SIGNAL, &info);
    else
        KEEL_SYS(rt_tgsigqueueinfo, pid, pid, KEEL_FREEZE_SIGNAL, &info);
}
