"""Other stacks' outputs, and how the program ends on an error."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pulumi

from kilonode.core import findings

from ..config.errors import ConfigError


@contextmanager
def reported() -> Iterator[None]:
    """Ends the program on a mistake in the settings, with no traceback, and on one of ours, with no value."""
    try:
        yield
    except ConfigError as error:
        raise pulumi.RunError(findings.record(str(error), bad_input=True)) from None
    except pulumi.RunError:
        raise
    except Exception as error:
        # Libraries quote what they could not read, or any part of it, and that may be a secret.
        places = "".join(traceback.format_tb(error.__traceback__)[1:])
        said = f"unexpected {type(error).__name__}. Its message is left out, since it may quote a secret"
        raise pulumi.RunError(f"{said}:\n{places}") from None


def full_name(name: str) -> str:
    """Of another stack."""
    return name if "/" in name else f"{pulumi.get_organization()}/{pulumi.get_project()}/{name}"


def outputs_of(name: str) -> dict[str, Any]:
    """A StackReference would give them only once other resources are on their way."""
    try:
        answer = pulumi.runtime.invoke("pulumi:pulumi:readStackOutputs", {"name": full_name(name)})
    except Exception as error:  # The SDK raises nothing narrower.
        raise pulumi.RunError(f"cannot read the stack {name}: {error}") from None
    return dict(answer.value.get("outputs") or {})
