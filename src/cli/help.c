/* What --help prints. */
#include <stdio.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/launchers.h"
#include "job/settings_table.h"

enum { WIDTH = 100, INDENT = 8 };

/* Breaks lines between words, and leaves out the marks around code. */
static void print_wrapped(const char *text, int indent)
{
    for (int column = 0; *text; text += strspn(text, " ")) {
        const int length = (int)strcspn(text, " ");
        if (column && column + 1 + length > WIDTH) {
            putchar('\n');
            column = 0;
        }
        column += printf("%*s", column ? 1 : indent, "");
        for (; *text && *text != ' '; text++)
            if (*text != '`')
                column += putchar(*text) != EOF;
    }
    putchar('\n');
}

static void print_setting(const struct keel_setting *setting, bool with_default)
{
    if (setting->name)
        printf("  %s%s%s   (%s", setting->name, setting->value ? " " : "",
               setting->value ? setting->value : "", setting->variable);
    else
        printf("  %s=%s   (a variable only", setting->variable, setting->value ? setting->value : "yes");
    if (setting->standard && with_default)
        printf("; default %s", setting->standard);
    puts(")");
    print_wrapped(setting->help, INDENT);
}

static void print_settings(bool all)
{
    putchar('\n');
    print_wrapped(KEEL_SETTINGS_GRAMMAR, 0);
    for (enum keel_topic topic = 0; topic < KEEL_TOPICS; topic++) {
        int count = 0;
        KEEL_EACH_SETTING(setting) {
            if (setting->topic != topic || (!all && keel_setting_is_fixed(setting)))
                continue;
            if (!count++)
                printf("\n%s:\n", keel_topic_titles[topic]);
            print_setting(setting, all);
        }
    }
}

static void print_foreign_options(void)
{
    puts("\nAs in other launchers:");
    KEEL_EACH_FOREIGN_OPTION(option)
        if (option->meaning != KEEL_FOREIGN_REFUSED) {
            printf("  %s\n", keel_foreign_forms(option, "").text);
            print_wrapped(option->help, INDENT);
        }
}

static void print_examples(const struct keel_command *command)
{
    puts("\nExamples:");
    KEEL_EACH_EXAMPLE(example, command) {
        printf("  %s\n", example->line);
        print_wrapped(example->meaning, INDENT);
    }
}

static void print_command(const struct keel_command *command)
{
    printf("Usage: keel %s %s\n", command->name, command->usage);
    print_wrapped(command->help, INDENT);
    if (command->details) {
        putchar('\n');
        print_wrapped(command->details, 0);
    }
    if (command->options[0].name)
        puts("\nOptions:");
    KEEL_EACH_OPTION(option, command) {
        printf("  %s%s%s%s%s\n", option->alias ? option->alias : "", option->alias ? ", " : "", option->name,
               option->value ? " " : "", option->value ? option->value : "");
        print_wrapped(option->help, INDENT);
    }
    if (command->settings != KEEL_TAKES_NO_SETTINGS)
        print_settings(command->settings == KEEL_TAKES_ALL_SETTINGS);
    if (command == &keel_command_run)
        print_foreign_options();
    print_examples(command);
}

static void print_overview(void)
{
    puts("Usage: keel COMMAND [OPTION...] [ARGUMENT...]\n"
         "       keel --help | --version\n\n" KEEL_SUMMARY "\n\n"
         "Commands, each with its own --help:");
    KEEL_EACH_COMMAND(command)
        printf("  %-12s%s\n", command->name, command->help);
    putchar('\n');
    print_command(&keel_command_run);
}

int keel_cli_help(const struct keel_command *command)
{
    if (command)
        print_command(command);
    else
        print_overview();
    return 0;
}
