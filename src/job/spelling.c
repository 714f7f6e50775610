#include "job/spelling.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "base/bits.h"

enum { LONGEST_WORD = 40, LEAST_ABBREVIATION = 3 };

/* The fewest insertions, removals, replacements and swaps of neighbours that turn one into the other. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t cost[LONGEST_WORD + 1][LONGEST_WORD + 1];
    for (size_t i = 0; i <= a_length; i++)
        for (size_t j = 0; j <= b_length; j++) {
            if (!i || !j) {
                cost[i][j] = i + j;
                continue;
            }
            const bool same = tolower((unsigned char)a[i - 1]) == tolower((unsigned char)b[j - 1]);
            cost[i][j] = keel_min(keel_min(cost[i - 1][j], cost[i][j - 1]) + 1, cost[i - 1][j - 1] + !same);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[i][j] = keel_min(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    return cost[a_length][b_length];
}

void keel_guess_offer(struct keel_guess *guess, const char *word)
{
    if (!word)
        return;
    const char *typed = guess->typed + strspn(guess->typed, "-"), *bare = word + strspn(word, "-");
    const size_t typed_length = strcspn(typed, "="), length = strlen(bare);
    if (typed_length > LONGEST_WORD || length > LONGEST_WORD)
        return;
    const size_t tolerated = (typed_length + 1) / 4;
    size_t distance = edit_distance(typed, typed_length, bare, length);
    if (typed_length >= LEAST_ABBREVIATION && !strncmp(typed, bare, typed_length))
        distance = keel_min(distance, 1);
    if (distance <= tolerated && (!guess->best || distance < guess->distance)) {
        guess->best = word;
        guess->distance = distance;
    }
}

static enum keel_status refuse(const struct keel_guess *guess, const char *what, const char *command,
                               struct keel_error *why)
{
    const int length = (int)keel_min(strcspn(guess->typed, "="), 2 * LONGEST_WORD);
    if (guess->best)
        return keel_fail(why, KEEL_ERR_ARGUMENT, "unknown %s '%.*s'; did you mean %s?", what, length,
                         guess->typed, guess->best);
    return keel_fail(why, KEEL_ERR_ARGUMENT, "unknown %s '%.*s'; see keel %s%s--help", what, length,
                     guess->typed, command, *command ? " " : "");
}

enum keel_status keel_guess_refuse_option(const struct keel_guess *guess, const char *command,
                                          struct keel_error *why)
{
    struct keel_guess last = *guess;
    keel_guess_offer(&last, "--help");
    return refuse(&last, "option", command, why);
}

enum keel_status keel_guess_refuse_command(const struct keel_guess *guess, struct keel_error *why)
{
    return refuse(guess, *guess->typed == '-' ? "option" : "command", "", why);
}
