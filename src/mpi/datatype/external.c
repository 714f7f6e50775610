#include "mpi/datatype/external.h"

#include <float.h>

#include "datatype/reduce.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the conversions reverse every value");

enum { BATCH_BYTES = 4096, QUAD_BYTES = 16 };

struct conversion {
    const struct keel_data *data;
    size_t offset; /* in the packed form of `data` */
    unsigned char *external;
    size_t bytes_left; /* in `external` */
    bool packing;
};

/* A value in memory and outside; of a complex number, one half. */
struct scalar {
    size_t bytes, external_bytes;
    bool is_signed, is_x87;
};

static struct scalar scalar_of(const struct keel_type *named)
{
    size_t halves = named->family == KEEL_FAMILY_COMPLEX ? 2 : 1;
    bool long_double = named->element == KEEL_LONG_DOUBLE || named->element == KEEL_COMPLEX_LONG_DOUBLE;
    return (struct scalar){.bytes = named->size / halves,
                           .external_bytes = named->external_bytes / halves,
                           .is_signed = named->element == KEEL_INT64,
                           .is_x87 = long_double && LDBL_MANT_DIG == 64};
}

/* Changes a value in place between the x87's format and IEEE quadruple precision. */
static void convert_x87(unsigned char *value, bool to_quad)
{
#if LDBL_MANT_DIG == 64
    enum { X87_BYTES = 10 };
    union {
        long double x87;
        __float128 quad;
    } number;
    memcpy(&number, value, QUAD_BYTES);
    if (to_quad)
        number.quad = (__float128)number.x87;
    else
        number.x87 = (long double)number.quad;
    memset(value, 0, QUAD_BYTES);
    memcpy(value, &number, to_quad ? QUAD_BYTES : X87_BYTES);
#else
    (void)value;
    (void)to_quad;
#endif
}

static void reverse(unsigned char *restrict to, const unsigned char *restrict from, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        to[i] = from[bytes - 1 - i];
}

static void export_batch(struct scalar scalar, unsigned char *values, unsigned char *external, size_t count)
{
    for (size_t i = 0; i < count; i++, values += scalar.bytes, external += scalar.external_bytes) {
        if (scalar.is_x87)
            convert_x87(values, true);
        reverse(external, values, scalar.external_bytes);
    }
}

static void import_batch(struct scalar scalar, unsigned char *values, const unsigned char *external,
                         size_t count)
{
    for (size_t i = 0; i < count; i++, values += scalar.bytes, external += scalar.external_bytes) {
        if (scalar.bytes > scalar.external_bytes)
            memset(values, scalar.is_signed && external[0] >= 0x80 ? 0xff : 0, scalar.bytes);
        reverse(values, external, scalar.external_bytes);
        if (scalar.is_x87)
            convert_x87(values, false);
    }
}

static bool convert_values(struct conversion *self, const struct keel_type *named, size_t count)
{
    struct scalar scalar = scalar_of(named);
    size_t present = keel_min(count, self->bytes_left / named->external_bytes);
    unsigned char batch[BATCH_BYTES];
    for (size_t left = present * named->size; left > 0;) {
        size_t bytes = keel_min(left, sizeof batch);
        size_t scalars = bytes / scalar.bytes;
        if (self->packing) {
            keel_data_pack(self->data, self->offset, batch, bytes);
            export_batch(scalar, batch, self->external, scalars);
        } else {
            import_batch(scalar, batch, self->external, scalars);
            keel_data_unpack(self->data, self->offset, batch, bytes);
        }
        self->offset += bytes;
        self->external += scalars * scalar.external_bytes;
        left -= bytes;
    }
    self->bytes_left -= present * named->external_bytes;
    return present == count;
}

/* False once the external bytes have run out. */
static bool convert(struct conversion *self, const struct keel_type *type, size_t count)
{
    if (count == 0)
        return true;
    if (type->basic && type->basic->family != KEEL_FAMILY_PAIR)
        return convert_values(self, type->basic, count * (size_t)type->values);
    for (size_t element = 0; element < count; element++) {
        for (MPI_Count i = 0; i < type->recipe.type_count; i++) {
            struct keel_part part = keel_type_part(type, i);
            if (!convert(self, part.type, (size_t)part.count))
                return false;
        }
    }
    return true;
}

void keel_external_pack(const struct keel_type *type, const struct keel_data *data, void *external)
{
    struct conversion self = {.data = data, .external = external, .bytes_left = SIZE_MAX, .packing = true};
    if (data->bytes > 0)
        convert(&self, type, data->bytes / type->size);
}

size_t keel_external_unpack(const struct keel_type *type, const struct keel_data *data, const void *external,
                            size_t bytes)
{
    struct conversion self = {.data = data, .external = (unsigned char *)external, .bytes_left = bytes};
    if (data->bytes > 0)
        convert(&self, type, data->bytes / type->size);
    return self.offset;
}
