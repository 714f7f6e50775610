/* A store as keel resume reads it. The parts are the manifest, and the files of the commons and of the
 * coordinator's state. Images have a target of their own, and pass unseen here. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fuzz.h"
#include "job/stdio/input.h"
#include "job/stdio/lines.h"
#include "job/store/folder.h"
#include "job/store/manifest.h"

static const char *const part_names[] = {"a.commons", "a.state"};

enum keel_status __wrap_keel_image_check(const char *path, const char *stand_ins, char *executable,
                                         size_t executable_bytes, struct keel_error *why)
{
    return KEEL_OK;
}

static void seal_part(json_t *files, const char *name)
{
    struct keel_seal seal;
    const int fd = open(name, O_RDONLY);
    if (fd >= 0 && json_object_get(files, name) && keel_seal_file(fd, KEEL_SEAL_WHOLE, &seal))
        json_object_set_new(files, name, keel_seal_encode(seal));
    keel_close_quietly(fd);
}

/* A document with a content gets its checksums put right. Anything else is written as it is. */
static void write_manifest(struct fuzz_part text)
{
    json_t *envelope = json_loadb(text.bytes, text.size, 0, NULL),
           *content = json_object_get(envelope, "content");
    const char *name;
    json_t *seal, *build = json_object_get(content, "build");
    void *next;
    json_object_foreach_safe(build, next, name, seal)
    {
        if (*name == '/' || strstr(name, ".."))
            json_object_del(build, name);
    }
    for (size_t i = 0; i < KEEL_COUNT_OF(part_names); i++)
        seal_part(json_object_get(content, "files"), part_names[i]);
    if (json_is_object(content) &&
        json_integer_value(json_object_get(envelope, "format")) == KEEL_STORE_FORMAT)
        REQUIRE(!keel_manifest_write(AT_FDCWD, ".", content, false, NULL));
    else
        fuzz_write_file(KEEL_MANIFEST, text.bytes, text.size);
    json_decref(envelope);
}

/* Closing a default store may remove it, but the next input needs the folder. */
int __wrap_rmdir(const char *path)
{
    return 0;
}

static void write_store(struct keel_reader input)
{
    struct fuzz_part part = {0}, manifest = {0};
    fuzz_write_file(KEEL_STORE_LOCK, "", 0);
    fuzz_write_file("a.image.0", "image", strlen("image"));
    const bool any = fuzz_next_part(&input, &manifest);
    for (size_t i = 0; i < KEEL_COUNT_OF(part_names); i++) {
        fuzz_next_part(&input, &part);
        fuzz_confine(part); /* the state may name the file of standard input */
        fuzz_write_file(part_names[i], part.bytes, part.size);
    }
    write_manifest(any ? manifest : (struct fuzz_part){.bytes = ""});
    free(part.bytes);
    free(manifest.bytes);
}

static bool load_streams(struct keel_reader state)
{
    struct keel_lines lines = {0};
    struct keel_buffer shown = {0};
    struct keel_input input;
    struct keel_error why;
    keel_lines_load(&lines, &state);
    keel_lines_rewind(&lines);
    keel_lines_feed(&lines, "\n", 1, &shown);
    keel_input_init(&input, EV_DEFAULT, ".");
    const bool accepted = fuzz_accepted(keel_input_load(&input, &state, &why), &why) && !state.failed;
    keel_input_fini(&input);
    keel_lines_fini(&lines);
    keel_buffer_free(&shown);
    return accepted;
}

static bool load_parts(const struct keel_store *store)
{
    struct keel_error why;
    void *state = NULL;
    size_t size;
    const int commons = memfd_create("commons", 0);
    const bool accepted = fuzz_accepted(keel_store_load_commons(store, commons, &why), &why) &&
                          fuzz_accepted(keel_store_load_state(store, &state, &size, &why), &why) &&
                          load_streams((struct keel_reader){.bytes = state, .size = size});
    free(state);
    close(commons);
    return accepted;
}

bool fuzz_one(const char *bytes, size_t size)
{
    struct keel_store *store;
    struct keel_error why;
    char command[PATH_MAX];
    write_store((struct keel_reader){.bytes = bytes, .size = size});
    if (!fuzz_accepted(keel_store_delegate(".", ".", command, &why), &why) ||
        !fuzz_accepted(keel_store_open(".", ".", &store, &why), &why))
        return false;
    const struct keel_store_info *info = keel_store_info(store);
    REQUIRE(info->job.ranks >= 1 && info->job.ranks <= KEEL_MAX_RANKS && info->job.command[0]);
    REQUIRE(info->checkpoint < INT64_MAX);
    const bool accepted = info->finished || !info->checkpoint || load_parts(store);
    keel_store_close(store, KEEL_STORE_KEPT, 0);
    return accepted;
}

static void take_checkpoint(struct keel_store *store)
{
    struct keel_buffer state = {0};
    struct keel_lines lines = {0};
    keel_lines_feed(&lines, "unfinished", strlen("unfinished"), &state);
    keel_lines_save(&lines, &state);
    keel_input_save(&(struct keel_input){.log = -1, .read_end = -1}, &state);
    int image, commons = memfd_create("commons", 0);
    REQUIRE(keel_write_at(commons, "shared", strlen("shared"), KEEL_MIB));
    REQUIRE(!keel_store_begin(store, NULL) && !keel_store_image_file(store, 0, &image, NULL));
    REQUIRE(keel_write_at(image, "image", strlen("image"), 0) && !close(image));
    REQUIRE(!keel_store_save_commons(store, commons, NULL) && !close(commons));
    REQUIRE(!keel_store_save_state(store, state.bytes, state.size, NULL) && !keel_store_commit(store, NULL));
    keel_lines_fini(&lines);
    keel_buffer_free(&state);
}

static void put_file(struct keel_buffer *seed, const char *name)
{
    char path[PATH_MAX];
    struct keel_buffer file = {0};
    snprintf(path, sizeof path, "made/%s", name);
    keel_buffer_read_file(&file, path);
    fuzz_put_part(seed, file.bytes, file.size, NULL, 0);
    keel_buffer_free(&file);
}

static void seed_store(void)
{
    struct keel_buffer seed = {0};
    put_file(&seed, KEEL_MANIFEST);
    for (size_t i = 0; i < KEEL_COUNT_OF(part_names); i++)
        put_file(&seed, part_names[i]);
    fuzz_seed(&seed);
}

void fuzz_make_seeds(void)
{
    struct keel_store *store;
    const struct keel_store_job job = {.command = (char *[]){"heat", "caf\xe9 100%", NULL},
                                       .environment = (char *[]){"A=1", NULL},
                                       .settings = (char *[]){"--protect=replay", NULL},
                                       .folder = ".",
                                       .ranks = 1};
    REQUIRE(!mkdir("bin", KEEL_PRIVATE_FOLDER));
    fuzz_write_file("bin/keel", "keel", strlen("keel"));
    REQUIRE(!keel_store_create("made", &job, ".", &store, NULL));
    seed_store();
    take_checkpoint(store);
    seed_store();
    keel_store_close(store, KEEL_STORE_FINISHED, 3);
    seed_store();
}
