/* The rows of the table in settings.c, for what reads settings and what explains them. */
#ifndef KEEL_JOB_SETTINGS_TABLE_H
#define KEEL_JOB_SETTINGS_TABLE_H

#include "job/settings.h"
#include "job/spelling.h"

/* A comment gives the type of the member of struct keel_settings. */
enum keel_setting_kind {
    KEEL_SETTING_COUNT,  /* int, from `least` to `most` */
    KEEL_SETTING_CHOICE, /* int: the index among the words of `value` */
    KEEL_SETTING_NAME,   /* const char *: one of the words of `value` */
    KEEL_SETTING_SIZE,   /* uint64_t bytes, at least `least`, or KEEL_AUTOMATIC */
    KEEL_SETTING_TIME,   /* uint64_t ns, likewise */
    KEEL_SETTING_PATH,   /* const char *, never empty */
    KEEL_SETTING_TEXT,   /* const char * */
    KEEL_SETTING_FLAG,   /* bool; the option stands alone, and has no `value` */
    KEEL_SETTING_DRILL,
};

/* The headings under which settings are explained. */
enum keel_topic {
    KEEL_TOPIC_JOB,
    KEEL_TOPIC_PROTECTION,
    KEEL_TOPIC_HOSTS,
    KEEL_TOPIC_COLLECTIVES,
    KEEL_TOPIC_WATCHING,
    KEEL_TOPICS
};

enum { KEEL_MOST_ALIASES = 4 };

struct keel_setting {
    const char *name; /* NULL for a setting that has only its variable */
    const char *aliases[KEEL_MOST_ALIASES];
    const char *variable;
    enum keel_topic topic;
    enum keel_setting_kind kind;
    size_t offset;        /* in struct keel_settings; 0 if only the ranks read it */
    const char *value;    /* as the help shows it; choices are joined by bars */
    const char *standard; /* the default, as a user would write it, or NULL */
    uint64_t least, most;
    size_t opposite; /* of a flag: the offset of another, which it turns off */
    bool fixed;      /* for the life of the job, through any resume */
    bool lasting;    /* remembered by the store */
    /* Once checked, it is put in `variable` for the ranks of every host: a flag as 1 or 0, and the default
     * not at all. Their images hold it, so it is fixed too. */
    bool for_ranks;
    const char *help;    /* one line, with no capital and no full stop */
    const char *details; /* sentences for the reference and the man page, with `code` marked; or NULL */
    const char *page;    /* where under docs/ there is more, or NULL */
};

#define KEEL_SETTINGS_GRAMMAR                                                                               \
    "Options are written `--name value` or `--name=value`, and override their variables. Sizes are in "     \
    "powers of 1024 (`256M`, `1.5G`). Times have a unit (`500ms`, `10s`, `5m`, `1h`), or are seconds. The " \
    "variable of an option that has no value takes `yes` or `no`."

/* Ends with a row that has no variable. */
extern const struct keel_setting keel_settings_table[];
extern const char *const keel_topic_titles[KEEL_TOPICS];

#define KEEL_EACH_SETTING(setting) \
    for (const struct keel_setting *(setting) = keel_settings_table; (setting)->variable; (setting)++)

/* By its name or an alias, up to any '='. NULL if there is none. */
const struct keel_setting *keel_setting_named(const char *word);

void keel_settings_offer_names(struct keel_guess *guess);

static inline bool keel_setting_is_fixed(const struct keel_setting *setting)
{
    return setting->fixed || setting->for_ranks;
}

#endif
