"""Fills the templates of the package's web pages."""

import jinja2


def rendered(template: str, **values: object) -> bytes:
    """`template` is a path within the package. Every value is escaped."""
    loader = jinja2.PackageLoader("tunnelmap", ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    return environment.get_template(template).render(values).encode(errors="replace")
