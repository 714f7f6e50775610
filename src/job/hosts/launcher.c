#include "job/hosts/launcher.h"

#include <stdlib.h>
#include <string.h>
#include <wordexp.h>

#include "base/bits.h"
#include "job/text.h"

/* Words one after the other, each with its NUL. */
static void put_word(struct keel_buffer *words, const char *word)
{
    keel_buffer_append(words, word, strlen(word) + 1);
}

/* One step for each agent, so that losing a host ends no other's. The agent binds its ranks itself. */
static void put_srun(struct keel_buffer *words, const char *host, char *const *command)
{
    static const char *const options[] = {"--nodes=1",  "--ntasks=1", "--ntasks-per-node=1",
                                          "--whole",    "--overlap",  "--cpu-bind=none",
                                          "--mpi=none", "--quiet",    "--nodelist"};
    for (size_t i = 0; i < KEEL_COUNT_OF(options); i++)
        put_word(words, options[i]);
    put_word(words, host);
    for (; *command; command++)
        put_word(words, *command);
}

static void put_ssh(struct keel_buffer *words, const char *host, char *const *command)
{
    put_word(words, host);
    keel_buffer_append(words, "exec", 4);
    for (; *command; command++) {
        keel_buffer_append(words, " ", 1);
        keel_put_shell_word(words, *command);
    }
    put_word(words, "");
}

static char **as_vector(const struct keel_buffer *words)
{
    size_t count = 0;
    for (size_t at = 0; at < words->size; at++)
        count += !words->bytes[at];
    char **vector = words->failed ? NULL : malloc((count + 1) * sizeof *vector + words->size);
    if (!vector)
        return NULL;
    char *word = memcpy(vector + count + 1, words->bytes, words->size);
    for (size_t i = 0; i < count; word += strlen(word) + 1)
        vector[i++] = word;
    vector[count] = NULL;
    return vector;
}

enum keel_status keel_launcher_words(const char *launcher, bool in_slurm, const char *host,
                                     char *const *command, char ***words, struct keel_error *why)
{
    /* Nobody is there to answer ssh's questions, and a dead host must not take minutes to show. */
    if (!launcher)
        launcher = in_slurm ? "srun" : "ssh -x -T -o BatchMode=yes -o ConnectTimeout=8";
    wordexp_t split;
    const int failure = wordexp(launcher, &split, WRDE_NOCMD);
    if (failure || !split.we_wordc) {
        if (!failure)
            wordfree(&split);
        return keel_fail(why, KEEL_ERR_ARGUMENT,
                         "--launcher \"%s\" is not a plain command, such as \"ssh -p 2222\"", launcher);
    }
    struct keel_buffer all = {0};
    for (size_t i = 0; i < split.we_wordc; i++)
        put_word(&all, split.we_wordv[i]);
    (strcmp(basename(split.we_wordv[0]), "srun") ? put_ssh : put_srun)(&all, host, command);
    *words = as_vector(&all);
    keel_buffer_free(&all);
    wordfree(&split);
    return *words ? KEEL_OK : keel_fail(why, KEEL_ERR_NO_MEMORY, "the coordinator is out of memory");
}
