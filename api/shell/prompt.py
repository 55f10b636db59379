"""Reading statements from a terminal."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document
from prompt_toolkit.enums import DEFAULT_BUFFER
from prompt_toolkit.filters import has_focus
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.lexers import Lexer
from prompt_toolkit.output import ColorDepth, create_output
from prompt_toolkit.styles import Style

from ...engine.errors import Error
from ...engine.registry import FUNCTIONS
from ...engine.text import counted, one_line, printable
from ..cli.commands import program_version
from ..cli.terminal import complain, note
from . import manual
from .completion import SqlCompleter
from .interpreter import Interpreter
from .names import FIRST_WORDS, keywords
from .scripts import is_complete, pieces, words

_STYLE = {
    "prompt": "bold",
    "transaction": "bold ansiyellow",
    "keyword": "bold ansiblue",
    "ours": "ansimagenta",
    "string_const": "ansigreen",
    "numeric_const": "ansicyan",
    "comment": "italic ansibrightblack",
    "command": "bold",
}
# What people type when they want out, or help.
_WITHOUT_A_DOT = ("exit", "quit", "help")
_LONGEST_LABEL = 20
_EDITING = has_focus(DEFAULT_BUFFER)  # and not searching the history
_VERBS = {*FIRST_WORDS, "over", "partition", "between", "interval", "filter", "exclude", "view"}


def converse(shell: Interpreter, dataset: str | None) -> None:
    label = one_line(shell.db.path.resolve().name)[:_LONGEST_LABEL] if dataset else "splaydb"
    session = PromptSession[str](
        lambda: [
            ("class:prompt", label),
            ("class:transaction", "*" * shell.in_transaction),
            ("class:prompt", "> "),
        ],
        multiline=True,
        prompt_continuation=lambda width, *_: "...> ".rjust(width)[-width:],
        lexer=_Highlighter(),
        completer=SqlCompleter(lambda: shell.names),
        complete_while_typing=False,
        history=_history(),
        key_bindings=_keys(),
        style=Style.from_dict(_STYLE),
        color_depth=ColorDepth.MONOCHROME if os.environ.get("NO_COLOR") else None,
        enable_suspend=True,
        output=create_output(always_prefer_tty=True),
    )
    note(_greeting(shell, dataset))
    with suppress(EOFError), _without_echo():
        while not shell.has_quit:
            with suppress(KeyboardInterrupt):
                _answer(shell, session.prompt())
    if shell.in_transaction:
        shell.db.sql("ROLLBACK")
        note("The open transaction is rolled back.")


@contextmanager
def _without_echo() -> Iterator[None]:
    """What is typed or pasted while a statement runs shows at the next prompt, and only there."""
    if sys.platform == "win32":
        yield
        return
    import termios

    before, quiet = termios.tcgetattr(sys.stdin), termios.tcgetattr(sys.stdin)
    quiet[3] &= ~termios.ECHO
    termios.tcsetattr(sys.stdin, termios.TCSANOW, quiet)
    try:
        yield
    finally:
        with suppress(termios.error):  # the terminal may be gone
            termios.tcsetattr(sys.stdin, termios.TCSANOW, before)


def _greeting(shell: Interpreter, dataset: str | None) -> str:
    where = f"{dataset}: {counted(len(shell.db.tables), 'table')}"
    if not shell.db.version:
        where = f"{dataset}, which is new" if dataset else "a temporary data set"
    return f"splaydb {program_version()} on {where}.\nEnd a statement with ;. For more, type .help."


def _answer(shell: Interpreter, text: str) -> None:
    try:
        shell.run(_as_meant(text))
    except KeyboardInterrupt:
        note("Cancelled.")
    except Error as error:
        kind = re.match(r"[A-Z][\w ]* Error: ", str(error))  # as DuckDB's messages start
        complain(str(error)[kind.end() if kind else 0 :], kind[0].strip() if kind else "Error:")
    except BrokenPipeError:
        raise
    except Exception as error:  # no reason to lose a transaction or temporary tables
        complain(f"{type(error).__name__}: {error}", "Error:")
    sys.stdout.flush()


def _as_meant(text: str) -> str:
    word = text.strip().removesuffix(";").lower()
    return f".{word}" if word in _WITHOUT_A_DOT else text


def _keys() -> KeyBindings:
    keys = KeyBindings()

    @keys.add("enter", filter=_EDITING)
    def enter(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.complete_state and buffer.complete_state.current_completion:
            buffer.complete_state = None
        elif is_complete(_as_meant(buffer.text)):
            buffer.validate_and_handle()
        else:
            buffer.newline(copy_margin=False)

    @keys.add("escape", "enter", filter=_EDITING)
    def new_line(event: KeyPressEvent) -> None:
        event.current_buffer.newline(copy_margin=False)

    @keys.add("tab", filter=_EDITING)
    def tab(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.complete_state:
            buffer.complete_next()
        elif not buffer.document.current_line_before_cursor.strip():
            buffer.insert_text("    ")
        else:
            found = list(buffer.completer.get_completions(buffer.document, CompleteEvent()))
            if len(found) == 1:
                buffer.apply_completion(found[0])
            elif found:
                buffer.start_completion(insert_common_part=True)

    return keys


class _Highlighter(Lexer):
    def lex_document(self, document: Document) -> Callable[[int], StyleAndTextTuples]:
        styles = [[""] * len(line) for line in document.lines]
        for piece in pieces(document.text):
            if piece.is_command:
                styles[piece.line] = ["class:command"] * len(styles[piece.line])
                continue
            flat, first = _styles(piece.text), 0
            for number, line in enumerate(piece.text.split("\n"), piece.line):
                styles[number], first = flat[first : first + len(line)], first + len(line) + 1

        def styled(number: int) -> StyleAndTextTuples:
            shown = map(_shown, document.lines[number])
            return list(zip(styles[number], shown, strict=True))

        return styled


def _styles(sql: str) -> list[str]:
    """One for each character."""
    styles, found = [""] * len(sql), words(sql)
    for word, following in zip(found, [*found[1:], None], strict=False):
        kind, is_call = word.kind, following is not None and following.text == "("
        if is_call and (word.lower in FUNCTIONS or word.lower in manual.TABLE_FUNCTIONS):
            kind = "ours"
        elif kind == "keyword" and not (
            keywords().get(word.lower) or word.text.isupper() or word.lower in _VERBS
        ):
            kind = ""  # such as time, which is likelier to be a column
        styles[word.start : word.end] = [f"class:{kind}"] * len(word.text)
    return styles


def _shown(character: str) -> str:
    """Completion can bring a stored name into the line."""
    return " " if character == "\t" else character if printable(character) == character else "�"


def _history_path() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
    return Path(os.environ.get("SPLAYDB_HISTORY") or Path(state, "splaydb", "history")).expanduser()


def _history() -> History:
    """Statements can hold secrets, so only their user may read the file."""
    try:
        (path := _history_path()).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
        if path.is_file():
            path.chmod(0o600)
    except (OSError, RuntimeError) as error:
        note(f"The history will not be kept: {error}")
        return InMemoryHistory()
    return _KeptHistory(path)


class _KeptHistory(FileHistory):
    def store_string(self, string: str) -> None:
        # It is made private again if it was deleted meanwhile, and a full disk stops no statement.
        with suppress(OSError, UnicodeError):
            os.close(os.open(self.filename, os.O_CREAT | os.O_RDWR, 0o600))
            super().store_string(string)
