/* Puts Keel in MPICH's place. The launcher names this library in LD_AUDIT, so that the dynamic loader asks it
 * about each library before any search: whatever a program's RPATH says, and in a dlopen by path too.
 * See rtld-audit(7). The loader holds its lock during each call. */
#include <limits.h>
#include <link.h>

#include "mpi/loader/bare.h"
#include "rank/audit.h"
#include "rank/link.h"

#define EXPORTED __attribute__((visibility("default")))
#define CXX_LIBRARY "libmpicxx.so.12"

static const struct stand_in {
    const char *name;    /* up to the version */
    const char *version; /* the one that Keel is compatible with */
    const char *file;
} stand_ins[] = {
    {"libmpi.so", ".12", "libmpi.so.12"},           {"libmpich.so", ".12", "libmpi.so.12"},
    {"libmpi_abi.so", ".1", "libmpi_abi.so.1"},     {"libmpifort.so", ".12", "libmpifort.so.12"},
    {"libmpichfort.so", ".12", "libmpifort.so.12"}, {"libmpicxx.so", ".12", CXX_LIBRARY},
    {"libmpichcxx.so", ".12", CXX_LIBRARY},         {KEEL_RANK_LIBRARY, "", KEEL_RANK_LIBRARY},
};

/* Copies, since a program may write over its first environment. */
static char libraries[PATH_MAX], agent[NAME_MAX], rank[sizeof "2147483647"];

static void copy_variable(char *const *environment, const char *assignment, char *value, size_t size)
{
    for (; *environment && !*value; environment++) {
        const char *found = keel_bare_after(*environment, assignment);

        if (found)
            keel_bare_append(value, size, found);
    }
}

__attribute__((constructor)) static void read_environment(int argc, char **argv, char **environment)
{
    (void)argc;
    (void)argv;
    copy_variable(environment, KEEL_ENV_LIBRARIES "=", libraries, sizeof libraries);
    copy_variable(environment, KEEL_ENV_AGENT "=", agent, sizeof agent);
    copy_variable(environment, KEEL_ENV_RANK "=", rank, sizeof rank);
}

static const char *base_name(const char *path)
{
    const char *base = path;

    for (; *path; path++)
        if (*path == '/')
            base = path + 1;
    return base;
}

/* Whether `base` is the library's name alone, or with its version, or with a longer form of that. */
static bool matches(const char *base, const char *name, const char *version)
{
    const char *rest = keel_bare_after(base, name);

    if (!rest || !*rest)
        return rest != NULL;
    rest = keel_bare_after(rest, version);
    return rest && (!*rest || *rest == '.');
}

/* Whether the object names anything in the namespace MPI, the C++ classes that MPI 3.0 removed. */
static bool uses_cxx_classes(const struct link_map *object)
{
    ElfW(Addr) strings = 0, size = 0;

    for (const ElfW(Dyn) *entry = object->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == DT_STRTAB)
            strings = entry->d_un.d_ptr;
        else if (entry->d_tag == DT_STRSZ)
            size = entry->d_un.d_val;
    }
    /* glibc has added the load address already, unless the dynamic section is read-only. */
    const char *text = (const char *)(strings < object->l_addr ? strings + object->l_addr : strings);
    for (size_t i = 0; i < size; i++)
        if (keel_bare_after(text + i, "N3MPI") || keel_bare_after(text + i, "NK3MPI"))
            return true;
    return false;
}

/* Lest each rank run alone, as a job of one. */
static _Noreturn void refuse(const struct link_map *asker, const char *library)
{
    /* These are the sonames of Open MPI since 2.0. */
    bool open_mpi = keel_bare_after(library, "libmpi.so.20") || keel_bare_after(library, "libmpi.so.40");
    static char reason[KEEL_ERROR_TEXT_BYTES];
    const char *const parts[] = {
        *asker->l_name ? base_name(asker->l_name) : "the program",
        open_mpi ? " was built for Open MPI (it loads " : " was built for another MPI (it loads ",
        library,
        "), which Keel cannot stand in for; use a build for MPICH, or build it again with keelcc",
    };

    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        keel_bare_append(reason, sizeof reason, parts[i]);
    keel_bare_abort(agent, rank, reason);
}

EXPORTED unsigned int la_version(unsigned int version)
{
    return version < LAV_CURRENT ? version : LAV_CURRENT;
}

/* The prototype is glibc's. NOLINTNEXTLINE(readability-non-const-parameter) */
EXPORTED char *la_objsearch(const char *name, uintptr_t *cookie, unsigned int flag)
{
    static char path[PATH_MAX + NAME_MAX];
    const struct link_map *asker = (const struct link_map *)*cookie;
    const char *base = base_name(name);

    if (flag != LA_SER_ORIG || !*libraries)
        return (char *)name;

    for (const struct stand_in *each = stand_ins; each < stand_ins + sizeof stand_ins / sizeof *each;
         each++) {
        if (!matches(base, each->name, each->version))
            continue;
        /* Keel has no such classes, but those of MPICH work on top of it. */
        if (keel_bare_after(each->file, CXX_LIBRARY) && uses_cxx_classes(asker))
            break;
        path[0] = '\0';
        keel_bare_append(path, sizeof path, libraries);
        keel_bare_append(path, sizeof path, "/");
        keel_bare_append(path, sizeof path, each->file);
        return path;
    }
    if (*agent && (keel_bare_after(base, "libmpi.so.") || keel_bare_after(base, "libmpich.so.") ||
                   keel_bare_after(base, "libmpi_abi.so.")))
        refuse(asker, base);
    return (char *)name;
}
