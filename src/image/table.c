#include "image/table.h"

#include <dirent.h>
#include <sys/mman.h>

#include "base/bits.h"
#include "image/sys.h"

void *keel_table_reserve(struct keel_table *table, size_t bytes)
{
    if (!table->items || bytes > table->capacity - table->bytes) {
        size_t capacity =
            keel_round_up(keel_max(table->bytes + bytes, 2 * table->capacity + 1), 64 * KEEL_KIB);
        long address =
            table->items
                ? KEEL_SYS(mremap, table->items, table->capacity, capacity, MREMAP_MAYMOVE)
                : KEEL_SYS(mmap, 0, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
        if (address < 0) {
            table->failed = true;
            return NULL;
        }
        table->items = keel_pointer(address);
        table->capacity = capacity;
    }
    return (char *)table->items + table->bytes;
}

uint64_t keel_table_add(struct keel_table *table, const void *data, size_t bytes)
{
    void *place = keel_table_reserve(table, bytes);
    if (!place)
        return 0;
    memcpy(place, data, bytes);
    table->bytes += bytes;
    return table->bytes - bytes;
}

void keel_table_fini(struct keel_table *table)
{
    if (table->items)
        KEEL_SYS(munmap, table->items, table->capacity);
    *table = (struct keel_table){0};
}

/* Returns the bytes read, which are all that fit if there are more. */
static long read_into(char *buffer, size_t capacity, const char *path)
{
    int fd = keel_sys_open(path, O_RDONLY);
    if (fd < 0)
        return fd;
    long bytes = 0;
    long got = 0;
    while ((size_t)bytes < capacity && (got = KEEL_SYS(read, fd, buffer + bytes, capacity - bytes)) > 0)
        bytes += got;
    KEEL_SYS(close, fd);
    return got < 0 ? got : bytes;
}

long keel_table_read(struct keel_table *table, const char *path)
{
    table->bytes = 0;
    for (size_t wanted = 1;; wanted = 8 * table->capacity) {
        char *text = keel_table_reserve(table, wanted);
        if (!text)
            return -ENOMEM;
        long bytes = read_into(text, table->capacity, path);
        if (bytes < 0)
            return bytes;
        if ((size_t)bytes < table->capacity) {
            text[bytes] = '\0';
            table->bytes = bytes;
            return 0;
        }
    }
}

long keel_each_number_in(const char *folder, void (*visit)(int number, void *argument), void *argument)
{
    int fd = keel_sys_open(folder, O_RDONLY | O_DIRECTORY);
    if (fd < 0)
        return fd;
    int own = strstr(folder, "/fd") ? fd : -1;
    _Alignas(struct dirent64) char entries[512] = {0};
    long bytes;
    while ((bytes = KEEL_SYS(getdents64, fd, entries, sizeof entries)) > 0) {
        for (long at = 0; at < bytes;) {
            const struct dirent64 *entry = (const struct dirent64 *)(entries + at);
            const char *name = entry->d_name;
            int number = (int)keel_text_number(&name, 10);
            if (name != entry->d_name && number != own)
                visit(number, argument);
            at += entry->d_reclen;
        }
    }
    KEEL_SYS(close, fd);
    return bytes;
}

const char *keel_text_after(const char *text, const char *key)
{
    const char *found = strstr(text, key);
    return found ? found + strlen(key) : NULL;
}

static unsigned digit_value(char digit)
{
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    return digit >= 'a' && digit <= 'f' ? digit - 'a' + 10U : UINT32_MAX;
}

uint64_t keel_text_number(const char **text, unsigned base)
{
    const char *at = *text + strspn(*text, " \t");
    bool negative = *at == '-';
    uint64_t value = 0;
    for (at += negative; digit_value(*at) < base; at++)
        value = value * base + digit_value(*at);
    *text = at;
    return negative ? -value : value;
}

uint64_t keel_text_field(const char *text, const char *key, unsigned base)
{
    const char *at = keel_text_after(text, key);
    return at ? keel_text_number(&at, base) : 0;
}

const char *keel_text_skip(const char *text, int count)
{
    text += strspn(text, " \t");
    for (; count > 0; count--) {
        text += strcspn(text, " \t\n");
        text += strspn(text, " \t");
    }
    return text;
}

bool keel_text_starts(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}
