"""The types of argument that several commands take."""

from pathlib import Path

from tunnelmap.arguments import checked_path


def folder_path(text: str) -> Path:
    return checked_path("DIR", text)
