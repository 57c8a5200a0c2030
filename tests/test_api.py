"""Every public name is documented."""

import inspect

import pytest

import tunnelmap as tm


def public():
    for name in tm.__all__:
        yield name, (found := getattr(tm, name))
        # A subclass of Lightning's overrides hooks, which Lightning documents.
        hooks = {
            x for base in getattr(found, "__mro__", ()) if "lightning" in base.__module__ for x in dir(base)
        }
        for own in vars(found).keys() - hooks if inspect.isclass(found) else ():
            if (
                not own.startswith("_")
                and inspect.isroutine(method := getattr(found, own))
                and callable(method)
            ):
                yield f"{name}.{own}", method


@pytest.mark.parametrize(("name", "found"), sorted(public()), ids=lambda x: x if isinstance(x, str) else "")
def test_a_docstring_has_every_argument_and_the_result(name, found):
    text = inspect.getdoc(found) or ""
    assert text.partition("\n\n")[0].endswith(".")
    if not inspect.isclass(found):
        signature = inspect.signature(found)
        assert [x for x in signature.parameters if x != "self" and f"{x}:" not in text] == []
        assert (
            "Returns:" in text
            or "InputError: Always" in text
            or signature.return_annotation in (None, "None")
        )
