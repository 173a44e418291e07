"""`soup-tui completion SHELL`: a shell script that calls back here for the words that may come next."""

from importlib import import_module

from soup_tui.cli.main import COMMANDS
from soup_tui.cli.parser import Parser
from soup_tui.engine.command.catalog import data_verbs, find_command, load_operation, top_level_verbs

# Where there is no word to offer, each script lets the shell offer files.
_BASH = """_soup_tui() {
    local IFS=$'\\n'
    COMPREPLY=($(soup-tui completion bash -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null))
    if ((COMP_CWORD == 1)); then COMPREPLY+=($(compgen -f -- "$2")); fi
}
complete -o default -o filenames -F _soup_tui soup-tui"""
_SCRIPTS = {
    "bash": _BASH,
    "zsh": """_soup_tui() {
    local -a found=(${(f)"$(soup-tui completion zsh -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
    compadd -a found
    if ((!$#found || CURRENT == 2)); then _files; fi
}
compdef _soup_tui soup-tui""",
    "fish": "complete -c soup-tui -a '(soup-tui completion fish -- "
    "(commandline -opc)[2..] (commandline -ct | string collect -a))'",
}


def parser() -> Parser:
    result = Parser(
        "soup-tui completion",
        "Print a script that completes commands, flags and choices.\n\n"
        'For bash or zsh, add this to its rc file: eval "$(soup-tui completion bash)"\n'
        "For fish: soup-tui completion fish | source",
    )
    result.add_argument("shell", choices=_SCRIPTS, help="The shell.")
    return result


def parser_of(words: list[str]) -> Parser:
    """The parser of the command that these words begin with."""
    from soup_tui.cli.operation_command import operation_parser

    command = words[0] if words and words[0] in COMMANDS else "app"
    if name := top_level_verbs().get(command):
        return operation_parser(load_operation(name))
    if words[:2] == ["runs", "compare"]:
        return operation_parser(load_operation("compare_runs"))
    if command == "data" and (found := find_command(words[1:])):
        name, _ = found
        return operation_parser(load_operation(name))
    command_parser: Parser = import_module(f"soup_tui.cli.{command}").parser()
    return command_parser


def _candidates(earlier_words: list[str], word: str) -> list[str]:
    if not word.startswith("-"):
        if not earlier_words:
            return list(COMMANDS)
        if earlier_words == ["data"]:
            return list(data_verbs())
    previous = earlier_words[-1] if earlier_words else ""
    return parser_of(earlier_words).completions(previous, word)


def main(arguments: list[str]) -> int:
    # A script calls back as `completion SHELL -- WORD ...`, where the last word is the one being typed.
    if len(arguments) > 2 and arguments[1] == "--":
        *earlier_words, word = arguments[2:]
        print(*(each for each in _candidates(earlier_words, word) if each.startswith(word)), sep="\n")
    else:
        print(_SCRIPTS[parser().parse_args(arguments).shell])
    return 0
