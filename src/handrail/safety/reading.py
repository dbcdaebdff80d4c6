"""Which commands provably only read. Whatever is not listed here may write."""

import re
from itertools import pairwise

from handrail.safety.places import names
from handrail.safety.shell import UNKNOWN, Part, Script

ALWAYS_READ_ONLY = names("""
    : [ basename cat cd cksum cmp column comm cut df diff dirname du echo egrep expand expr false fgrep fold
    free grep head hexdump id join jq ls md5sum nl nproc od paste pgrep ps pwd readlink realpath rev seq
    sha1sum sha256sum sleep stat strings tac tail tr true type uname uptime wc which whoami zcat zgrep
    bzcat netstat pidof pstree sha512sum xzcat
""")
# The options with which a program that otherwise reads would write, or run something.
UNLESS = {
    "find": r"-(delete|ok|okdir|fprint0?|fprintf|fls)$",
    "sort": r"-[a-zA-Z]*o|--(o|co)",
    "rg": r"--(pre|hostname-bin)",
    "tree": r"-[a-zA-Z]*[oR]",
    "file": r"-[a-zA-Z]*C|--co",
    "date": r"-[a-zA-Z]*s|--s|\d+(\.\d+)?$",
    "printf": r"-v",
    "test": r"-v",
    "base64": r"-[a-zA-Z]*o",
    "ss": r"-[a-zA-Z]*[KD]|--(k|di)",
}
SILENT_WRAPPERS = names("env xargs timeout nice command builtin time sh bash eval stdbuf")
HARMLESS_VARIABLE = re.compile(r"(LC_\w+|LANG|TZ|NO_COLOR|COLUMNS)=")
GIT_READS = names("""
    status diff log show blame grep ls-files ls-tree rev-parse rev-list describe shortlog cat-file
    merge-base name-rev show-ref for-each-ref check-ignore count-objects diff-tree diff-index cherry show-branch
""")
_FILTER = r"--(no-)?(contains|merged|points-at)([ =][^-\s]\S*)?|--(sort|format)=\S+"
GIT_LISTINGS = {
    "branch": rf"({_FILTER}|-[arv]+|--(all|remotes|verbose|show-current)|--list( [^-\s]\S*)*| )*",
    "tag": rf"({_FILTER}|-n\d*|(-l|--list)( [^-\s]\S*)*| )*",
    "symbolic-ref": r"(--short |-q )*[\w/]+",
    "remote": r"(-v|get-url \w+)?",
    "stash": r"(list|show)( .*)?",
    "worktree": r"list( .*)?",
    "reflog": r"(show.*|-\d+|-n ?\d+)?",
    "config": r"(--(global|local|show-origin) )*(-l|--list|--get(-all|-regexp)? \S+|[\w-]+\.[\w.-]+)",
}
_ADDRESS = r"([+~]?\d+(~\d+)?|\$|/[^/\\]*(\\.[^/\\]*)*/)"
SED_STEP = rf"({_ADDRESS}(,{_ADDRESS})?)?\s*!?\s*([pdq=]|\{{[pdq=; ]+\}}|s/([^/\\\[]|\\.|\[[^/\]]*\])*/([^/\\]|\\.)*/[gIp\d]*)"
SED_SCRIPT = re.compile(rf"\s*{SED_STEP}\s*(;\s*{SED_STEP}\s*)*;?")
AWK_EFFECTS = re.compile(r"system|getline|@|\bprintf?\b[^}]*[>|]")


def only_reads(script: Script) -> bool:
    return is_plain(script) and all(map(part_only_reads, script.parts))


def descends(part: Part) -> bool:
    """Whether a part that only reads may show what files hold that it does not name."""
    if part.program.endswith(("grep", "diff", "find")):
        return any(re.match(r"-[a-zA-Z]*[rR]|--(dereference-)?recursive|-exec", word) for word in part.words)
    return part.program in ("rg", "xargs") or (part.program == "git" and "grep" in part.words)


def follows_links(part: Part) -> bool:
    return any(re.match(r"-[a-zA-Z]*[RL]|--?follow|--dereference", word) for word in part.words)


def is_plain(script: Script) -> bool:
    """Whether the script does nothing beyond what its parts do."""
    opens_socket = any(UNKNOWN in path or path.startswith(("/dev/tcp", "/dev/udp")) for path in script.reads)
    return script.understood and not (script.writes or script.sets_variables or opens_socket)


def part_only_reads(part: Part) -> bool:
    program, arguments = part.program, part.words[1:]
    if part.words[0] not in (program, f"/bin/{program}", f"/usr/bin/{program}"):
        return False
    if not all(map(HARMLESS_VARIABLE.match, part.variables)):
        return False
    if part.wraps:
        unusual = r"--|-S" if program != "time" else "-[oa]"
        return program in SILENT_WRAPPERS and not (arguments and re.match(unusual, arguments[0]))
    if program in ALWAYS_READ_ONLY:
        return True
    return not any(UNKNOWN in word for word in arguments) and _words_only_read(part)


def _words_only_read(part: Part) -> bool:
    program, arguments = part.program, part.words[1:]
    operands = [word for word in arguments if word == "-" or not word.startswith("-")]
    options = [word for word in arguments if word not in operands]
    match program:
        case _ if program in UNLESS:
            return not any(re.match(UNLESS[program], word) for word in arguments)
        case "uniq" | "xxd":  # a second file is written to
            return len(operands) <= 1 and not re.search(r"\*|\{\}", "".join(operands))
        case "sed":
            is_simple = all(re.fullmatch("-[nErs]+|-[nErs]*e|--quiet", option) for option in options)
            scripts = [word for before, word in pairwise(arguments) if re.fullmatch("-[nErs]*e", before)]
            return is_simple and bool(operands) and all(map(SED_SCRIPT.fullmatch, scripts or operands[:1]))
        case "awk" | "gawk":
            is_simple = all(option.startswith(("-F", "-v")) for option in options)
            return is_simple and not any(
                AWK_EFFECTS.search(re.sub(r'"[^"\\>|]*"', "", word)) for word in arguments
            )
        case "git":
            return _git_only_reads(part)
    return program == "command" and arguments[:1] in (("-v",), ("-V",))


def git_words(part: Part) -> tuple[str, list[str]]:
    """The subcommand and its words, after git's own options. Both are empty for another program."""
    rest = list(part.words[1:]) if part.program == "git" else []
    while rest and rest[0].startswith("-"):
        del rest[: 2 if rest[0] in ("-C", "-c", "--git-dir", "--work-tree", "--namespace") else 1]
    return (rest[0], rest[1:]) if rest else ("", [])


def _git_only_reads(part: Part) -> bool:
    subcommand, rest = git_words(part)
    own_options = {word for word in part.words[: len(part.words) - len(rest)] if word.startswith("-")}
    writes_or_runs = any(re.match(r"--(ou|ext|op)|-\w*O", word) for word in rest)
    if writes_or_runs or own_options - {"-C", "--no-pager", "--version"}:
        return False
    listing = GIT_LISTINGS.get(subcommand)
    return subcommand in GIT_READS or bool(listing and re.fullmatch(listing, " ".join(rest)))
