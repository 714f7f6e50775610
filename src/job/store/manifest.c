#include "job/store/manifest.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "job/memory.h"

enum { CHECKSUM_TEXT_BYTES = 17 };

static void spell_checksum(uint64_t checksum, char text[CHECKSUM_TEXT_BYTES])
{
    snprintf(text, CHECKSUM_TEXT_BYTES, "%016" PRIx64, checksum);
}

/* Of a canonical spelling, so that the checksum can stand in the same document. */
static bool checksum_content(const json_t *content, char text[CHECKSUM_TEXT_BYTES])
{
    char *canonical = json_dumps(content, JSON_COMPACT | JSON_SORT_KEYS);
    if (!canonical)
        return false;
    spell_checksum(XXH3_64bits(canonical, strlen(canonical)), text);
    free(canonical);
    return true;
}

enum keel_status keel_manifest_malformed(struct keel_error *why, const char *path)
{
    return keel_fail(why, KEEL_ERR_CORRUPT,
                     "%s/" KEEL_MANIFEST " is corrupt: it does not describe a Keel job", path);
}

static enum keel_status open_envelope(json_t *envelope, const char *path, json_t **content, int *format,
                                      struct keel_error *why)
{
    if (json_unpack(envelope, "{s:i}", "format", format) != 0 || *format < 1)
        return keel_manifest_malformed(why, path);
    if (*format > KEEL_STORE_FORMAT)
        return keel_fail(why, KEEL_ERR_UNSUPPORTED,
                         "the store %s has format %d, which is newer than this Keel's (%d); resume it with "
                         "the Keel that wrote it",
                         path, *format, KEEL_STORE_FORMAT);

    const char *stated;
    char found[CHECKSUM_TEXT_BYTES];
    json_t *inner;
    if (json_unpack(envelope, "{s:s, s:o}", "checksum", &stated, "content", &inner) != 0 ||
        !checksum_content(inner, found))
        return keel_manifest_malformed(why, path);
    if (strcmp(stated, found) != 0)
        return keel_fail(why, KEEL_ERR_CORRUPT, "%s/" KEEL_MANIFEST " is corrupt: its checksum is wrong",
                         path);
    *content = json_incref(inner);
    return KEEL_OK;
}

enum keel_status keel_manifest_read(int folder, const char *path, json_t **content, int *format,
                                    struct keel_error *why)
{
    int fd = openat(folder, KEEL_MANIFEST, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        return keel_fail(why, KEEL_ERR_CORRUPT,
                         "%s/" KEEL_MANIFEST " is missing: it was removed, or the job never started", path);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
    if (!file) {
        keel_close_quietly(fd);
        return keel_fail_file(why, "read", path, KEEL_MANIFEST);
    }
    json_error_t error;
    json_t *envelope = json_loadf(file, JSON_REJECT_DUPLICATES, &error);
    fclose(file);
    if (!envelope)
        return keel_fail(
            why, KEEL_ERR_CORRUPT, "%s/" KEEL_MANIFEST " is %s: it stops being JSON at byte %d", path,
            json_error_code(&error) == json_error_premature_end_of_input ? "truncated" : "corrupt",
            error.position);
    enum keel_status status = open_envelope(envelope, path, content, format, why);
    json_decref(envelope);
    return status;
}

static bool write_draft(int folder, const char *text, bool sync)
{
    int fd = openat(folder, KEEL_MANIFEST_DRAFT, O_WRONLY | O_CREAT | O_CLOEXEC, KEEL_PRIVATE_FILE);
    if (fd < 0)
        return false;
    size_t size = strlen(text);
    if (keel_write_at(fd, text, size, 0) && ftruncate(fd, (off_t)size) == 0 && (!sync || fdatasync(fd) == 0))
        return close(fd) == 0;
    keel_close_quietly(fd);
    return false;
}

/* Where it can, the old manifest becomes the next draft. To free one file and allocate another takes a
 * millisecond or more, which is much of a small checkpoint's pause. */
static bool promote_draft(int folder)
{
    return renameat2(folder, KEEL_MANIFEST_DRAFT, folder, KEEL_MANIFEST, RENAME_EXCHANGE) == 0 ||
           ((errno == ENOENT || errno == EINVAL || errno == ENOSYS) &&
            renameat(folder, KEEL_MANIFEST_DRAFT, folder, KEEL_MANIFEST) == 0);
}

static char *spell_envelope(json_t *content)
{
    char checksum[CHECKSUM_TEXT_BYTES];
    if (!checksum_content(content, checksum))
        return NULL;
    json_t *envelope =
        json_pack("{s:i, s:s, s:O}", "format", KEEL_STORE_FORMAT, "checksum", checksum, "content", content);
    char *text = json_dumps(envelope, JSON_INDENT(1));
    json_decref(envelope);
    return text;
}

enum keel_status keel_manifest_write(int folder, const char *path, json_t *content, bool sync,
                                     struct keel_error *why)
{
    char *text = spell_envelope(content);
    if (!text)
        return keel_fail(why, KEEL_ERR_NO_MEMORY, "no memory for the manifest of %s", path);
    enum keel_status status = KEEL_OK;
    if (!write_draft(folder, text, sync) || !promote_draft(folder)) {
        status = keel_fail_file(why, "write", path, KEEL_MANIFEST);
        unlinkat(folder, KEEL_MANIFEST_DRAFT, 0);
    }
    free(text);
    return status;
}

json_t *keel_seal_encode(struct keel_seal seal)
{
    char checksum[CHECKSUM_TEXT_BYTES];
    spell_checksum(seal.checksum, checksum);
    return json_pack("{s:I, s:s}", "bytes", (json_int_t)seal.bytes, "checksum", checksum);
}

bool keel_seal_decode(json_t *json, struct keel_seal *seal)
{
    json_int_t bytes;
    const char *checksum;
    if (json_unpack(json, "{s:I, s:s}", "bytes", &bytes, "checksum", &checksum) != 0 || bytes < 0)
        return false;
    *seal = (struct keel_seal){.bytes = (uint64_t)bytes, .checksum = strtoull(checksum, NULL, 16)};
    return true;
}

/* JSON holds Unicode, but arguments are bytes: each that is not printable ASCII, and '%', becomes %XX. */
static json_t *encode_text(const char *text)
{
    char *escaped = malloc(3 * strlen(text) + 1);
    if (!escaped)
        return NULL;
    size_t length = 0;
    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++) {
        if (*byte < ' ' || *byte > '~' || *byte == '%')
            length += (size_t)snprintf(escaped + length, sizeof "%XX", "%%%02X", *byte);
        else
            escaped[length++] = (char)*byte;
    }
    json_t *json = json_stringn(escaped, length);
    free(escaped);
    return json;
}

static char *decode_text(const json_t *json)
{
    const char *from = json_string_value(json);
    char *text = from ? keel_needed(malloc(strlen(from) + 1)) : NULL;
    if (!text)
        return NULL;
    size_t length = 0;
    while (*from) {
        if (from[0] == '%' && from[1] && from[2]) {
            text[length++] = (char)strtoul((char[]){from[1], from[2], 0}, NULL, 16);
            from += 3;
        } else {
            text[length++] = *from++;
        }
    }
    text[length] = 0;
    return text;
}

static json_t *encode_list(char *const *list)
{
    json_t *json = json_array();
    for (; list && *list; list++) {
        if (json_array_append_new(json, encode_text(*list)) != 0) {
            json_decref(json);
            return NULL;
        }
    }
    return json;
}

static void free_list(char *const *list)
{
    for (size_t i = 0; list && list[i]; i++)
        free(list[i]);
    free((void *)list);
}

static char **decode_list(const json_t *json)
{
    char **list = json_is_array(json) ? keel_needed(calloc(json_array_size(json) + 1, sizeof *list)) : NULL;
    for (size_t i = 0; list && i < json_array_size(json); i++) {
        list[i] = decode_text(json_array_get(json, i));
        if (!list[i]) {
            free_list(list);
            return NULL;
        }
    }
    return list;
}

json_t *keel_job_encode(const struct keel_store_job *job)
{
    return json_pack("{s:o, s:o, s:i, s:o, s:o}", "command", encode_list(job->command), "folder",
                     encode_text(job->folder), "ranks", job->ranks, "settings", encode_list(job->settings),
                     "environment", encode_list(job->environment));
}

bool keel_job_decode(json_t *json, struct keel_store_job *job)
{
    *job = (struct keel_store_job){
        .command = decode_list(json_object_get(json, "command")),
        .environment = decode_list(json_object_get(json, "environment")),
        .settings = decode_list(json_object_get(json, "settings")),
        .folder = decode_text(json_object_get(json, "folder")),
    };
    return json_unpack(json, "{s:i}", "ranks", &job->ranks) == 0 && job->ranks > 0 &&
           job->ranks <= KEEL_MAX_RANKS && job->command && job->command[0] && job->environment &&
           job->settings && job->folder;
}

void keel_job_free(struct keel_store_job *job)
{
    free_list(job->command);
    free_list(job->environment);
    free_list(job->settings);
    free((void *)job->folder);
}
