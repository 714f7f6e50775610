/* Users' text, made safe for where it is going. */
#ifndef KEEL_JOB_TEXT_H
#define KEEL_JOB_TEXT_H

#include <jansson.h>

#include "job/buffer.h"

/* Appends it as one word for a shell, in quotes if it needs them, and with no NUL. */
void keel_put_shell_word(struct keel_buffer *to, const char *word);

/* The same as a string in `room`, which starts empty; or `word` itself, for want of memory. */
const char *keel_shell_word(struct keel_buffer *room, const char *word);

/* Replaces control characters, so that users' text cannot break a line or steer a terminal. */
void keel_make_printable(char *text);

/* A JSON string, with question marks for the bytes of a text that is not UTF-8. */
json_t *keel_json_text(const char *text);

#endif
