/* The checks of building a program, and of one that has been built. The dynamic loader does the looking, as
 * for ldd, so it follows what a rank's would, and the program's own code does not run. */
#include <elf.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/doctor/doctor.h"
#include "job/loader.h"
#include "job/program.h"
#include "job/store/files.h"
#include "job/text.h"

#define DYNAMIC_LOADER "/lib64/ld-linux-x86-64.so.2"
#define REBUILD "use a build for MPICH, or build it again with keelcc, keelcxx or keelfort"
#define MPI_NAME "?(p)mpi?(x|r)_*"
#define IN_NAME_ONLY "?(p)mpi_@(comm_@(spawn|accept|connect|join)|open_port|publish_name|lookup_name)*"

json_t *keel_check_compilers(const struct keel_patient *patient)
{
    static const char in_c[] = "#include <mpi.h>\nint main(void) { return MPI_Finalize(); }";
    static const struct {
        const char *wrapper, *language, *source, *remedy;
    } trials[] = {
        {"keelcc", "c", in_c, "install gcc, or set KEEL_CC; prebuilt programs need no compiler"},
        {"keelcxx", "c++", in_c, "install g++, or set KEEL_CXX, if you build C++"},
        {"keelfort", "f95", "      use mpi_f08\n      call MPI_Finalize\n      end",
         "if you build Fortran, install gfortran, and build Keel with that version of it"},
    };
    for (size_t i = 0; i < KEEL_COUNT_OF(trials); i++) {
        const char *said;
        if (keel_doctor_capture(
                (const char *[]){
                    "/bin/sh", "-c", "printf '%s\\n' \"$3\" | \"$0/bin/$1\" -x \"$2\" - -x none -o /dev/null",
                    patient->prefix, trials[i].wrapper, trials[i].language, trials[i].source, NULL},
                NULL, &said))
            return keel_finding(KEEL_LACKING, trials[i].remedy, "%s cannot build a program: %.*s",
                                trials[i].wrapper, (int)strcspn(said, "\n"), said);
    }
    return keel_finding(KEEL_HEALTHY, NULL, "keelcc, keelcxx and keelfort each built a program");
}

/* The first that a program loads says what it was built for. */
static const struct family {
    const char *library, *mpi;
    bool served;
} families[] = {
    {"libopen-pal.so*", "Open MPI", false},
    {"libmpi.so.@(20|40)", "Open MPI", false},
    {"libmpi_abi.so.1", "the standard binary interface", true},
    {"libkeel.so", "Keel", true},
    {"libmpi?(ch)?(fort|cxx).so.12", "MPICH", true},
    {"libmpi?(ch|_abi|_cray|_ibm|_intel|_gnu*).so*", "another MPI", false},
};

static bool matches(const char *pattern, const char *name)
{
    return !fnmatch(pattern, name, FNM_EXTMATCH | FNM_CASEFOLD);
}

/* The file name that a line of the loader's list begins with. */
static const char *library_in(const char *line, char name[PATH_MAX])
{
    line += strspn(line, "\t");
    snprintf(name, PATH_MAX, "%.*s", (int)strcspn(line, " \n"), line);
    return basename(name);
}

static const struct family *family_of(const char *list, char library[NAME_MAX + 1])
{
    for (const struct family *family = families; family < families + KEEL_COUNT_OF(families); family++)
        for (const char *line = list; (line = strchr(line, '\t')); line++) {
            char name[PATH_MAX];
            snprintf(library, NAME_MAX + 1, "%s", library_in(line, name));
            if (matches(family->library, library))
                return family;
        }
    return NULL;
}

/* Sets of names, as the keys of objects. */
struct needs {
    json_t *found, *hollow; /* names of MPI that Keel has; those of them that only return an error */
    json_t *missing;        /* names of MPI, and libraries */
    json_t *others;         /* other names that nothing has */
};

static void add(json_t *set, const char *name)
{
    json_t *text = keel_json_text(name);
    json_object_set_new(set, json_string_value(text), json_true());
    json_decref(text);
}

static void read_line(struct needs *needs, const char *line, const char *own_files)
{
    char name[PATH_MAX];
    const char *binding = strstr(line, "binding file "), *symbol = binding ? strrchr(binding, '`') : NULL;
    if (strstr(line, " => not found")) {
        add(needs->missing, library_in(line, name));
    } else if (sscanf(line, "undefined symbol: %255[^,\t ]", name) == 1) {
        add(matches(MPI_NAME, name) || matches("__mpi*_MOD_*", name) ? needs->missing : needs->others, name);
    } else if (symbol && strncmp(binding + strlen("binding file "), own_files, strlen(own_files)) != 0 &&
               sscanf(symbol, "`%255[^']", name) == 1 && matches(MPI_NAME, name)) {
        add(needs->found, name);
        if (matches(IN_NAME_ONLY, name))
            add(needs->hollow, name);
    }
}

static enum keel_status find_needs(const struct keel_patient *patient, const char *path, struct needs *needs,
                                   struct keel_error *why)
{
    struct keel_loader loader;
    char *variables[KEEL_LOADER_VARIABLES + 5] = {"LD_TRACE_LOADED_OBJECTS=1", "LD_WARN=1", "LD_BIND_NOW=1",
                                                  "LD_DEBUG=bindings"};
    char own_files[PATH_MAX + 16];
    const char *said;
    if (keel_loader_init(&loader, NULL, why))
        return why->status;
    memcpy(variables + 4, loader.variables, sizeof loader.variables);
    unsetenv("LD_DEBUG_OUTPUT");
    const int status = keel_doctor_capture((const char *[]){DYNAMIC_LOADER, path, NULL}, variables, &said);
    if (status)
        return keel_fail(why, KEEL_ERR_SYSTEM, "the dynamic loader ended with status %d", status);
    snprintf(own_files, sizeof own_files, "%s/lib/libmpi", patient->prefix);
    *needs = (struct needs){json_object(), json_object(), json_object(), json_object()};
    for (char *rest = (char *)said, *line; *said && (line = strsep(&rest, "\n"));)
        read_line(needs, line, own_files);
    return KEEL_OK;
}

static json_t *as_list(json_t *set)
{
    json_t *list = json_array();
    for (void *each = json_object_iter(set); each; each = json_object_iter_next(set, each))
        json_array_append_new(list, json_string(json_object_iter_key(each)));
    return list;
}

struct enumeration {
    char text[KEEL_ERROR_TEXT_BYTES];
};

static struct enumeration enumerate(json_t *set)
{
    enum { MOST_NAMED = 6 };
    struct enumeration names = {""};
    size_t count = 0;
    for (void *each = json_object_iter(set); each && count <= MOST_NAMED;
         each = json_object_iter_next(set, each)) {
        const size_t used = strlen(names.text);
        snprintf(names.text + used, sizeof names.text - used, "%s%s", used ? ", " : "",
                 count++ < MOST_NAMED ? json_object_iter_key(each) : "...");
    }
    return names;
}

static json_t *judge(const char *built, const struct needs *needs)
{
    if (json_object_size(needs->missing))
        return keel_finding(KEEL_FAILED,
                            "put a missing library's folder in LD_LIBRARY_PATH; for a missing name, build it "
                            "again with keelcc",
                            "%s; missing: %s", built, enumerate(needs->missing).text);
    if (json_object_size(needs->others))
        return keel_finding(
            KEEL_LACKING,
            "that is usual for a plug-in; otherwise see which libraries LD_LIBRARY_PATH leads to",
            "%s; Keel has every name of MPI that it needs, but no library has %s", built,
            enumerate(needs->others).text);
    if (json_object_size(needs->hollow))
        return keel_finding(KEEL_LACKING, "if it calls them, start all its programs together, joined by ':'",
                            "%s; every name that it needs is there, but Keel starts and connects no "
                            "processes, so these fail: %s",
                            built, enumerate(needs->hollow).text);
    return keel_finding(KEEL_HEALTHY, NULL, "%s; every name that it needs is there, %zu of them MPI's", built,
                        json_object_size(needs->found));
}

static json_t *check_linked(const struct keel_patient *patient, const char *path)
{
    const char *said, *name = patient->program;
    char library[NAME_MAX + 1], built[PATH_MAX];
    if (keel_doctor_capture((const char *[]){DYNAMIC_LOADER, "--verify", path, NULL}, NULL, &said) % 2 != 0)
        return keel_finding(
            KEEL_FAILED, "build it again with keelcc, and without -static",
            "%s is linked statically, or for another kind of machine, so Keel cannot be its MPI", name);
    keel_doctor_capture((const char *[]){DYNAMIC_LOADER, path, NULL},
                        (char *[]){"LD_TRACE_LOADED_OBJECTS=1", NULL}, &said);
    const struct family *family = family_of(said, library);
    if (!family)
        return keel_finding(KEEL_LACKING,
                            "if it opens one later, as Python does, name the module that needs it; an MPI "
                            "that is linked statically cannot be replaced",
                            "%s loads no MPI library when it starts", name);
    snprintf(built, sizeof built, "%s was built for %s (%s)", name, family->mpi, library);
    json_t *facts = json_pack("{ss}", "mpi", family->mpi);
    struct needs needs = {0};
    struct keel_error why;
    if (!family->served)
        return keel_finding_with(
            keel_finding(KEEL_FAILED, REBUILD, "%s, which Keel cannot stand in for", built), facts);
    if (find_needs(patient, path, &needs, &why))
        return keel_finding_with(keel_finding(KEEL_FAILED, REBUILD, "%s; %s", built, why.text), facts);
    json_object_set_new(facts, "missing", as_list(needs.missing));
    return keel_finding_with(judge(built, &needs), facts);
}

json_t *keel_check_program(const struct keel_patient *patient)
{
    char found[PATH_MAX], path[PATH_MAX], magic[SELFMAG] = "";
    struct keel_error why;
    /* A library need not be executable. The real path gives the loader the right $ORIGIN. */
    const bool runs = !keel_program_find(patient->program, found, &why);
    const int fd =
        realpath(runs ? found : patient->program, path) ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
    if (fd >= 0 && keel_read_at(fd, magic, sizeof magic, 0) && !memcmp(magic, ELFMAG, SELFMAG))
        return check_linked(patient, path);
    if (!runs)
        return keel_finding(KEEL_FAILED, "name a program or a library, by its path", "%s", why.text);
    return keel_finding(KEEL_LACKING, "name the program that it starts",
                        "%s is a script, or cannot be read, so its MPI is unknown", patient->program);
}
