/* The options of Open MPI's and MPICH's launchers that are not just other names for Keel's settings. */
#ifndef KEEL_CLI_LAUNCHERS_H
#define KEEL_CLI_LAUNCHERS_H

#include <stddef.h>

enum keel_foreign_meaning {
    KEEL_FOREIGN_FOLDER,
    KEEL_FOREIGN_OWN_VARIABLE,
    KEEL_FOREIGN_VARIABLE,
    KEEL_FOREIGN_EXPORT,
    KEEL_FOREIGN_MAPPING,
    KEEL_FOREIGN_SETTING,
    KEEL_FOREIGN_NOTHING,
    KEEL_FOREIGN_REFUSED,
};

enum { KEEL_MOST_FOREIGN_NAMES = 6 };

struct keel_foreign_option {
    const char *names[KEEL_MOST_FOREIGN_NAMES]; /* each is taken with one dash or two */
    const char *value;                          /* as the help shows it, or NULL */
    enum keel_foreign_meaning meaning;
    const char *setting; /* of KEEL_FOREIGN_SETTING: the option of keel run that it stands for */
    const char *help;    /* of one that is refused: what to do instead */
};

/* Ends with a row that has no names. */
extern const struct keel_foreign_option keel_foreign_options[];

#define KEEL_EACH_FOREIGN_OPTION(option) \
    for (const struct keel_foreign_option *(option) = keel_foreign_options; (option)->names[0]; (option)++)

/* By any of its names, up to any '='. NULL if there is none. */
const struct keel_foreign_option *keel_foreign_option_named(const char *word);

/* Its names and its value for the help, each name between `marks`. */
struct keel_foreign_forms {
    char text[256];
};

struct keel_foreign_forms keel_foreign_forms(const struct keel_foreign_option *option, const char *marks);

#endif
