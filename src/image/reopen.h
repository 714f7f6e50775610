/* Opening again what the saved process has open, even if the file's mode has taken that right away since.
 * Both return a descriptor or a negated error number. */
#ifndef KEEL_IMAGE_REOPEN_H
#define KEEL_IMAGE_REOPEN_H

int keel_reopen_path(const char *path, int flags);

/* The new descriptor has an offset of its own. */
int keel_reopen(int fd, int flags);

#endif
