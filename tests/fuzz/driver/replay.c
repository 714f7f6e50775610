/* The driver that needs no special compiler.
 *
 *     fuzz-NAME FINDINGS          runs each seed, damaged copies of it, and each file in the folder FINDINGS
 *     fuzz-NAME --seeds FOLDER    writes the seeds there
 *
 * A finding whose name ends in .refused must be refused. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include "../fuzz.h"
#include "job/store/files.h"

enum { DAMAGED_COPIES = 40 };

static char given_folder[PATH_MAX];
static bool writing;
static unsigned seeds, findings;

/* On a copy of the exact size, for the sanitizers' sake. */
static bool run(const char *bytes, size_t size)
{
    char *copy = malloc(keel_max(size, 1));
    REQUIRE(copy);
    const bool accepted = fuzz_one(memcpy(copy, bytes, size), size);
    free(copy);
    return accepted;
}

static void run_damaged(struct keel_buffer *seed)
{
    for (uint64_t i = 1; i <= DAMAGED_COPIES; i++) {
        const uint64_t chance = keel_scramble(i);
        char *byte = &seed->bytes[chance % seed->size];
        const char before = *byte;
        *byte = (char)(chance >> 56);
        run(seed->bytes, i % 4 ? seed->size : (size_t)(byte - seed->bytes));
        *byte = before;
    }
}

void fuzz_seed(struct keel_buffer *seed)
{
    char path[PATH_MAX + 32];
    REQUIRE(seed->size && !seed->failed);
    snprintf(path, sizeof path, "%s/seed-%u", given_folder, ++seeds);
    if (writing) {
        fuzz_write_file(path, seed->bytes, seed->size);
    } else {
        printf("seed %u\n", seeds);
        REQUIRE(run(seed->bytes, seed->size));
        run_damaged(seed);
    }
    keel_buffer_free(seed);
}

static bool run_finding(void *context, int folder, const char *name)
{
    char path[2 * PATH_MAX];
    struct keel_buffer input = {0};
    snprintf(path, sizeof path, "%s/%s", given_folder, name);
    puts(name);
    REQUIRE(keel_buffer_read_file(&input, path));
    const bool accepted = run(input.bytes, input.size), must_be_refused = strstr(name, ".refused");
    REQUIRE(!(accepted && must_be_refused));
    keel_buffer_free(&input);
    findings++;
    return true;
}

int main(int count, char **arguments)
{
    writing = count == 3 && !strcmp(arguments[1], "--seeds");
    if (count != 2 && !writing) {
        fprintf(stderr, "usage: %s FINDINGS | --seeds FOLDER\n", arguments[0]);
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    const bool exists = realpath(arguments[count - 1], given_folder);
    REQUIRE(exists || !writing);
    fuzz_enter_folder();
    fuzz_make_seeds();
    REQUIRE(seeds);
    if (exists && !writing)
        REQUIRE(keel_each_entry(open(given_folder, O_RDONLY | O_DIRECTORY), run_finding, NULL));
    printf("%u seeds, %u findings\n", seeds, findings);
    return 0;
}
