/* Images: a whole process, saved so that a new process can become it. This layer knows nothing of
 * messages. Freezing, saving and thawing use raw system calls only, so they may run in a signal handler
 * that interrupted malloc. */
#ifndef KEEL_IMAGE_IMAGE_H
#define KEEL_IMAGE_IMAGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* Takes signal 33, which stops threads. When it comes from keel_image_request,
 * `on_request` runs in the handler, with all signals blocked and on a stack of 256 KiB, and may freeze
 * and save. A request is dropped while another is served, and for a while if it finds the thread inside the
 * dynamic loader: the sender repeats it. */
void keel_image_listen(void (*on_request)(void));

/* For launchers: sends that signal to a process that listens. */
void keel_image_request(int pid);

/* How often that signal has interrupted the calling thread. */
unsigned keel_image_interruptions(void);

/* Whether that signal, and none of the program's own, has ended a system call of this thread with EINTR since
 * this was last asked. */
bool keel_image_cut_short(void);

/* `hook` runs in each thread that the signal has interrupted, just before the thread goes on. */
void keel_image_on_resume(void (*hook)(void));

/* Blocks this thread's signals and stops every other thread. One thread at a time may try. On failure
 * nothing stays stopped. */
enum keel_status keel_image_freeze(struct keel_error *why);
void keel_image_thaw(void);

/* In place of a thaw: ends the stopped threads where they stand, as the process's exit would. Returns whether
 * there were any; the locks that they held stay locked. */
bool keel_image_end_others(void);
void keel_image_spare_thread(void); /* the calling thread is not among those ended */

/* To be called after an mmap or an madvise, which may change a mapping's flags and nothing else about it. */
void keel_image_note_remapping(void);

struct keel_range {
    void *start;
    size_t bytes;
};

enum { KEEL_IMAGE_NOTE_BYTES = 256 };

struct keel_image_save {
    int fd; /* written from offset 0, and cut to the image's size; it may hold an older image */
    /* Left out of the image. A restored process finds these addresses reserved, as PROT_NONE. */
    const struct keel_range *foreign_ranges;
    size_t foreign_range_count;
    /* Left out too, as is `fd`. A restored process finds them closed. */
    const int *foreign_fds;
    size_t foreign_fd_count;
    /* NULL, or says of a descriptor that no image can hold whether its owner expects that. There is then no
     * warning, and a restored process finds a socket there on which nothing ever happens. */
    bool (*is_expendable)(int fd);
    /* Told of each thing that the image cannot hold, such as "a connected socket (descriptor 7)". */
    void (*warn)(const char *what);

    /* Results. */
    uint64_t bytes;
    bool restored;                    /* this is a new process that has become the image */
    char note[KEEL_IMAGE_NOTE_BYTES]; /* if so, what it gave to keel_image_restore */
};

/* Called while frozen. Returns once in this process, and once in each that becomes the image; the other
 * threads are still frozen in both cases. */
enum keel_status keel_image_save(struct keel_image_save *save, struct keel_error *why);

/* Turns this process into the image, ending any other threads that it has. Returns only if it refuses,
 * having changed nothing. Standard streams that were not regular files are inherited from this process.
 *
 * `stand_ins` is NULL or a folder. If the program or a library is gone or changed, a file with the same
 * contents is mapped in its place, found there under any tail of its path (c.so, b/c.so or a/b/c.so). */
enum keel_status keel_image_restore(const char *path, const char *stand_ins,
                                    const char note[KEEL_IMAGE_NOTE_BYTES], struct keel_error *why);

/* For tools: makes the checks of keel_image_restore (format, length, checksums, kernel, that the program and
 * its libraries are unchanged), and gives the executable to start for a restore. It does not look at data
 * files, which may not have been put back yet. */
enum keel_status keel_image_check(const char *path, const char *stand_ins, char *executable,
                                  size_t executable_bytes, struct keel_error *why);

/* For tools: names each file that the saved process had open or mapped for writing. */
enum keel_status keel_image_each_written(const char *path, const char *stand_ins,
                                         void (*visit)(void *context, const char *file), void *context,
                                         struct keel_error *why);

/* For launchers: call between fork and exec of a process that will restore this image. Its stack then has as
 * much room to grow, and its later mappings the same addresses, as in the saved process. */
void keel_image_prepare_exec(const char *path);

/* Some locks record their owner's thread id, which a restore changes. Between these calls, which nest, the
 * C library keeps the calling thread's old id instead. */
void keel_image_pin_tid(void);
void keel_image_unpin_tid(void);

#endif
