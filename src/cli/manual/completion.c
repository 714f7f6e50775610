/* Completion for bash. The tables become a function that lists, for a command, "OPTION" for each option that
 * stands alone and "OPTION=VALUE" for each other, with the value as the help shows it. */
#include "cli/manual/manual.h"

static const char completer[] =
    "_keel() {\n"
    "    local word=${COMP_WORDS[COMP_CWORD]} command=${COMP_WORDS[1]} words='' value='' forms form i\n"
    "    COMPREPLY=()\n"
    "    if ((COMP_CWORD == 1)) || [[ $command == help ]]; then\n"
    "        mapfile -t COMPREPLY < <(compgen -W \"$(_keel_commands)\" -- \"$word\")\n"
    "        return\n"
    "    fi\n"
    "    mapfile -t forms < <(_keel_options \"$command\")\n"
    "    for ((i = 2; i < COMP_CWORD; i++)); do\n"
    "        if [[ -n $value ]]; then\n"
    "            [[ ${COMP_WORDS[i]} == = ]] || value=''\n"
    "        elif [[ ${COMP_WORDS[i]} == [@:=] ]]; then\n"
    "            ((++i)) # bash cuts a value there\n"
    "        elif [[ ${COMP_WORDS[i]} == -- || ($command == run && ${COMP_WORDS[i]} != -*) ]]; then\n"
    "            return # the rest is the program's\n"
    "        else\n"
    "            for form in \"${forms[@]}\"; do\n"
    "                [[ $form != \"${COMP_WORDS[i]}\"=* ]] || value=${form#*=}\n"
    "            done\n"
    "        fi\n"
    "    done\n"
    "    if [[ $value == *'|'* ]]; then\n"
    "        words=${value//|/ } word=${word#=}\n"
    "    elif [[ -z $value && $word == -* ]]; then\n"
    "        words=\"${forms[*]%%=*} --help\"\n"
    "    fi\n"
    "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$word\")\n"
    "}\n\n"
    "complete -o default -F _keel keel\n";

static void write_form(FILE *to, const char *name, const char *value)
{
    if (name)
        fprintf(to, " \\\n        '%s%s%s'", name, value ? "=" : "", value ? value : "");
}

static void write_options(FILE *to, const struct keel_command *command)
{
    fprintf(to, "    %s) printf '%%s\\n'", command->name);
    KEEL_EACH_OPTION(option, command) {
        write_form(to, option->name, option->value);
        write_form(to, option->alias, option->value);
    }
    KEEL_EACH_SETTING(setting) {
        if (command->settings == KEEL_TAKES_NO_SETTINGS ||
            (command->settings == KEEL_TAKES_UNFIXED_SETTINGS && keel_setting_is_fixed(setting)))
            continue;
        write_form(to, setting->name, setting->value);
        /* Other launchers' spellings with two dashes would only crowd the list. */
        for (size_t i = 0; i < KEEL_MOST_ALIASES && setting->aliases[i]; i++)
            if (setting->aliases[i][1] != '-')
                write_form(to, setting->aliases[i], setting->value);
    }
    KEEL_EACH_FOREIGN_OPTION(option)
        if (command == &keel_command_run && option->meaning != KEEL_FOREIGN_REFUSED)
            write_form(to, option->names[0], option->value);
    fputs(" ;;\n", to);
}

void keel_manual_write_completion(FILE *to)
{
    fputs("# Completion of keel " KEEL_VERSION
          " for bash.\n# shellcheck shell=bash\n\n_keel_commands() {\n    echo",
          to);
    KEEL_EACH_COMMAND(command)
        fprintf(to, " %s", command->name);
    fputs(" --help --version\n}\n\n_keel_options() {\n    case $1 in\n", to);
    KEEL_EACH_COMMAND(command)
        write_options(to, command);
    fprintf(to, "    esac\n}\n\n%s", completer);
}
