"""Finds fonts for the characters of users' names that the usual one lacks, as in Chinese or Japanese."""

import functools
import warnings
from contextlib import suppress

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

from tunnelmap.errors import InputWarning


def drawable(text: str) -> str:
    """With an escape for each character that no installed font has, which would be drawn as a box."""
    if lacking := {
        character for character in text if not character.isascii() and not _family_with(character)
    }:
        note = (
            "no installed font has some characters of your names, so figures show their codes; install one, "
            "such as Noto Sans CJK, and delete fontlist-*.json from Matplotlib's cache folder"
        )
        warnings.warn(note, InputWarning, stacklevel=1)
    return "".join(f"[U+{ord(x):X}]" if x in lacking else x for x in text)


def with_fonts(figure: Figure) -> Figure:
    """Gives each text further fonts to fall back on, where its own lack a character."""
    for text in figure.findobj(Text):
        if others := {x for x in text.get_text() if not x.isascii()}:
            own = _characters(str(font_manager.findfont(text.get_fontproperties())))
            further = {_family_with(x) for x in others if ord(x) not in own} - {"", *text.get_fontfamily()}
            text.set_fontfamily([*text.get_fontfamily(), *sorted(further)])
    return figure


@functools.cache
def _characters(path: str) -> frozenset[int]:
    with suppress(OSError, RuntimeError):
        return frozenset(font_manager.get_font(path).get_charmap())
    return frozenset()


def _family_with(character: str) -> str:
    # The last resort has a box for every character.
    fonts = [
        x for x in font_manager.fontManager.ttflist if x.style == "normal" and "Last Resort" not in x.name
    ]
    fonts.sort(key=lambda font: (font.name != "DejaVu Sans", "Sans" not in font.name, font.name))
    return next((font.name for font in fonts if ord(character) in _characters(font.fname)), "")
