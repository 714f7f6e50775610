/* The whole layer, on processors for which images have not been written. */
#include "image/image.h"

#ifndef __x86_64__

static enum keel_status unsupported(struct keel_error *why)
{
    return keel_fail(why, KEEL_ERR_UNSUPPORTED,
                     "process images are unsupported on this processor (only on x86-64); use --protect none");
}

#pragma GCC diagnostic ignored "-Wunused-parameter"

void keel_image_listen(void (*on_request)(void))
{
}

void keel_image_request(int pid)
{
}

unsigned keel_image_interruptions(void)
{
    return 0;
}

bool keel_image_cut_short(void)
{
    return false;
}

void keel_image_on_resume(void (*hook)(void))
{
}

enum keel_status keel_image_freeze(struct keel_error *why)
{
    return unsupported(why);
}

void keel_image_spare_thread(void)
{
}

void keel_image_thaw(void)
{
}

bool keel_image_end_others(void)
{
    return false;
}

void keel_image_note_remapping(void)
{
}

enum keel_status keel_image_save(struct keel_image_save *save, struct keel_error *why)
{
    return unsupported(why);
}

enum keel_status keel_image_restore(const char *path, const char *stand_ins,
                                    const char note[KEEL_IMAGE_NOTE_BYTES], struct keel_error *why)
{
    return unsupported(why);
}

enum keel_status keel_image_each_written(const char *path, const char *stand_ins,
                                         void (*visit)(void *context, const char *file), void *context,
                                         struct keel_error *why)
{
    return unsupported(why);
}

enum keel_status keel_image_check(const char *path, const char *stand_ins, char *executable,
                                  size_t executable_bytes, struct keel_error *why)
{
    return unsupported(why);
}

void keel_image_prepare_exec(const char *path)
{
}

void keel_image_pin_tid(void)
{
}

void keel_image_unpin_tid(void)
{
}

#endif
