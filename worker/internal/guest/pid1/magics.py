"""The IPython lines that models write out of habit, such as "!ls" and "%pip install".

session.py loads this module. It runs in whatever Python 3 an image has, so it uses nothing recent.
internal/lib/celexpr/ipython.go shows policies and checks the lines that reach a shell, and must be kept in step.
"""

import builtins
import importlib
import io
import os
import re
import shlex
import site
import subprocess
import sys
import tokenize
import types

SPECIAL_LINE = re.compile(
    r"(?P<indent>[ \t]*)(?:(?P<target>[A-Za-z_][\w.]*)[ \t]*=[ \t]*)?(?P<text>[!%].*|pip3?[ \t]+[a-z-]+.*)", re.DOTALL
)
# Single quotes are matched so that a $name between them is left for the shell, which does not expand it.
PLACEHOLDER = re.compile(r"(?<![$\\])\{(?P<expression>[^{}]+)\}|(?<![$\\])\$(?P<name>[A-Za-z_]\w*)|'[^'{]*'")
SHELL_ALIASES = ("cat", "conda", "cp", "ls", "mkdir", "mv", "rm", "rmdir")


class UsageError(Exception):
    """A magic was unknown or was given the wrong arguments."""


def translate(source: str) -> str:
    """Return source with each special line as a call to run_magic. Line numbers stay as they are."""
    if source.lstrip().startswith("%%"):
        head, _, body = source.lstrip().partition("\n")
        return as_call(head.strip(), body)
    done = []  # type: list[str]
    lines = iter(io.StringIO(source, newline=None))
    for line in lines:
        match = SPECIAL_LINE.match(line)
        if not match or not ends_between_statements("".join(done)):
            done.append(line)
            continue
        text = match.group("text")
        while text.endswith("\\\n"):
            text = text[:-2] + next(lines, "")
            done.append("\n")
        if match.group("target"):
            call = match.group("target") + " = " + as_call(text.strip(), "", True)
        else:
            call = as_call(text.strip())
        done.append(match.group("indent") + call + "\n")
    return "".join(done)


def as_call(*arguments: object) -> str:
    return "__magic__(" + ", ".join(map(repr, arguments)) + ")"


def ends_between_statements(source: str) -> bool:
    """Report whether the next line would start a statement, and not go on with a string or a bracket."""
    try:
        list(tokenize.generate_tokens(io.StringIO(source).readline))
    except (tokenize.TokenError, SyntaxError):
        return False
    return True


def run_magic(text: str, body: str = "", assigned: bool = False) -> object:
    """Carry out a special line. body is the rest of the cell, for a line that starts with "%%"."""
    text = expand(text, sys._getframe(1))
    if text.startswith("!"):
        return run_shell(text.lstrip("!"), assigned)
    name, arguments = (text.split(None, 1) + [""])[:2]
    try:
        if name.startswith("%%"):
            run_cell_magic(name[2:], arguments, body)
            return None
        return run_line_magic(name.lstrip("%"), arguments, assigned)
    except (OSError, ValueError) as error:
        raise UsageError(name + ": " + str(error)) from None


def expand(text: str, frame: types.FrameType) -> str:
    """Fill in {expression} and $name where they start with one of the cell's variables. The rest is the shell's."""
    variables = dict(frame.f_globals, **frame.f_locals)

    def value_of(match: "re.Match[str]") -> str:
        expression = match.group("expression") or match.group("name") or ""
        if not variables.keys() & set(re.findall(r"\w+", expression)):
            return match.group()
        try:
            return str(eval(expression, variables))
        except Exception:
            return match.group()  # It was not Python after all, but perhaps a program for awk.

    return PLACEHOLDER.sub(value_of, text)


def run_line_magic(name: str, arguments: str, assigned: bool) -> object:
    if name in ("pip", "pip3"):
        return run_shell(shlex.quote(sys.executable) + " -m pip " + arguments, assigned)
    if name in SHELL_ALIASES:
        return run_shell(name + " " + arguments, assigned)
    if name == "cd":
        os.chdir(os.path.expanduser(" ".join(shlex.split(arguments)) or "~"))
        print(os.getcwd())
        return None
    if name == "pwd":
        return os.getcwd()
    if name == "env":
        return read_or_set_variable(arguments)
    if name == "matplotlib":
        return None  # There is no screen, and matplotlib can tell.
    known = ", ".join("%" + known for known in sorted(SHELL_ALIASES + ("cd", "env", "matplotlib", "pip", "pwd")))
    raise UsageError("there is no line magic %" + name + "; there are: " + known)


def read_or_set_variable(arguments: str) -> object:
    if not arguments:
        return dict(os.environ)
    name, *value = re.split(r"\s*=\s*|\s+", arguments, maxsplit=1)
    if not value:
        return os.environ.get(name)
    os.environ[name] = value[0]
    return None


def run_cell_magic(name: str, arguments: str, body: str) -> None:
    words = shlex.split(arguments)
    if name in ("bash", "sh"):
        status = subprocess.call([name, "-c", body])
        notice_new_packages(body)
        raise SystemExit(status if status >= 0 else 128 - status)
    if name != "writefile":
        raise UsageError("there is no cell magic %%" + name + "; there are: %%bash, %%sh, %%writefile")
    paths = [word for word in words if word not in ("-a", "--append")]
    if len(paths) != 1:
        raise UsageError("%%writefile takes one path, and -a to append")
    with open(os.path.expanduser(paths[0]), "w" if paths == words else "a", encoding="utf-8") as file:
        file.write(body if body.endswith("\n") else body + "\n")
    print("Writing " + paths[0])


def run_shell(command: str, assigned: bool) -> "list[str] | None":
    """Run a command, and return its lines if they are assigned. As in IPython, its failure does not stop the cell."""
    shell = os.environ.get("SHELL") or "/bin/sh"
    output = subprocess.PIPE if assigned else None
    process = subprocess.Popen([shell, "-c", command], stdout=output, stderr=subprocess.STDOUT)
    text, _ = process.communicate()
    sys.modules["__main__"].__dict__["_exit_code"] = process.returncode
    notice_new_packages(command)
    return text.decode(errors="replace").splitlines() if assigned else None


def notice_new_packages(command: str) -> None:
    """Make what a command installed importable. Python reads its site folders and .pth files only at its start."""
    importlib.invalidate_caches()
    # The site module of an old virtualenv lacks these functions.
    if "pip" not in command or not hasattr(site, "getsitepackages"):
        return
    folders = site.getsitepackages()
    if site.ENABLE_USER_SITE:
        folders.append(site.getusersitepackages())
    for folder in filter(os.path.isdir, folders):
        site.addsitedir(folder)


# The translated lines find the function here, so that it is not among the cell's own variables.
builtins.__dict__["__magic__"] = run_magic
