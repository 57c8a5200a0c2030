"""Fills the templates of the package's web pages."""

import jinja2

_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("tunnelmap", "."), autoescape=True, undefined=jinja2.StrictUndefined
)


def rendered(template: str, **values: object) -> bytes:
    """`template` is a path within the package. Every value is escaped."""
    return _ENVIRONMENT.get_template(template).render(values).encode(errors="replace")
