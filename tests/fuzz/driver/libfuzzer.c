/* The driver for `make fuzz`. The seeds come from the ordinary build, since a sanitized process has no image.
 */
#include "../fuzz.h"

/* An input may ask for any amount of memory, and Keel must cope with not getting it. */
const char *__asan_default_options(void)
{
    return "allocator_may_return_null=1:max_allocation_size_mb=256:quarantine_size_mb=32";
}

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    fuzz_enter_folder();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    fuzz_one((const char *)bytes, size);
    return 0;
}

void fuzz_seed(struct keel_buffer *seed)
{
    keel_buffer_free(seed);
}
