/* The reference page, in Markdown. */
#include <ctype.h>
#include <string.h>

#include "cli/manual/manual.h"

static void write_cell(FILE *to, const char *text)
{
    for (; *text; text++)
        fprintf(to, *text == '|' ? "\\%c" : "%c", *text);
}

static void write_form(FILE *to, const char *name, const char *joint, const char *value)
{
    fprintf(to, "`%s%s", name, value ? joint : "");
    write_cell(to, value ? value : "");
    fputc('`', to);
}

static void write_link(FILE *to, const char *page)
{
    if (page)
        fprintf(to, " See [%.*s](%s).", (int)strcspn(page, "."), page, page);
}

static void write_command(FILE *to, const struct keel_command *command)
{
    fprintf(to, "\n### keel %s\n\n    keel %s %s\n\n%c%s.%s%s", command->name, command->name, command->usage,
            toupper((unsigned char)*command->help), command->help + 1, command->details ? " " : "",
            command->details ? command->details : "");
    if (command->settings != KEEL_TAKES_NO_SETTINGS)
        fprintf(to, " Its options are the [settings](#settings)%s.",
                command->settings == KEEL_TAKES_ALL_SETTINGS ? "" : " that are not marked as fixed");
    write_link(to, command->page);
    fputs(command->options[0].name ? "\n\n| option | meaning |\n| --- | --- |\n" : "\n", to);
    KEEL_EACH_OPTION(option, command) {
        fputs("| ", to);
        if (option->alias)
            fprintf(to, "`%s`, ", option->alias);
        write_form(to, option->name, " ", option->value);
        fputs(" | ", to);
        write_cell(to, option->help);
        fputs(" |\n", to);
    }
    fputs("\n| example | meaning |\n| --- | --- |\n", to);
    KEEL_EACH_EXAMPLE(example, command) {
        fputs("| `", to);
        write_cell(to, example->line);
        fputs("` | ", to);
        write_cell(to, example->meaning);
        fputs(" |\n", to);
    }
}

static void write_setting(FILE *to, const struct keel_setting *setting)
{
    fputs("| ", to);
    if (setting->name)
        write_form(to, setting->name, " ", setting->value);
    fputs(" | ", to);
    write_form(to, setting->variable, "=", setting->name ? NULL : setting->value);
    fputs(" | ", to);
    if (setting->standard)
        write_form(to, setting->standard, "", NULL);
    fprintf(to, " | %c", toupper((unsigned char)*setting->help));
    write_cell(to, setting->help + 1);
    fputc('.', to);
    write_cell(to, keel_manual_remarks(setting).text);
    if (keel_setting_is_fixed(setting))
        fputs(" Fixed.", to);
    write_link(to, setting->page);
    fputs(" |\n", to);
}

static void write_foreign_options(FILE *to, bool refused)
{
    fprintf(to, "\n| %s |\n| --- | --- |\n", refused ? "refused | instead" : "option | meaning");
    KEEL_EACH_FOREIGN_OPTION(option)
        if ((option->meaning == KEEL_FOREIGN_REFUSED) == refused) {
            fputs("| ", to);
            write_cell(to, keel_foreign_forms(option, "`").text);
            fputs(" | ", to);
            write_cell(to, option->help);
            fputs(" |\n", to);
        }
}

void keel_manual_write_reference(FILE *to)
{
    fputs(
        "# Reference\n\n"
        "<!-- Written by `make reference` from src/job/settings.c and the commands in src/cli. -->\n\n"
        "Every command and setting of `keel`. `keel COMMAND --help` and `man keel-COMMAND` say the same.\n\n"
        "## Commands\n",
        to);
    KEEL_EACH_COMMAND(command)
        write_command(to, command);
    fputs("\n## Settings\n\n" KEEL_SETTINGS_GRAMMAR "\n\n"
          "A setting marked as fixed cannot be changed when the job is resumed.\n",
          to);
    for (enum keel_topic topic = 0; topic < KEEL_TOPICS; topic++) {
        int count = 0;
        KEEL_EACH_SETTING(setting) {
            if (setting->topic != topic)
                continue;
            if (!count++)
                fprintf(to,
                        "\n### %s\n\n| option | variable | default | meaning |\n| --- | --- | --- | --- |\n",
                        keel_topic_titles[topic]);
            write_setting(to, setting);
        }
    }
    fputs("\n## Options of other launchers\n\n`keel run` takes these of Open MPI and MPICH too, with one "
          "dash or two.\n",
          to);
    write_foreign_options(to, false);
    write_foreign_options(to, true);
}
