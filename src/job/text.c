#include "job/text.h"

#include <limits.h>
#include <stdlib.h>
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

void keel_make_printable(char *text)
{
    for (; *text; text++)
        if ((unsigned char)*text < ' ' || *text == '\x7f')
            *text = '?';
}

json_t *keel_json_text(const char *text)
{
    json_t *string = json_string(text);
    char *plain = string ? NULL : strdup(text);
    if (!plain)
        return string;
    for (char *byte = plain; *byte; byte++)
        if ((unsigned char)*byte > SCHAR_MAX)
            *byte = '?';
    string = json_string(plain);
    free(plain);
    return string;
}
