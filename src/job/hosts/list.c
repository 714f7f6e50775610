#include "job/hosts/list.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/bits.h"
#include "job/units.h"

enum { MOST_FILE_BYTES = 16 << 20 };

static const char blanks[] = " \t";

void keel_host_list_free(struct keel_host_list *list)
{
    free(list->entries);
    free(list->by_name);
    *list = (struct keel_host_list){0};
}

/* The table's place for this name: empty, or holding its entry. */
static size_t *place_of(const struct keel_host_list *list, const char *name)
{
    uint64_t hash = 0;
    for (const char *at = name; *at; at++)
        hash = keel_scramble(hash ^ (uint64_t)tolower((unsigned char)*at));
    size_t *place;
    while (*(place = &list->by_name[hash++ % (2 * list->room)]) &&
           strcasecmp(list->entries[*place - 1].name, name) != 0)
        continue;
    return place;
}

static bool make_room(struct keel_host_list *list)
{
    if (list->count < list->room)
        return true;
    const size_t room = 2 * list->room + 8;
    struct keel_host_entry *entries = realloc(list->entries, room * sizeof *entries);
    size_t *by_name = entries ? calloc(2 * room, sizeof *by_name) : NULL;
    list->entries = entries ? entries : list->entries;
    if (!by_name)
        return false;
    free(list->by_name);
    list->by_name = by_name;
    list->room = room;
    for (size_t i = 0; i < list->count; i++)
        *place_of(list, entries[i].name) = i + 1;
    return true;
}

/* A name goes to ssh as a word, so it must not pass for an option, or mean anything to a shell. */
static bool is_name(const char *name, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (!isalnum((unsigned char)name[i]) && name[i] != '_' && !(i && name[i] && strchr(".-@", name[i])))
            return false;
    return length && length < KEEL_HOST_NAME_BYTES;
}

enum keel_status keel_host_list_add(struct keel_host_list *list, const char *name, size_t length, int slots,
                                    struct keel_error *why)
{
    if (!is_name(name, length))
        return keel_fail(why, KEEL_ERR_ARGUMENT, "\"%.*s\" is not a host's name", (int)keel_min(length, 80),
                         name);
    if (list->count == KEEL_MOST_HOSTS || !make_room(list))
        return keel_fail(why, KEEL_ERR_NO_SPACE, "too many hosts; a job can have %d", KEEL_MOST_HOSTS);
    struct keel_host_entry entry = {0};
    memcpy(entry.name, name, length);
    size_t *place = place_of(list, entry.name);
    if (!*place) {
        list->entries[list->count] = entry;
        *place = ++list->count;
    }
    int *total = &list->entries[*place - 1].slots;
    *total = (int)keel_min((uint64_t)*total + (uint64_t)slots, INT_MAX);
    return KEEL_OK;
}

static enum keel_status read_slots(const char *text, int *slots, struct keel_error *why)
{
    if (!keel_parse_count(text, slots) || !*slots)
        return keel_fail(why, KEEL_ERR_ARGUMENT, "\"%.80s\" is not a number of slots, such as 4", text);
    return KEEL_OK;
}

static char *trim(char *text)
{
    text += strspn(text, blanks);
    for (size_t end = strlen(text); end && strchr(blanks, text[end - 1]); end--)
        text[end - 1] = '\0';
    return text;
}

/* Takes out the blanks around each ':' and '='. */
static void close_up(char *text)
{
    char *to = text;
    for (const char *from = text; *from; from++) {
        const char next = from[strspn(from, blanks)];
        if (!strchr(blanks, *from) || !((to > text && strchr(":=", to[-1])) || next == ':' || next == '='))
            *to++ = *from;
    }
    *to = '\0';
}

static bool is_among(const char *word, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!strcasecmp(word, words[i]))
            return true;
    return false;
}

/* One KEY=VALUE after a name. Open MPI takes the most slots as the slots if those are not given. */
static enum keel_status read_property(char *word, int *slots, int *most_slots, struct keel_error *why)
{
    static const char *const slot_keys[] = {"slots", "cpu", "count"}, *const most_keys[] = {"max_slots",
                                                                                            "max-slots"};
    char *value = strchr(word, '=');
    if (!value)
        return keel_fail(why, KEEL_ERR_ARGUMENT,
                         "\"%.80s\" follows a host's name; write one host a line, as NAME:4 or NAME slots=4",
                         word);
    *value++ = '\0';
    if (is_among(word, most_keys, KEEL_COUNT_OF(most_keys)))
        return read_slots(value, most_slots, why);
    if (!is_among(word, slot_keys, KEEL_COUNT_OF(slot_keys)))
        return keel_fail(why, KEEL_ERR_ARGUMENT,
                         "Keel does not know \"%.80s=\"; it takes slots= and max_slots=", word);
    return *slots ? keel_fail(why, KEEL_ERR_ARGUMENT, "the slots are given twice")
                  : read_slots(value, slots, why);
}

/* "NAME", "NAME:4" or "NAME slots=4 max_slots=8". */
static enum keel_status read_entry(struct keel_host_list *list, char *text, struct keel_error *why)
{
    int slots = 0, most_slots = 0;
    char *rest = NULL;
    close_up(text);
    char *name = strtok_r(text, blanks, &rest);
    if (!name)
        return keel_fail(why, KEEL_ERR_ARGUMENT, "a host's name is missing");
    const size_t length = strcspn(name, ":");
    enum keel_status status = name[length] ? read_slots(name + length + 1, &slots, why) : KEEL_OK;
    for (char *word; !status && (word = strtok_r(NULL, blanks, &rest));)
        status = read_property(word, &slots, &most_slots, why);
    if (!status && most_slots && slots > most_slots)
        status = keel_fail(why, KEEL_ERR_ARGUMENT, "slots is more than max_slots");
    return status ? status
                  : keel_host_list_add(list, name, length,
                                       slots        ? slots
                                       : most_slots ? most_slots
                                                    : 1,
                                       why);
}

enum keel_status keel_host_list_parse(struct keel_host_list *list, const char *text, const char *option,
                                      struct keel_error *why)
{
    char *copy = strdup(text), *rest = copy;
    enum keel_status status = copy ? KEEL_OK : keel_fail(why, KEEL_ERR_NO_MEMORY, "out of memory");
    while (rest && !status)
        status = read_entry(list, strsep(&rest, ","), why);
    free(copy);
    return status ? keel_fail(why, status, "%s: %s", option, why->text) : KEEL_OK;
}

/* Makes plain text of what editors save: no byte-order mark, one byte a character, no no-break spaces.
 * Host names are ASCII, so anything else can only be a comment or a mistake. */
static size_t make_plain(char *text, size_t size)
{
    const bool little = size >= 2 && !memcmp(text, "\xff\xfe", 2),
               big = size >= 2 && !memcmp(text, "\xfe\xff", 2);
    size_t made = 0;
    if (little || big) {
        for (size_t at = 2; at + 1 < size; at += 2)
            text[made++] = text[at + little] ? '?' : text[at + big] == '\xa0' ? ' ' : text[at + big];
        return made;
    }
    for (size_t at = 0; at < size; at++) {
        if (size - at >= 3 && !memcmp(text + at, "\xef\xbb\xbf", 3)) {
            at += 2;
        } else if (size - at >= 2 && !memcmp(text + at, "\xc2\xa0", 2)) {
            text[made++] = ' ';
            at++;
        } else {
            text[made++] = text[at];
        }
    }
    return made;
}

static enum keel_status read_lines(struct keel_host_list *list, char *text, size_t size, const char *path,
                                   struct keel_error *why)
{
    bool any = false;
    text[size] = '\0';
    for (size_t at = 0, number = 1; at < size; number++) {
        char *line = text + at;
        const size_t length = strcspn(line, "\r\n");
        if (!line[length] && at + length < size)
            return keel_fail(why, KEEL_ERR_ARGUMENT, "%s, line %zu: this is not text", path, number);
        at += length + 1 + (line[length] == '\r' && line[length + 1] == '\n');
        line[length] = '\0';
        line[strcspn(line, "#\x1a")] = '\0';
        line = trim(line);
        any |= *line != '\0';
        if (*line && read_entry(list, line, why))
            return keel_fail(why, why->status, "%s, line %zu: %s", path, number, why->text);
    }
    return any ? KEEL_OK : keel_fail(why, KEEL_ERR_ARGUMENT, "%s names no host", path);
}

enum keel_status keel_host_list_read(struct keel_host_list *list, const char *path, struct keel_error *why)
{
    FILE *file = fopen(path, "re");
    char *text = file ? malloc(MOST_FILE_BYTES + 1) : NULL;
    const size_t size = text ? fread(text, 1, MOST_FILE_BYTES + 1, file) : 0;
    enum keel_status status;
    if (!text || ferror(file))
        status = keel_fail(why, KEEL_ERR_ARGUMENT, "cannot read the host file %s: %s", path, strerror(errno));
    else if (size > MOST_FILE_BYTES)
        status = keel_fail(why, KEEL_ERR_ARGUMENT, "%s is too large for a host file", path);
    else
        status = read_lines(list, text, make_plain(text, size), path, why);
    if (file)
        fclose(file);
    free(text);
    return status;
}
