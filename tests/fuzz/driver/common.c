/* What both drivers give to the targets. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../fuzz.h"
#include "job/store/files.h"

static char folder[PATH_MAX];

void fuzz_fail(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s:%d: %s does not hold\n", file, line, condition);
    abort();
}

bool fuzz_accepted(enum keel_status status, struct keel_error *why)
{
    REQUIRE(status == KEEL_OK || (why->status == status && why->text[0]));
    why->status = KEEL_OK;
    return status == KEEL_OK;
}

void fuzz_write_file(const char *name, const void *bytes, size_t size)
{
    const int fd = open(name, O_WRONLY | O_CREAT | O_CLOEXEC, KEEL_PRIVATE_FILE);
    REQUIRE(fd >= 0 && keel_write_at(fd, bytes, size, 0) && !ftruncate(fd, (off_t)size) && !close(fd));
}

void fuzz_seed_text(const char *text)
{
    struct keel_buffer seed = {0};
    keel_buffer_append(&seed, text, strlen(text));
    fuzz_seed(&seed);
}

bool fuzz_next_part(struct keel_reader *input, struct fuzz_part *part)
{
    uint16_t size;
    free(part->bytes);
    *part = (struct fuzz_part){0};
    if (!keel_reader_copy(input, &size, sizeof size))
        return false;
    part->size = keel_min(size, input->size);
    part->bytes = malloc(keel_max(part->size, 1));
    REQUIRE(part->bytes);
    keel_reader_copy(input, part->bytes, part->size);
    return true;
}

void fuzz_put_part(struct keel_buffer *seed, const void *head, size_t head_bytes, const void *body,
                   size_t body_bytes)
{
    const uint16_t size = (uint16_t)(head_bytes + body_bytes);
    REQUIRE(size == head_bytes + body_bytes);
    keel_buffer_append(seed, &size, sizeof size);
    keel_buffer_append(seed, head, head_bytes);
    keel_buffer_append(seed, body, body_bytes);
}

void fuzz_confine(struct fuzz_part part)
{
    for (size_t i = 0; i < part.size; i++)
        if (part.bytes[i] == '/')
            part.bytes[i] = '_';
}

static void remove_folder(void)
{
    keel_remove_tree(AT_FDCWD, folder);
}

/* One level deeper than it need be, so that ".." is the target's own too. */
void fuzz_enter_folder(void)
{
    char pattern[PATH_MAX];
    const char *parent = getenv("TMPDIR");
    snprintf(pattern, sizeof pattern, "%s/keel-fuzz-XXXXXX", parent && *parent ? parent : "/tmp");
    REQUIRE(mkdtemp(pattern) && realpath(pattern, folder) && !atexit(remove_folder));
    REQUIRE(!chdir(folder) && !mkdirat(AT_FDCWD, "work", KEEL_PRIVATE_FOLDER) && !chdir("work"));
    REQUIRE(getcwd(pattern, sizeof pattern) && !setenv("TMPDIR", pattern, true));
}
