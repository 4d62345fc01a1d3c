"""A persistent Python session. It runs in whatever Python 3 an image has, so it uses nothing recent."""

import ast
import contextlib
import linecache
import os
import signal
import sys
import traceback
import types

# The guest opens these descriptors for every interpreter.
REPORTS = 7
NULL = 8

# main fills this module from magics.py, which the guest sends before the first script.
magics = types.ModuleType("magics")


def parse(source: str, name: str) -> ast.Module:
    """Parse source. Only what is not valid Python is searched for IPython's lines."""
    with contextlib.suppress(SyntaxError):
        return ast.parse(source, name)
    return ast.parse(str(magics.translate(source)), name)


def evaluate(source: str, name: str, module: types.ModuleType) -> None:
    """Run source, and print the value of a final expression as the interactive interpreter does."""
    linecache.cache[name] = (len(source), None, source.splitlines(True), name)
    tree = parse(source, name)
    last = [tree.body.pop()] if tree.body and isinstance(tree.body[-1], ast.Expr) else []
    exec(compile(tree, name, "exec"), module.__dict__)
    exec(compile(ast.Interactive(last), name, "single"), module.__dict__)


def run(source: str, name: str, module: types.ModuleType) -> int:
    """Run source and return an exit status. An interrupt raises an exception only inside this function."""
    try:
        try:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            evaluate(source, name, module)
        finally:
            signal.signal(signal.SIGINT, lambda *_: None)
    except SystemExit as stop:
        if stop.code is None or isinstance(stop.code, int):
            return stop.code or 0
        print(stop.code, file=sys.stderr)
        return 1
    except magics.UsageError as error:
        print("UsageError:", error, file=sys.stderr)
        return 1
    except BaseException as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != name:
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        return 1
    return 0


def main() -> None:
    """Serve scripts, each a length on a line and then that many bytes, until the input ends."""
    # The original reader may hold the magics and the first script already, so they must be read through it.
    exec(sys.stdin.buffer.read(int(sys.stdin.buffer.readline())), magics.__dict__)
    source = sys.stdin.buffer.read(int(sys.stdin.buffer.readline()))
    scripts = os.fdopen(os.dup(0), "rb")
    reports = os.dup(REPORTS)
    os.dup2(NULL, 0)
    os.close(REPORTS)
    os.close(NULL)
    sys.path.insert(0, "")
    # Scripts get a fresh main module. This name keeps the driver's own module alive.
    driver = sys.modules["__main__"]
    module = types.ModuleType(driver.__name__)
    sys.modules["__main__"] = module
    pid = os.getpid()
    count = 1
    while True:
        status = run(source.decode(errors="replace"), "<cell " + str(count) + ">", module)
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        if os.getpid() != pid:
            os._exit(status)  # The script forked, and only the parent may serve further scripts.
        os.write(reports, b"\0S%d \0" % status)
        size = scripts.readline()
        if not size:
            return
        count += 1
        source = scripts.read(int(size))


main()
