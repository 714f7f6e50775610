/* Turns what a program calls a file into a path that means the same to every process.
 * Raw system calls only; errno is not kept. */
#ifndef KEEL_RANK_FILES_PATH_H
#define KEEL_RANK_FILES_PATH_H

#include <limits.h>
#include <stdbool.h>

/* The absolute path, with no symbolic link among its folders. What does not exist is taken as written.
 * Fails if the result is too long, or no descriptor is to spare. */
bool keel_path_resolve(int folder, const char *name, char path[PATH_MAX]);

/* Replaces a resolved path by what it finally links to, whether or not that exists. */
bool keel_path_follow(char path[PATH_MAX], char scratch[PATH_MAX]);

/* The absolute path with its symbolic links left in. */
bool keel_path_as_written(int folder, const char *name, char path[PATH_MAX]);

/* `fd` may be AT_FDCWD. Fails for pipes and the like, too. */
bool keel_path_of(int fd, char path[PATH_MAX]);

/* Whether Keel keeps its hands off this resolved path. */
bool keel_path_left_alone(const char *path);

#endif
