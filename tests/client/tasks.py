"""Functions for tests to call. It is copied into their directory, and imports little at first."""

import os
import sys
import time


class TooLarge(Exception):
    pass


def echo(*args, **kwargs):
    return [args, kwargs]


def square(number):
    return number * number


def pid(text=None):
    if text:
        print(text)
        os.write(2, text.upper().encode() + b"\n")
    return os.getpid()


def refuse(message):
    raise TooLarge(message)


def fail_once():
    assert os.environ["TUIRUNNER_ATTEMPT"] == "2"
    return "second time"


def run(code):
    """Any statements, which leave their value in `result`."""
    scope = {"os": os, "sys": sys, "time": time}
    exec(code, scope)
    return scope.get("result")


def wait_for(path):
    print(os.getpid())
    while not os.path.exists(path):
        time.sleep(0.01)
    print("end")
    return os.getpid()


async def with_asyncio(value):
    import asyncio

    return await asyncio.sleep(0, value)


async def with_trio(value):
    import trio

    await trio.lowlevel.checkpoint()
    return value
