/* The command line of keel run and mpiexec, as words with a NUL between them. What is accepted must come back
 * the same from the form in which a store remembers it. */
#include "cli/mpiexec.h"
#include "fuzz.h"
#include "job/settings.h"

int __wrap_setenv(const char *name, const char *value, int replace)
{
    return 0;
}

static void require_lasting(const struct keel_settings *settings)
{
    struct keel_lasting_settings first, second;
    struct keel_settings again;
    struct keel_error why;
    char *const *words = first.options;
    keel_settings_init(&again);
    REQUIRE(keel_settings_write_lasting(settings, &first));
    REQUIRE(keel_settings_read_options(&again, &words, &why) == KEEL_OK && !*words);
    REQUIRE(keel_settings_write_lasting(&again, &second));
    for (size_t i = 0; first.options[i]; i++)
        REQUIRE(second.options[i] && !strcmp(first.options[i], second.options[i]));
    keel_settings_free_lasting(&first);
    keel_settings_free_lasting(&second);
    keel_settings_fini(&again);
}

static bool read_settings(char *const *words)
{
    struct keel_settings settings;
    struct keel_error why;
    keel_settings_init(&settings);
    const bool accepted = fuzz_accepted(keel_settings_read_options(&settings, &words, &why), &why) &&
                          fuzz_accepted(keel_settings_check(&settings, &why), &why) &&
                          fuzz_accepted(keel_settings_check_drills(&settings, &why), &why);
    if (accepted) {
        REQUIRE(settings.ranks >= 1 && settings.ranks <= KEEL_MAX_RANKS);
        require_lasting(&settings);
    }
    keel_settings_fini(&settings);
    return accepted;
}

bool fuzz_one(const char *bytes, size_t size)
{
    char **words = calloc(size + 1, sizeof *words);
    REQUIRE(words);
    for (size_t at = 0, count = 0; at < size; at += strlen(words[count++]) + 1)
        REQUIRE(words[count] = strndup(bytes + at, size - at));
    struct keel_command_line line;
    struct keel_error why;
    const bool accepted =
        fuzz_accepted(keel_command_line_init(&line, words, &why), &why) && read_settings(line.words);
    keel_command_line_fini(&line);
    for (char **word = words; *word; word++)
        free(*word);
    free(words);
    return accepted;
}

static void seed_line(const char *line)
{
    struct keel_buffer seed = {0};
    for (; *line; line++)
        keel_buffer_append(&seed, *line == ' ' ? "" : line, 1);
    fuzz_seed(&seed);
}

void fuzz_make_seeds(void)
{
    struct keel_settings settings;
    struct keel_lasting_settings lasting;
    struct keel_buffer seed = {0};
    keel_settings_init(&settings);
    REQUIRE(keel_settings_write_lasting(&settings, &lasting));
    for (char **option = lasting.options; *option; option++)
        keel_buffer_append(&seed, *option, strlen(*option) + 1);
    keel_settings_free_lasting(&lasting);
    fuzz_seed(&seed);
    seed_line("-n 4 --log-limit 1.5GiB --checkpoint-every=500ms --kill 2@1.5s --store s --events e -- a b");
    seed_line("--hosts a:2,b:2 --spare c --launcher ssh --transport ucx --host-timeout 2s --bind-to none a");
    seed_line("-np 2 -env A 1 -wdir d a x : -n 3 -x B=2 -genv C 3 --oversubscribe b");
}
