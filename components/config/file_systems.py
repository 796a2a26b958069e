"""The `fileSystems` settings."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from .values import Line, Section, matching

FileSystemName = Annotated[
    str, AfterValidator(matching(r"[a-z]([-a-z0-9]{0,38}[a-z0-9])?", "up to 40 lower-case letters, digits and hyphens"))
]
_Export = Annotated[
    Line,
    AfterValidator(str.strip),
    AfterValidator(matching(r"(?a)[a-zA-Z0-9][-\w.]*:/(?!/)\S*", "SERVER:/PATH, as in 10.0.2.4:/home")),
]


def _split(options: Any) -> Any:
    """As `mount -o` takes them too, which is how Azure's portal shows them."""
    given = [options] if isinstance(options, str) else options
    if not isinstance(given, list) or not all(isinstance(each, str) for each in given):
        return options
    return [option for each in given for option in re.split(r"\s*,\s*", each.strip()) if option]


_Option = Annotated[str, AfterValidator(matching(r"(?a)\w[-\w.]*(=[-\w.:/]+)?", "a mount option such as nconnect=8"))]


class FileSystem(Section):
    nfs: _Export = Field(description="An export that exists already, as `SERVER:/PATH`.")
    options: Annotated[list[_Option], BeforeValidator(_split, json_schema_input_type=list[str] | str)] = Field(
        default=[], description="Mount options, such as `vers=4.1` and `nconnect=8`."
    )
    read_only: bool = Field(default=False, description="Whether pods may only read it.")
