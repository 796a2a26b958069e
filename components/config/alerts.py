"""The `alerts` settings. No message quotes a value, since each may hold a token."""

import json
import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr

from kilonode.core.errors import suggest

from .values import Section

_SERVICES = (
    "discord email incidentio jira mattermost msteams msteamsv2 opsgenie pagerduty pushover rocketchat slack sns "
    "telegram victorops webex webhook wechat"
)
_KINDS = [f"{service}_configs" for service in _SERVICES.split()]


def _url(url: SecretStr) -> SecretStr:
    if not re.fullmatch(r"https?://[^\s/?#].*", text := url.get_secret_value().strip()):
        raise ValueError("wanted an http or https URL")
    return SecretStr(text)


def _remote_url(url: SecretStr) -> SecretStr:
    if not re.fullmatch(
        r"https?://([^\s/?#]*@)?([-\w.]+|\[[\da-f:]+\])(:\d+)?([/?][^\s@]*)?\s*", url.get_secret_value()
    ):
        raise ValueError("wanted an http or https URL, with any / ? or # in a password written as %2F, %3F or %23")
    return url


def _receiver(given: Any) -> dict[str, Any]:
    """Alertmanager's own check of the values runs in the update. A `name`, as in its examples, is not needed."""
    receiver = {kind: configs for kind, configs in given.items() if kind != "name"} if isinstance(given, dict) else {}
    if not receiver:
        raise ValueError("wanted one of Alertmanager's receivers, as in {slack_configs: [{api_url: URL}]}")
    for kind, configs in receiver.items():
        if kind not in _KINDS:
            raise ValueError(f"Alertmanager has no {kind}{suggest(kind, _KINDS)}")
        if not (isinstance(configs, list) and configs and all(isinstance(each, dict) for each in configs)):
            raise ValueError(f"{kind} must be a list of one or more mappings")
    if found := re.search(r'"(\w+)_file":', json.dumps(receiver, default=str)):
        raise ValueError(f"{found[1]}_file names a file that Alertmanager's pod lacks; give {found[1]}")
    return receiver


_Url = Annotated[SecretStr, AfterValidator(_url)]


class Alerts(Section):
    receiver: Annotated[dict[str, Any], BeforeValidator(_receiver)] | None = Field(
        default=None, repr=False, description="One of Alertmanager's receivers, such as Slack. It is kept in a Secret."
    )
    webhook: _Url | None = Field(default=None, description="Where Alertmanager posts alerts, in its own format.")
    heartbeat: _Url | None = Field(default=None, description="Is posted to each minute while alerting works.")
    rules: list[str] = Field(default=[], description="Files of further alerting and recording rules for Prometheus.")
    remote_write: Annotated[SecretStr, AfterValidator(_remote_url)] | None = Field(
        default=None, description="Where Prometheus sends its samples. A login or a query is kept in a Secret."
    )
