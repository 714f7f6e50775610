#include "job/buffer.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/bits.h"
#include "job/memory.h"

char *keel_buffer_extend(struct keel_buffer *buffer, size_t size)
{
    if (!buffer->bytes || size > buffer->capacity - buffer->size) {
        const size_t capacity = keel_max(buffer->size + size, keel_max(2 * buffer->capacity, 128));
        char *grown = realloc(buffer->bytes, capacity);
        if (!grown) {
            buffer->failed = true;
            return NULL;
        }
        buffer->bytes = grown;
        buffer->capacity = capacity;
    }
    buffer->size += size;
    return buffer->bytes + buffer->size - size;
}

bool keel_buffer_append(struct keel_buffer *buffer, const void *bytes, size_t size)
{
    char *place = size ? keel_buffer_extend(buffer, size) : NULL;
    if (place)
        memcpy(place, bytes, size);
    return place || !size;
}

void keel_buffer_drop_front(struct keel_buffer *buffer, size_t size)
{
    buffer->size -= size;
    if (size)
        memmove(buffer->bytes, buffer->bytes + size, buffer->size);
}

void keel_buffer_free(struct keel_buffer *buffer)
{
    free(buffer->bytes);
    *buffer = (struct keel_buffer){0};
}

void keel_buffer_put_number(struct keel_buffer *buffer, uint64_t number)
{
    keel_buffer_append(buffer, &number, sizeof number);
}

void keel_buffer_put_bytes(struct keel_buffer *buffer, const void *bytes, size_t size)
{
    keel_buffer_put_number(buffer, size);
    keel_buffer_append(buffer, bytes, size);
}

void keel_buffer_put_text(struct keel_buffer *buffer, const char *text)
{
    keel_buffer_put_bytes(buffer, text, text ? strlen(text) : 0);
}

static const char *take(struct keel_reader *reader, size_t size)
{
    reader->failed |= size > reader->size;
    if (reader->failed)
        return NULL;
    reader->bytes += size;
    reader->size -= size;
    return reader->bytes - size;
}

bool keel_reader_copy(struct keel_reader *reader, void *to, size_t size)
{
    const char *bytes = take(reader, size);
    if (bytes)
        memcpy(to, bytes, size);
    else
        memset(to, 0, size);
    return bytes;
}

uint64_t keel_reader_number(struct keel_reader *reader)
{
    uint64_t number;
    keel_reader_copy(reader, &number, sizeof number);
    return number;
}

const char *keel_reader_bytes(struct keel_reader *reader, size_t *size)
{
    *size = keel_reader_number(reader);
    const char *bytes = take(reader, *size);
    if (!bytes)
        *size = 0;
    return bytes ? bytes : "";
}

char *keel_reader_text(struct keel_reader *reader)
{
    size_t size;
    const char *bytes = keel_reader_bytes(reader, &size);
    return size ? keel_needed(strndup(bytes, size)) : NULL;
}

bool keel_buffer_read_file(struct keel_buffer *buffer, const char *path)
{
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    char piece[4096];
    ssize_t got;
    do
        got = read(fd, piece, sizeof piece);
    while (got > 0 && keel_buffer_append(buffer, piece, (size_t)got));
    close(fd);
    if (got || !keel_buffer_append(buffer, "", 1))
        return false;
    buffer->size--;
    return true;
}
