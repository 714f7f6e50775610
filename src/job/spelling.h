/* Finding the word that a user probably meant. */
#ifndef KEEL_JOB_SPELLING_H
#define KEEL_JOB_SPELLING_H

#include <stddef.h>

#include "base/error.h"

/* Starts with only `typed` set. What follows a '=' in it is ignored. */
struct keel_guess {
    const char *typed;
    const char *best; /* NULL while no word has come near */
    size_t distance;
};

/* `word` may be NULL, and must outlive the guess. Of words equally near, the first wins. */
void keel_guess_offer(struct keel_guess *guess, const char *word);

/* Each fails with the best word as its hint, or else points to the help. */
enum keel_status keel_guess_refuse_option(const struct keel_guess *guess, const char *command,
                                          struct keel_error *why);
enum keel_status keel_guess_refuse_command(const struct keel_guess *guess, struct keel_error *why);

#endif
