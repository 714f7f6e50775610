/* The reports of stalled ranks, a part for each. Whatever they say, the explanation is a few lines. */
#include <stdio.h>

#include "fuzz.h"
#include "job/deadlock/deadlock.h"

enum { MOST_RANKS = 64, MOST_LINES = 14 };

static void count_line(void *lines, const char *line)
{
    REQUIRE(*line && !strchr(line, '\n') && ++*(int *)lines <= MOST_LINES);
}

bool fuzz_one(const char *bytes, size_t size)
{
    struct keel_stalls stalls = {.ranks = MOST_RANKS};
    struct keel_reader input = {.bytes = bytes, .size = size};
    int rank = 0, lines = 0;
    for (struct fuzz_part part = {0}; fuzz_next_part(&input, &part); rank++) {
        char *text = strndup(part.size ? part.bytes : "", part.size);
        REQUIRE(text);
        keel_stalls_note(&stalls, rank % MOST_RANKS, 0, text);
        free(text);
    }
    for (; rank < MOST_RANKS; rank++)
        keel_stalls_note(&stalls, rank, 0, "");
    REQUIRE(keel_stalls_are_deadlock(&stalls));
    json_decref(keel_deadlock_explain(&stalls, count_line, &lines));
    keel_stalls_fini(&stalls);
    return lines > 0;
}

/* Rings whose ranks differ in their tags, and in their calls. */
void fuzz_make_seeds(void)
{
    for (int calls = 1; calls <= MOST_RANKS; calls *= 8) {
        struct keel_buffer seed = {0};
        for (int rank = 0; rank < MOST_RANKS; rank++) {
            char text[128];
            const int next = (rank + 1) % MOST_RANKS;
            const int length =
                snprintf(text, sizeof text, "m\tcall%d\t0\t%d %d 1 \ttag %d\nc\tsum\t1\t0 62 2 \t\n",
                         rank % calls, next, next, rank);
            fuzz_put_part(&seed, "", 0, text, (size_t)length);
        }
        fuzz_seed(&seed);
    }
}
