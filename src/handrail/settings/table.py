"""Every setting, once: its file key, its variable and flag, its type, its default and its help."""

import functools
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import Meta, Struct

from handrail.project.identity import project_folder, state_folder
from handrail.settings.copied import Copied

if TYPE_CHECKING:
    from handrail.settings.foreign import Omission
    from handrail.settings.foreign.hooks import HookCommand

Mode = Literal["read-only", "ask", "auto", "full"]
Protocol = Literal["openai", "responses", "anthropic", "ollama", "text"]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
DEFAULT_EFFORT = "default"
"""What a user picks for the model's own default."""
Standing = Literal["trusted", "new", "changed", "unknown", "weakened"]
"""Of a project's file. `changed` has its trusted version in force; `unknown` changed too, but that version is lost."""
Count = Annotated[int, Meta(gt=0)]
Amount = Annotated[float, Meta(gt=0)]
Port = Annotated[int, Meta(gt=0, lt=65536)]
NO_FLAG = ""
MOST_ATTEMPTS = 16


def about(text: str, *flags: str, metavar: str = "") -> Meta:
    """A setting's help. With no `flags` it is `--its-name`; `NO_FLAG` gives it none."""
    return Meta(description=text, extra={"flags": flags, "metavar": metavar})


class Price(Struct, frozen=True, forbid_unknown_fields=True):
    """Dollars for a million tokens. Cached input costs as much as other input unless given."""

    input: Annotated[float, Meta(ge=0)]
    output: Annotated[float, Meta(ge=0)]
    cached: Annotated[float, Meta(ge=0)] | None = None


class OwnProvider(Struct, frozen=True, forbid_unknown_fields=True):
    """A gateway or server of the user's, used as `-m NAME/MODEL`."""

    base_url: str
    protocol: Protocol = "openai"
    api_key: str = ""
    key_variable: str = ""
    model: str = ""
    context_window: Count | None = None
    price: Price | None = None
    headers: dict[str, str] = {}
    extra_body: dict[str, Any] = {}


class Options(Struct, frozen=True, kw_only=True):
    """What a user can set. The variable is `HANDRAIL_` and the name in capitals."""

    # The model
    model: Annotated[str, about("provider/name, a bare name with --base-url, or local.", "-m", "--model")] = (
        ""
    )
    base_url: Annotated[str, about("The API's address, as its vendor's SDK takes it.", metavar="URL")] = ""
    protocol: Annotated[Protocol | None, about("The wire protocol; openai is Chat Completions.")] = None
    api_key: Annotated[str, about("The key. It has no flag, which other users could see.", NO_FLAG)] = ""
    effort: Annotated[Effort | None, about("How hard the model reasons; its own default if unset.")] = None
    max_tokens: Annotated[Count | None, about("Tokens in one reply.")] = None
    context_window: Annotated[Count | None, about("The model's window in tokens, where it is not known.")] = (
        None
    )
    retries: Annotated[int, Meta(ge=0), about("How often a failed request is sent again.")] = 6
    stall_timeout: Annotated[Amount, about("Seconds of silence that count as a failed request.")] = 300
    price: Annotated[Price | None, about("Dollars per million tokens: input, output, cached.")] = None
    headers: Annotated[dict[str, str], about("More HTTP headers for the model.", NO_FLAG)] = {}
    extra_body: Annotated[dict[str, Any], about("More request fields, such as temperature.")] = {}
    providers: Annotated[dict[str, OwnProvider], about("Providers of your own, by name.", NO_FLAG)] = {}
    prompt_size: Annotated[
        Literal["auto", "full", "compact", "minimal"],
        about(
            "The prompt and tools: compact is for small models, and minimal has only bash and edit.",
            "--prompt-size",
            "--profile",
        ),
    ] = "auto"

    # Limits
    max_steps: Annotated[Count, about("Model requests in one turn.")] = 100
    max_cost: Annotated[Amount | None, about("Dollars in one turn.")] = None

    # Safety
    mode: Annotated[Mode | None, about("What runs unasked: auto, but ask when started in ~ or /.")] = None
    network: Annotated[bool, about("Let commands, fetch and the browser reach the network.")] = False
    host_ports: Annotated[
        tuple[Port, ...], about("Loopback ports that commands may reach.", "--host-port", metavar="N")
    ] = ()
    add_dirs: Annotated[tuple[Path, ...], about("More folders to work in.", "--add-dir", metavar="DIR")] = ()
    read_dirs: Annotated[tuple[Path, ...], about("More folders to read.", "--read-dir", metavar="DIR")] = ()
    allow: Annotated[
        tuple[str, ...], about("Calls that need no approval: bash(make *).", metavar="RULE")
    ] = ()
    deny: Annotated[tuple[str, ...], about("Calls that never run: read(secrets/**).", metavar="RULE")] = ()
    exempt: Annotated[
        tuple[str, ...],
        about("Deny rules that builds, tests and git may pass: read(node_modules/**).", metavar="RULE"),
    ] = ()
    pass_env: Annotated[
        tuple[str, ...], about("Secret variables that commands may see.", metavar="NAME")
    ] = ()
    sandbox: Annotated[
        Literal["auto", "bubblewrap", "landlock", "seatbelt", "none"], about("The sandbox; auto is the best.")
    ] = "auto"
    cache_limit: Annotated[
        Count, about("What the projects' own package caches may hold, such as 5GB.", metavar="SIZE")
    ] = 10_000_000_000

    # Work
    check: Annotated[
        tuple[str, ...], about("Must pass before a change is done; auto finds it.", metavar="CMD")
    ] = ()
    check_timeout: Annotated[Amount, about("Seconds that one check may take.")] = 600
    junit: Annotated[
        tuple[str, ...], about("JUnit XML files that the checks write, or globs.", metavar="FILE")
    ] = ()
    compare: Annotated[bool, about("Also run checks on copies of the earlier files, as proof.")] = True
    worktree: Annotated[
        str, about("Work in a lasting copy of the workspace.", "-w", "--worktree", metavar="NAME")
    ] = ""
    checkpoints: Annotated[bool, about("Keep checkpoints, so that turns can be undone.")] = True
    checkpoint_limit: Annotated[
        Count, about("What a checkpoint may copy beyond what git holds, such as 500MB.", metavar="SIZE")
    ] = 1_000_000_000
    keep_jobs: Annotated[bool, about("Leave servers and other jobs running at exit.")] = False
    encodings: Annotated[
        tuple[str, ...],
        about(
            "Preferred for files that are not UTF-8; a single one is obeyed.", "--encoding", metavar="NAME"
        ),
    ] = ()
    chromium: Annotated[str, about("The browser tool's Chromium, if not on PATH.", metavar="FILE")] = ""
    setup: Annotated[str, about("Installs dependencies before a bot or batch task.", metavar="CMD")] = ""
    hooks: Annotated[
        dict[str, Any], about("Commands that run at events, as in Claude Code's settings.", NO_FLAG)
    ] = {}

    # The user
    language: Annotated[
        Literal["auto", "en", "zh-CN"], about("The language that handrail speaks; auto follows the locale.")
    ] = "auto"

    # Attempts
    attempts: Annotated[
        int,
        Meta(gt=0, le=MOST_ATTEMPTS),
        about("Do each task N times, in copies, and apply the best proven one.", metavar="N"),
    ] = 1
    attempt_models: Annotated[
        tuple[str, ...], about("Models that the attempts get in turn.", "--attempt-model", metavar="MODEL")
    ] = ()
    attempts_in_turn: Annotated[bool, about("Run attempts one by one, and stop at the first proven one.")] = (
        False
    )

    bell: Annotated[bool, about("Ring the terminal's bell for a question, and when a long turn ends.")] = True

    # Knowledge
    semantic_memory: Annotated[bool, about("Also search memory by meaning; downloads a model.")] = False
    embedding_model: Annotated[str, about("The model for semantic_memory.", metavar="NAME")] = (
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    )
    mcp_servers: Annotated[dict[str, dict[str, Any]], about("MCP servers, as in .mcp.json.", NO_FLAG)] = {}


class Settings(Options, frozen=True, kw_only=True):
    """The options in force, and where handrail is running. Paths are absolute and resolved."""

    workdir: Path
    home: Path
    """All stored state."""
    config_dir: Path
    """The user's config.toml, AGENTS.md and skills. The same as `home` under HANDRAIL_HOME."""
    environ: dict[str, str] = {}
    """The process's variables, and the providers' variables of a trusted `.env`."""
    origins: dict[str, str] = {}
    """Where each option that is not a default came from."""
    rule_origins: dict[str, str] = {}
    """Where each rule came from, under its kind and text, as in `deny read(a)`."""
    untrusted: dict[str, Standing] = {}
    """The project's files that the user has not accepted as they are now."""
    flags: dict[str, Any] = {}
    """The arguments with which they were loaded."""
    trusts_all: bool = False
    """`--trust` was given."""
    ask: tuple[str, ...] = ()
    """Rules for calls that are asked about in every mode."""
    hook_commands: "tuple[HookCommand, ...]" = ()
    """The hooks of all layers, and of Claude Code's files."""
    omissions: "tuple[Omission, ...]" = ()
    check_is_required: bool = False
    """The checks were given for this one task, so they run and must pass whatever the model did."""

    is_attempt: bool = False
    """The conversation that it belongs to has run the hooks for its start and for the task."""
    copy: Copied | None = None
    """Set if `workdir` is a worktree's or an attempt's copy of the workspace."""

    def __repr__(self) -> str:
        return f"<Settings for {self.workdir}>"  # the fields hold keys

    @property
    def user_home(self) -> Path:
        return _resolved(self.environ.get("HOME") or Path.home())

    @property
    def project_dir(self) -> Path:
        """Where the project's trust, rules and journals are stored. Its git worktrees share it."""
        return project_folder(self.home, self.copy.originals[0] if self.copy else self.workdir)

    @property
    def workspace_dir(self) -> Path:
        """Where what belongs to this one root is stored, such as its checkpoints."""
        return self.copy.folder if self.copy else state_folder(self.home, self.workdir)


@functools.cache  # each decision on a path asks for the home folder
def _resolved(folder: str | Path) -> Path:
    return Path(folder).resolve()
