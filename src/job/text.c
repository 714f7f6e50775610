#include "job/text.h"

#include <string.h>

#define PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-+"

void keel_put_shell_word(struct keel_buffer *to, const char *word)
{
    if (*word && !word[strspn(word, PLAIN)]) {
        keel_buffer_append(to, word, strlen(word));
        return;
    }
    keel_buffer_append(to, "'", 1);
    for (; *word; word++)
        if (*word == '\'')
            keel_buffer_append(to, "'\\''", 4);
        else
            keel_buffer_append(to, word, 1);
    keel_buffer_append(to, "'", 1);
}

const char *keel_shell_word(struct keel_buffer *room, const char *word)
{
    keel_put_shell_word(room, word);
    keel_buffer_append(room, "", 1);
    return room->failed ? word : room->bytes;
}
