/* Encoded datatypes, which one-sided calls send to their target. One that is accepted must keep within the
 * bounds that it states, and survive being encoded again. */
#include "datatype/layout.h"
#include "fuzz.h"

enum { MOST_BYTES = 1 << 14 };

static bool require_inside(void *argument, ptrdiff_t place, size_t bytes)
{
    const struct keel_layout *layout = argument;
    REQUIRE(place >= layout->true_lb && place <= layout->true_ub &&
            bytes <= (size_t)(layout->true_ub - place));
    return true;
}

static void pack_and_unpack(const struct keel_layout *layout)
{
    char *memory = calloc((size_t)(layout->true_ub - layout->true_lb), 1), *packed = malloc(layout->size);
    REQUIRE(memory && packed);
    const struct keel_data data =
        keel_layout_data(layout, keel_displace(memory, (ptrdiff_t)(0 - (size_t)layout->true_lb)), 1);
    const size_t half = layout->size / 2;
    keel_data_pack(&data, 0, packed, layout->size);
    keel_data_unpack(&data, half, packed + half, layout->size - half);
    free(memory);
    free(packed);
}

bool fuzz_one(const char *bytes, size_t size)
{
    const struct keel_layout *layout, *again;
    struct keel_error why;
    void *encoded;
    if (!fuzz_accepted(keel_layout_decode(bytes, size, &layout, &why), &why))
        return false;
    keel_layout_walk(layout, 0, keel_min(layout->size, MOST_BYTES), require_inside, (void *)layout);
    if (layout->size && layout->size <= MOST_BYTES && layout->true_ub - layout->true_lb <= MOST_BYTES)
        pack_and_unpack(layout);
    REQUIRE(!keel_layout_encode(layout, &encoded, &size, &why));
    REQUIRE(!keel_layout_decode(encoded, size, &again, &why));
    REQUIRE(again->size == layout->size && again->extent == layout->extent &&
            again->true_lb == layout->true_lb && again->true_ub == layout->true_ub);
    free(encoded);
    keel_layout_release(again);
    keel_layout_release(layout);
    return true;
}

static void seed_layout(const struct keel_layout *layout)
{
    void *encoded;
    size_t size;
    REQUIRE(!keel_layout_encode(layout, &encoded, &size, NULL));
    fuzz_seed(&(struct keel_buffer){.bytes = encoded, .size = size});
}

void fuzz_make_seeds(void)
{
    const struct keel_layout *vector, *structure, *nested;
    REQUIRE(!keel_layout_repeat((struct keel_block){.count = 8}, 6, 24, 160, &vector, NULL));
    const struct keel_block members[] = {{-16, 4, NULL}, {8, 2, vector}, {400, 12, NULL}};
    REQUIRE(!keel_layout_list(members, KEEL_COUNT_OF(members), 512, &structure, NULL));
    REQUIRE(!keel_layout_repeat((struct keel_block){0, 2, structure}, 3, -2000, 64, &nested, NULL));
    seed_layout(vector);
    seed_layout(structure);
    seed_layout(nested);
    keel_layout_release(nested);
    keel_layout_release(structure);
    keel_layout_release(vector);
}
