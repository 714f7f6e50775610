#include "image/maps.h"

#include <sys/auxv.h>
#include <sys/mman.h>

#include "image/format.h"
#include "image/hash.h"
#include "image/sys.h"

/* Ends the line at `*text` with a NUL, and moves to the next. */
static char *take_line(char **text)
{
    char *line = *text;
    char *end = strchrnul(line, '\n');
    *text = end + (*end != '\0');
    *end = '\0';
    return line;
}

static void unescape_newlines(char *name)
{
    while ((name = strstr(name, "\\012"))) {
        *name++ = '\n';
        memmove(name, name + 3, strlen(name + 3) + 1);
    }
}

static void parse_heading(char *line, struct keel_mapping *mapping)
{
    const char *at = line;
    *mapping = (struct keel_mapping){.start = keel_text_number(&at, 16)};
    at++;
    mapping->end = keel_text_number(&at, 16);
    mapping->protection =
        (at[1] == 'r' ? PROT_READ : 0) | (at[2] == 'w' ? PROT_WRITE : 0) | (at[3] == 'x' ? PROT_EXEC : 0);
    mapping->shared = at[4] == 's';
    at += 5;
    mapping->file_offset = keel_text_number(&at, 16);
    at = keel_text_skip(at, 1);
    mapping->inode = keel_text_number(&at, 10);
    char *name = line + (keel_text_skip(at, 0) - line);
    unescape_newlines(name);
    mapping->name = name;
}

static void parse_flags(const char *line, struct keel_mapping *mapping)
{
    static const struct {
        const char *word;
        uint32_t flag;
    } known[] = {
        {" gd", KEEL_REGION_GROWS_DOWN}, {" nr", KEEL_REGION_NO_RESERVE}, {" hg", KEEL_REGION_HUGE},
        {" nh", KEEL_REGION_NOT_HUGE},   {" dc", KEEL_REGION_DONT_FORK},  {" wf", KEEL_REGION_WIPE_ON_FORK},
        {" dd", KEEL_REGION_DONT_DUMP},  {" mw", KEEL_REGION_MAY_WRITE},
    };
    for (size_t i = 0; i < KEEL_COUNT_OF(known); i++)
        if (strstr(line, known[i].word))
            mapping->flags |= known[i].flag;
    mapping->device = strstr(line, " io") || strstr(line, " pf");
}

bool keel_maps_next(char **text, struct keel_mapping *mapping)
{
    if (!**text)
        return false;
    parse_heading(take_line(text), mapping);
    while (**text >= 'A' && **text <= 'Z') {
        const char *line = take_line(text);
        if (keel_text_starts(line, "Anonymous:") || keel_text_starts(line, "Swap:"))
            mapping->copied_bytes += keel_text_field(line, ":", 10) * KEEL_KIB;
        else if (keel_text_starts(line, "VmFlags:"))
            parse_flags(line, mapping);
    }
    return true;
}

bool keel_mapping_is_kernels(const struct keel_mapping *mapping)
{
    return keel_text_starts(mapping->name, "[vdso") || keel_text_starts(mapping->name, "[vvar");
}

void keel_maps_track_top(const struct keel_mapping *mapping, uint64_t *top)
{
    if (mapping->start == (*top ? *top : getauxval(AT_BASE)))
        *top = mapping->end;
}

void keel_maps_track_vdso(const struct keel_mapping *mapping, uint64_t *hash)
{
    if (!keel_mapping_is_kernels(mapping))
        return;
    uint64_t bytes = mapping->end - mapping->start;
    *hash = keel_image_hash(*hash, &bytes, sizeof bytes);
    if (mapping->protection & PROT_EXEC)
        *hash = keel_image_hash(*hash, keel_pointer(mapping->start), bytes);
}
