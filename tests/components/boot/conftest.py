"""Reads user data back as a machine would."""

import shlex
from ipaddress import IPv4Network

import pytest
import yaml

from kilonode.components.addresses import AddressPlan
from kilonode.components.config.cluster import Cluster


class Machine:
    def __init__(self, user_data):
        self.files = {file["path"]: file["content"] for file in yaml.safe_load(user_data)["write_files"]}

    def command(self, service):
        lines = self.files[f"/etc/systemd/system/{service}.service"].replace("\\\n", "").splitlines()
        (line,) = (line for line in lines if line.startswith("ExecStart="))
        return shlex.split(line.removeprefix("ExecStart="))

    def flags(self, service):
        return dict(argument.removeprefix("--").split("=", 1) for argument in self.command(service)[1:])

    def config(self, service):
        return yaml.safe_load(self.files[self.flags(service)["config"]])


@pytest.fixture
def machine():
    return Machine


@pytest.fixture
def cluster():
    return lambda **settings: Cluster.model_validate(settings)


@pytest.fixture
def plan():
    return AddressPlan(IPv4Network("10.4.0.0/15"), IPv4Network("172.16.0.0/16"))
