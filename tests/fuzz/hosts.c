/* Lists of hosts. The first byte says in which form: a host file, --hosts, or Slurm's two variables with a
 * newline between them. */
#include <ctype.h>

#include "fuzz.h"
#include "job/hosts/list.h"

enum { FILE_FORM, OPTION_FORM, SLURM_FORM, FORMS };

/* The C library never frees what setenv is given. */
static const char *slurm_nodes, *slurm_counts;

char *__real_getenv(const char *name);
char *__wrap_getenv(const char *name)
{
    if (strncmp(name, "SLURM_", strlen("SLURM_")) != 0)
        return __real_getenv(name);
    return (char *)(strstr(name, "NODELIST") ? slurm_nodes : strstr(name, "PER_NODE") ? slurm_counts : "1");
}

static enum keel_status parse(struct keel_host_list *list, const char *bytes, size_t size, int form,
                              struct keel_error *why)
{
    if (form == FILE_FORM) {
        fuzz_write_file("hosts", bytes, size);
        return keel_host_list_read(list, "hosts", why);
    }
    char *text = strndup(bytes, size), *rest = text;
    REQUIRE(text);
    if (form == SLURM_FORM) {
        slurm_nodes = strsep(&rest, "\n");
        slurm_counts = rest;
    }
    const enum keel_status status = form == SLURM_FORM ? keel_host_list_from_slurm(list, why)
                                                       : keel_host_list_parse(list, text, "--hosts", why);
    free(text);
    return status;
}

/* A name becomes a word of a launcher's command. */
static void require_harmless(const struct keel_host_entry *entry)
{
    REQUIRE(entry->slots > 0 && entry->name[0] && entry->name[0] != '-');
    for (const char *at = entry->name; *at; at++)
        REQUIRE(isalnum((unsigned char)*at) || strchr("_.-@", *at));
}

bool fuzz_one(const char *bytes, size_t size)
{
    struct keel_host_list list = {0};
    struct keel_error why;
    const bool accepted =
        size && fuzz_accepted(parse(&list, bytes + 1, size - 1, (unsigned char)*bytes % FORMS, &why), &why);
    REQUIRE(list.count <= KEEL_MOST_HOSTS);
    for (size_t i = 0; i < list.count; i++)
        require_harmless(&list.entries[i]);
    keel_host_list_free(&list);
    return accepted;
}

void fuzz_make_seeds(void)
{
    fuzz_seed_text("0\xef\xbb\xbf# a rack\r\nnode1 slots=4 max_slots=8\r\nme@node2.example:2\nnode1\n");
    fuzz_seed_text("1a:4, b : 2,c slots=3");
    fuzz_seed_text("2a[1-3,07],b,rack[1-2]-n[01-04]\n4(x2),3");
}
