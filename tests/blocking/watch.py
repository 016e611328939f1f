"""Runs a program under gdb, and notes the thread's stack at each of its calls on a file.

The file `calls` gets a line for each call that a task of the runtime makes: `handed-over` if its
thread has given its other tasks away first, and else `blocking` with the functions that led to it.
Looking a name up reads files too, so it shows in the same way.
"""

import gdb

CALLS = "group:file openat2 statx fsync fdatasync ftruncate getdents64 flock"
# The kernel knows these by heart: /proc, the working folder, and a device that TLS looks for once.
HARMLESS = ("HelperAllocator", "getcwd", "do_sysgenid_init")


def callers_within_task() -> list[str]:
    names, frame = [], gdb.newest_frame()
    while frame:
        names.append(frame.name() or "?")
        if "::run_task" in names[-1]:
            return names
        frame = frame.older()
    return []


gdb.execute("handle SIGTERM SIGPIPE SIGILL SIGSEGV nostop noprint pass")
gdb.execute(f"catch syscall {CALLS}")
gdb.execute("run")
with open("calls", "w") as calls:
    while gdb.selected_inferior().pid:
        stack = " < ".join(callers_within_task())
        if "block_in_place" in stack:
            print("handed-over", file=calls)
        elif stack and not any(name in stack for name in HARMLESS):
            print("blocking", stack, file=calls)
        gdb.execute("continue")
