/* Growing arrays that do without malloc, and the reading of /proc's text into them. */
#ifndef KEEL_IMAGE_TABLE_H
#define KEEL_IMAGE_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* All zero when empty. Growing moves the items. */
struct keel_table {
    void *items;
    size_t bytes, capacity;
    bool failed; /* memory ran out and something was dropped, so one check at the end is enough */
};

#define KEEL_TABLE_COUNT(table, type) ((table)->bytes / sizeof(type))

/* The body must not add to the table. */
#define KEEL_TABLE_EACH(type, item, table)          \
    for (__typeof__(type) *(item) = (table)->items; \
         (char *)(item) != (char *)(table)->items + (table)->bytes; (item)++)

/* Makes room for `bytes` more and returns where they will be, or NULL. */
void *keel_table_reserve(struct keel_table *table, size_t bytes);

/* Returns the offset of the copy. */
uint64_t keel_table_add(struct keel_table *table, const void *data, size_t bytes);

void keel_table_fini(struct keel_table *table);

/* Replaces the contents by a file's, followed by a NUL that is not counted. The table does not move during
 * the read that it keeps, so a list of mappings is true of it too. Returns 0 or a negated error number. */
long keel_table_read(struct keel_table *table, const char *path);

/* Calls `visit` with each entry of a folder whose name is a number, leaving out, in a list of descriptors,
 * the one that reads it. Returns 0 or a negated error number. */
long keel_each_number_in(const char *folder, void (*visit)(int number, void *argument), void *argument);

/* What follows the first `key` in `text`, or NULL. */
const char *keel_text_after(const char *text, const char *key);

/* Reads a number after any blanks and moves past it. A minus sign gives the two's complement. */
uint64_t keel_text_number(const char **text, unsigned base);

/* The number after the first `key`, or 0. */
uint64_t keel_text_field(const char *text, const char *key, unsigned base);

/* The start of the word after the next `count`. */
const char *keel_text_skip(const char *text, int count);

bool keel_text_starts(const char *text, const char *prefix);

#endif
