/* The man pages, in roff. */
#include <ctype.h>

#include "cli/manual/manual.h"

/* With `marked`, what stands between backquotes is bold. */
static void write_text(FILE *to, const char *text, bool marked)
{
    bool bold = false;
    fputs("\\&", to); /* so that no line begins with a control character */
    for (; *text; text++) {
        if (marked && *text == '`')
            fputs((bold = !bold) ? "\\fB" : "\\fR", to);
        else if (*text == '-' || *text == '\\' || *text == '\'')
            fputs(*text == '-' ? "\\-" : *text == '\\' ? "\\e" : "\\(aq", to);
        else
            fputc(*text, to);
    }
}

static void write_line(FILE *to, const char *text)
{
    write_text(to, text, true);
    fputc('\n', to);
}

static void write_form(FILE *to, const char *name, const char *joint, const char *value)
{
    fputs("\\fB", to);
    write_text(to, name, false);
    fprintf(to, "\\fR%s\\fI", value ? joint : "");
    write_text(to, value ? value : "", false);
    fputs("\\fR", to);
}

static void write_item(FILE *to, const char *name, const char *value, const char *meaning)
{
    fputs(".TP\n", to);
    write_form(to, name, " ", value);
    fputc('\n', to);
    write_line(to, meaning);
}

static void write_setting(FILE *to, const struct keel_setting *setting, bool with_default)
{
    fputs(".TP\n", to);
    if (setting->name) {
        write_form(to, setting->name, " ", setting->value);
        fprintf(to, " (%s)\n", setting->variable);
    } else {
        write_form(to, setting->variable, "=", setting->value);
        fputc('\n', to);
    }
    fputc(toupper((unsigned char)*setting->help), to);
    write_text(to, setting->help + 1, true);
    fputc('.', to);
    write_line(to, keel_manual_remarks(setting).text);
    if (setting->standard && with_default)
        fprintf(to, "The default is \\fB%s\\fR.\n", setting->standard);
}

static void write_settings(FILE *to, bool all)
{
    fputs(".SH OPTIONS\n", to);
    write_line(to, KEEL_SETTINGS_GRAMMAR);
    for (enum keel_topic topic = 0; topic < KEEL_TOPICS; topic++) {
        int count = 0;
        KEEL_EACH_SETTING(setting) {
            if (setting->topic != topic || (!all && keel_setting_is_fixed(setting)))
                continue;
            if (!count++)
                fprintf(to, ".SS %s\n", keel_topic_titles[topic]);
            write_setting(to, setting, all);
        }
    }
}

static void write_foreign_options(FILE *to)
{
    fputs(".SS As in other launchers\n", to);
    KEEL_EACH_FOREIGN_OPTION(option)
        if (option->meaning != KEEL_FOREIGN_REFUSED)
            write_item(to, keel_foreign_forms(option, "").text, NULL, option->help);
}

static void write_command(FILE *to, const struct keel_command *command)
{
    fprintf(to, ".SH NAME\nkeel\\-%s \\- ", command->name);
    write_line(to, command->help);
    fprintf(to, ".SH SYNOPSIS\n.B keel %s\n", command->name);
    write_line(to, command->usage);
    if (command->details) {
        fputs(".SH DESCRIPTION\n", to);
        write_line(to, command->details);
    }
    if (command->options[0].name)
        fputs(".SH OPTIONS\n", to);
    KEEL_EACH_OPTION(option, command) {
        char names[128];
        snprintf(names, sizeof names, "%s%s%s", option->alias ? option->alias : "", option->alias ? ", " : "",
                 option->name);
        write_item(to, names, option->value, option->help);
    }
    if (command->settings != KEEL_TAKES_NO_SETTINGS)
        write_settings(to, command->settings == KEEL_TAKES_ALL_SETTINGS);
    if (command == &keel_command_run)
        write_foreign_options(to);
    fputs(".SH EXAMPLES\n", to);
    KEEL_EACH_EXAMPLE(example, command)
        write_item(to, example->line, NULL, example->meaning);
    fputs(".SH SEE ALSO\n.BR keel (1)\n", to);
}

static void write_overview(FILE *to)
{
    fputs(
        ".SH NAME\nkeel \\- run MPI programs through killed processes and lost hosts\n"
        ".SH SYNOPSIS\n.B keel\nCOMMAND [OPTION...] [ARGUMENT...]\n.br\n.B keel\n\\-\\-help | \\-\\-version\n"
        ".SH DESCRIPTION\n" KEEL_SUMMARY "\n.SH COMMANDS\n",
        to);
    KEEL_EACH_COMMAND(command) {
        fprintf(to, ".TP\n.BR keel\\-%s (1)\n", command->name);
        write_line(to, command->help);
    }
    fputs(".SH SEE ALSO\n.BR keelcc (1),\nand the manual in\n.I share/doc/keel\nof the installation.\n", to);
}

void keel_manual_write_man_page(FILE *to, const struct keel_command *command)
{
    fputs(command ? ".TH KEEL\\-" : ".TH KEEL", to);
    for (const char *letter = command ? command->name : ""; *letter; letter++)
        fputc(toupper((unsigned char)*letter), to);
    fputs(" 1 \"\" \"Keel " KEEL_VERSION "\" \"Keel Manual\"\n.nh\n.ad l\n", to);
    if (command)
        write_command(to, command);
    else
        write_overview(to);
}
