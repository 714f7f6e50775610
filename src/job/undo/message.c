#include "job/undo/message.h"

#include <string.h>

#include "job/undo/records.h"

enum { HEAD_BYTES = offsetof(struct keel_undo_message, question.paths) };

size_t keel_undo_message_pack(struct keel_undo_message *message)
{
    const char *other = keel_other_path(message->question.paths);
    const size_t used = (size_t)(other - (char *)message) + strlen(other) + 1;
    const size_t text_bytes = strlen(message->text) + 1;
    memmove((char *)message + used, message->text, text_bytes);
    return used + text_bytes;
}

bool keel_undo_message_unpack(struct keel_undo_message *message, const void *bytes, size_t size, int ranks)
{
    if (size < HEAD_BYTES)
        return false;
    memcpy(message, bytes, HEAD_BYTES);
    const char *at = (const char *)bytes + HEAD_BYTES, *end = (const char *)bytes + size;
    char *to = message->question.paths;
    for (int part = 0; part < 3; part++) {
        const size_t length = strnlen(at, (size_t)(end - at));
        if (at + length == end || length >= PATH_MAX)
            return false;
        to = mempcpy(part == 2 ? message->text : to, at, length + 1);
        at += length + 1;
    }
    return at == end && message->rank >= 0 && message->rank < ranks &&
           message->sight.mount_depth < KEEL_SIGHT_DEPTH;
}
