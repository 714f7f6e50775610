/* Registered buffers, their descriptors, and their registration with the network. */
#include <inttypes.h>

#include "engine/direct/state.h"

enum {
    KNOWN_FLAGS =
        KEEL_BUFFER_REGISTERED | KEEL_BUFFER_UNREGISTERED | KEEL_BUFFER_ONCE | KEEL_BUFFER_READ_ONLY,
};

/* What a descriptor holds. The key differs for each use of a slot, and from job to job. */
struct name {
    int32_t rank;
    uint32_t slot;
    uint64_t key, bytes;
    uint64_t read_only : 1, check : 63;
};

_Static_assert(sizeof(struct name) == sizeof(keel_descriptor), "a descriptor is a name");

static uint64_t check_of(const struct name *name)
{
    uint64_t check = keel_scramble(((uint64_t)name->slot << 32 | (uint32_t)name->rank) + 1);
    check = keel_scramble(check + name->key);
    check = keel_scramble(check + name->bytes);
    return keel_scramble(check + name->read_only) >> 1;
}

static keel_result read_name(struct keel_direct *direct, const keel_descriptor *descriptor, struct name *name)
{
    *name = (struct name){0};
    if (!descriptor)
        return keel_direct_fail(direct, KEEL_E_ARGUMENT, "a descriptor is NULL");
    memcpy(name, descriptor, sizeof *name);
    if (name->check != check_of(name) || !name->key || name->rank < 0 || name->rank >= direct->config.ranks)
        return keel_direct_fail(direct, KEEL_E_DESCRIPTOR,
                                "a descriptor is corrupt, or did not come from keel_register in this job");
    return KEEL_SUCCESS;
}

keel_result keel_direct_describe(struct keel_direct *direct, const keel_descriptor *descriptor, int *rank,
                                 uint64_t *bytes)
{
    struct name name;
    const keel_result result = read_name(direct, descriptor, &name);
    if (!result && rank)
        *rank = name.rank;
    if (!result && bytes)
        *bytes = name.bytes;
    return result;
}

static keel_result check_use(struct keel_direct *direct, struct keel_extent extent, keel_end role,
                             uint64_t buffer_bytes, bool read_only)
{
    if (extent.offset > buffer_bytes || extent.bytes > buffer_bytes - extent.offset)
        return keel_direct_fail(
            direct, KEEL_E_RANGE,
            "%" PRIu64 " bytes at offset %" PRIu64 " pass the end of the %s, which has %" PRIu64,
            extent.bytes, extent.offset, role == KEEL_AT_SOURCE ? "source" : "destination", buffer_bytes);
    if (role == KEEL_AT_DESTINATION && read_only)
        return keel_direct_fail(direct, KEEL_E_READ_ONLY, "the destination is registered as read-only");
    return KEEL_SUCCESS;
}

keel_result keel_descriptor_read(struct keel_direct *direct, const keel_descriptor *descriptor, keel_end role,
                                 int *rank, struct keel_extent *extent)
{
    struct name name;
    const keel_result result = read_name(direct, descriptor, &name);
    *rank = name.rank;
    extent->slot = name.slot;
    extent->key = name.key;
    return result ? result : check_use(direct, *extent, role, name.bytes, name.read_only);
}

static struct keel_named *find(struct keel_direct *direct, uint32_t slot, uint64_t key)
{
    struct keel_named *buffer = keel_roll_find(&direct->buffers, slot);
    return buffer && buffer->key == key ? buffer : NULL;
}

static keel_result fail_released(struct keel_direct *direct)
{
    return keel_direct_fail(direct, KEEL_E_DESCRIPTOR,
                            "a descriptor names a buffer that has been deregistered");
}

keel_result keel_buffer_open(struct keel_direct *direct, struct keel_extent extent, keel_end role, int peer,
                             struct keel_use *use)
{
    struct keel_named *buffer = find(direct, extent.slot, extent.key);
    if (!buffer || buffer->closed)
        return fail_released(direct);
    const keel_result result =
        check_use(direct, extent, role, buffer->bytes, buffer->flags & KEEL_BUFFER_READ_ONLY);
    if (result)
        return result;
    buffer->uses++;
    buffer->closed = buffer->spent = buffer->flags & KEEL_BUFFER_ONCE;
    *use = (struct keel_use){
        buffer,
        buffer->hook,
        {.end = role, .peer = peer, .base = buffer->base, .offset = extent.offset, .bytes = extent.bytes}};
    return KEEL_SUCCESS;
}

static void destroy(struct keel_direct *direct, struct keel_named *buffer)
{
    if (buffer->pooled)
        keel_pool_note_buffer(direct, buffer->base, -1);
    keel_roll_remove(&direct->buffers, buffer->slot);
    keel_pin_drop(direct, buffer->pin);
    keel_direct_give_back(buffer);
}

void keel_buffer_leave(struct keel_direct *direct, struct keel_named *buffer, keel_result result)
{
    if (--buffer->uses || !buffer->closed)
        return;
    if (!buffer->spent) /* keel_deregister waits for this */
        direct->eased = true;
    else if (result == KEEL_SUCCESS)
        destroy(direct, buffer);
    else /* a transfer that was refused does not count */
        buffer->closed = buffer->spent = false;
}

keel_result keel_direct_deregister(struct keel_direct *direct, const keel_descriptor *descriptor)
{
    struct name name;
    const keel_result result = read_name(direct, descriptor, &name);
    if (result)
        return result;
    if (name.rank != direct->rank)
        return keel_direct_fail(direct, KEEL_E_DESCRIPTOR, "the buffer is rank %d's to deregister",
                                name.rank);
    struct keel_named *buffer = find(direct, name.slot, name.key);
    if (!buffer)
        return fail_released(direct);
    buffer->closed = true;
    buffer->spent = false;
    if (buffer->uses)
        return KEEL_AGAIN;
    destroy(direct, buffer);
    return KEEL_SUCCESS;
}

struct keel_pin *keel_pin_create(struct keel_direct *direct, void *base, size_t bytes)
{
    struct keel_pin *pin = keel_direct_take(direct, sizeof *pin);
    if (pin)
        *pin = (struct keel_pin){.base = base, .bytes = bytes, .holds = 1};
    return pin;
}

struct keel_pin *keel_pin_find(struct keel_direct *direct, const void *base, size_t bytes)
{
    struct keel_pin *pin = keel_pool_pin(direct, base, bytes);
    for (uint32_t slot = 1; !pin && slot <= direct->buffers.count; slot++) {
        const struct keel_named *buffer = keel_roll_find(&direct->buffers, slot);
        if (!buffer || buffer->closed)
            continue;
        const uint64_t offset = (uintptr_t)base - (uintptr_t)buffer->base;
        if (offset <= buffer->bytes && bytes <= buffer->bytes - offset)
            pin = buffer->pin;
    }
    return pin;
}

void keel_pin_drop(struct keel_direct *direct, struct keel_pin *pin)
{
    struct keel_transport *transport = direct->engine->wire.transport;
    if (--pin->holds)
        return;
    if (pin->exposure) {
        transport->restored |= !direct->engine->wire.online;
        transport->ops->withdraw(transport, pin->exposure);
    }
    keel_direct_give_back(pin);
}

static keel_result choose_pin(struct keel_direct *direct, struct iovec memory, unsigned flags,
                              struct keel_pin **pin)
{
    *pin = flags & KEEL_BUFFER_REGISTERED     ? keel_pin_find(direct, memory.iov_base, memory.iov_len)
           : flags & KEEL_BUFFER_UNREGISTERED ? NULL
                                              : keel_pool_pin(direct, memory.iov_base, memory.iov_len);
    if (flags & KEEL_BUFFER_REGISTERED && (!*pin || (*pin)->forbidden))
        return keel_direct_fail(direct, KEEL_E_ARGUMENT,
                                "the memory is neither from keel_alloc nor within a registered buffer; leave "
                                "out KEEL_BUFFER_REGISTERED");
    if (*pin)
        (*pin)->holds++;
    else if ((*pin = keel_pin_create(direct, memory.iov_base, memory.iov_len)))
        (*pin)->forbidden = flags & KEEL_BUFFER_UNREGISTERED;
    return *pin ? KEEL_SUCCESS : keel_direct_fail(direct, KEEL_E_NO_MEMORY, "no memory for another buffer");
}

static keel_descriptor describe(const struct keel_direct *direct, const struct keel_named *buffer)
{
    struct name name = {.rank = direct->rank,
                        .slot = buffer->slot,
                        .key = buffer->key,
                        .bytes = buffer->bytes,
                        .read_only = (buffer->flags & KEEL_BUFFER_READ_ONLY) != 0};
    keel_descriptor descriptor;
    name.check = check_of(&name);
    memcpy(&descriptor, &name, sizeof name);
    return descriptor;
}

keel_result keel_direct_register(struct keel_direct *direct, struct iovec memory, unsigned flags,
                                 struct keel_hook hook, keel_descriptor *descriptor)
{
    if (!descriptor || (!memory.iov_base && memory.iov_len))
        return keel_direct_fail(direct, KEEL_E_ARGUMENT, "the %s is NULL",
                                descriptor ? "base" : "descriptor");
    if (memory.iov_len > PTRDIFF_MAX)
        return keel_direct_fail(direct, KEEL_E_ARGUMENT, "no buffer has %zu bytes", memory.iov_len);
    if (flags & ~(unsigned)KNOWN_FLAGS ||
        (flags & KEEL_BUFFER_REGISTERED && flags & KEEL_BUFFER_UNREGISTERED))
        return keel_direct_fail(direct, KEEL_E_ARGUMENT,
                                "the flags %#x are unknown, or contradict each other", flags);
    struct keel_pin *pin;
    const keel_result result = choose_pin(direct, memory, flags, &pin);
    if (result)
        return result;
    struct keel_named *buffer = keel_direct_take(direct, sizeof *buffer);
    const uint32_t slot = buffer ? keel_roll_add(direct, &direct->buffers, buffer) : 0;
    if (!slot) {
        keel_direct_give_back(buffer);
        keel_pin_drop(direct, pin);
        return keel_direct_fail(direct, KEEL_E_NO_MEMORY, "no memory for another buffer");
    }
    *buffer = (struct keel_named){.base = memory.iov_base,
                                  .bytes = memory.iov_len,
                                  .slot = slot,
                                  .flags = flags,
                                  .hook = hook,
                                  .pin = pin};
    buffer->pooled = buffer->bytes && keel_pool_note_buffer(direct, buffer->base, +1);
    while (!buffer->key)
        buffer->key = keel_scramble(direct->config.seed + ++direct->keys);
    *descriptor = describe(direct, buffer);
    return KEEL_SUCCESS;
}
