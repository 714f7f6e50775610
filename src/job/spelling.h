/* Finding the word that a user probably meant. */
#ifndef KEEL_JOB_SPELLING_H
#define KEEL_JOB_SPELLING_H

#include <stddef.h>

/* Starts with only `typed` set. What follows a '=' in it is ignored. */
struct keel_guess {
    const char *typed;
    const char *best; /* NULL while no word has come near */
    size_t distance;
};

/* `word` may be NULL, and must outlive the guess. Of words equally near, the first wins. */
void keel_guess_offer(struct keel_guess *guess, const char *word);

struct keel_hint {
    char text[80];
};

/* "did you mean WORD?", or else "see keel COMMAND --help". `command` may be NULL. */
struct keel_hint keel_guess_hint(const struct keel_guess *guess, const char *command);

#endif
