/* A buffer as the engine sees it: a run of packed bytes that can be read or written from any offset. */
#ifndef KEEL_DATATYPE_DATA_H
#define KEEL_DATATYPE_DATA_H

#include <stddef.h>
#include <string.h>

struct keel_layout;

/* Whoever makes one keeps `layout` alive for as long as it is in use. */
struct keel_data {
    void *base;                       /* of the first element; of the first byte if `layout` is NULL */
    const struct keel_layout *layout; /* of one element; NULL if the bytes are contiguous */
    size_t bytes;                     /* packed size of all the elements */
};

#define KEEL_NO_DATA ((struct keel_data){0})

static inline struct keel_data keel_data_bytes(const void *base, size_t bytes)
{
    return (struct keel_data){.base = (void *)base, .bytes = bytes};
}

/* Move packed bytes [offset, offset + bytes) of the elements at `base`. They keep no state between
 * calls and allocate nothing, and a range may begin or end in the middle of a value. */
void keel_layout_pack(const struct keel_layout *layout, const void *base, size_t offset, void *out,
                      size_t bytes);
void keel_layout_unpack(const struct keel_layout *layout, void *base, size_t offset, const void *in,
                        size_t bytes);

enum { KEEL_MOST_SHORT_COPY_BYTES = 32 };

/* As memcpy, with no call. */
static inline void keel_copy_short(void *to, const void *from, size_t bytes)
{
    char *out = to;
    const char *in = from;
    if (bytes >= 8 && bytes <= 16) {
        memcpy(out, in, 8);
        memcpy(out + bytes - 8, in + bytes - 8, 8);
    } else if (bytes > 16) {
        memcpy(out, in, 16);
        memcpy(out + bytes - 16, in + bytes - 16, 16);
    } else if (bytes >= 4) {
        memcpy(out, in, 4);
        memcpy(out + bytes - 4, in + bytes - 4, 4);
    } else if (bytes) {
        out[0] = in[0];
        out[bytes / 2] = in[bytes / 2];
        out[bytes - 1] = in[bytes - 1];
    }
}

static inline void keel_copy(void *to, const void *from, size_t bytes)
{
    if (bytes <= KEEL_MOST_SHORT_COPY_BYTES)
        keel_copy_short(to, from, bytes);
    else
        memcpy(to, from, bytes);
}

static inline void keel_data_pack(const struct keel_data *data, size_t offset, void *out, size_t bytes)
{
    if (data->layout)
        keel_layout_pack(data->layout, data->base, offset, out, bytes);
    else if (bytes)
        keel_copy(out, (const char *)data->base + offset, bytes);
}

static inline void keel_data_unpack(const struct keel_data *data, size_t offset, const void *in, size_t bytes)
{
    if (data->layout)
        keel_layout_unpack(data->layout, data->base, offset, in, bytes);
    else if (bytes)
        keel_copy((char *)data->base + offset, in, bytes);
}

/* As memcpy, but leaves the bytes in memory and not in this core's cache. */
void keel_copy_uncached(void *to, const void *from, size_t bytes);

/* As memcpy, for a destination that is not in this core's cache. It may fetch what follows that too. */
void keel_copy_to_cold(void *to, const void *from, size_t bytes);

/* Copies as many packed bytes as both hold. The two must not overlap. */
void keel_data_copy(const struct keel_data *to, const struct keel_data *from);

#endif
