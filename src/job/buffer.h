/* Growing buffers of bytes, and a plain way to put values into one and take them out again. */
#ifndef KEEL_JOB_BUFFER_H
#define KEEL_JOB_BUFFER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Starts zeroed. */
struct keel_buffer {
    char *bytes;
    size_t size, capacity;
    bool failed; /* something was left out for want of memory */
};

/* Returns where the `size` new bytes are, or NULL. */
char *keel_buffer_extend(struct keel_buffer *buffer, size_t size);
bool keel_buffer_append(struct keel_buffer *buffer, const void *bytes, size_t size);
void keel_buffer_drop_front(struct keel_buffer *buffer, size_t size);
void keel_buffer_free(struct keel_buffer *buffer);

void keel_buffer_put_number(struct keel_buffer *buffer, uint64_t number);
void keel_buffer_put_bytes(struct keel_buffer *buffer, const void *bytes, size_t size);
void keel_buffer_put_text(struct keel_buffer *buffer, const char *text); /* NULL is put as "" */

/* Past the end, a reader gives zeros and empty things, and is `failed`. */
struct keel_reader {
    const char *bytes;
    size_t size;
    bool failed;
};

bool keel_reader_copy(struct keel_reader *reader, void *to, size_t size);
uint64_t keel_reader_number(struct keel_reader *reader);
const char *keel_reader_bytes(struct keel_reader *reader, size_t *size);
/* A copy for the caller to free, or NULL for "". */
char *keel_reader_text(struct keel_reader *reader);

/* Appends a file's contents, of /proc's too, and a NUL that `size` does not count. */
bool keel_buffer_read_file(struct keel_buffer *buffer, const char *path);

#endif
