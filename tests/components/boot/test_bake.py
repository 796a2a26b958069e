import shlex

import pytest

from kilonode.components.addons.catalog import agent_images
from kilonode.components.boot import bake

DIGEST = "sha256:" + "a" * 64


def preloaded(script):
    (line,) = (line for line in script.splitlines() if line.startswith("PRELOAD_IMAGES=("))
    return shlex.split(line.removeprefix("PRELOAD_IMAGES=(").removesuffix(")"))


@pytest.mark.parametrize(
    ("written", "full"),
    [
        ("python", "docker.io/library/python:latest"),
        ("python:3.13", "docker.io/library/python:3.13"),
        ("docker.io/python:3.13", "docker.io/library/python:3.13"),
        ("pytorch/pytorch:2.9", "docker.io/pytorch/pytorch:2.9"),
        ("registry:5000/job", "registry:5000/job:latest"),
        (f"nvcr.io/nvidia/pytorch:25.01@{DIGEST}", f"nvcr.io/nvidia/pytorch@{DIGEST}"),
    ],
)
def test_an_image_is_baked_under_the_name_that_the_kubelet_asks_for(cluster, written, full):
    assert full in preloaded(bake.script(cluster(image={"preload": [written]}), "worker", []))


def test_the_order_of_preloaded_images_makes_no_new_image(cluster):
    one, other = (cluster(image={"preload": images}) for images in (["a", "b"], ["b", "a", "a:latest"]))
    assert bake.script(one, "worker", []) == bake.script(other, "worker", [])


def test_only_a_gpu_image_has_the_driver_and_the_device_plugin(cluster):
    plain = bake.script(cluster(), "worker", agent_images(cluster(), gpus=False))
    gpu = bake.script(cluster(), "worker", agent_images(cluster(), gpus=True), driver="595")
    assert "nvidia-driver" not in plain and "device-plugin" not in plain
    assert "nvidia-container-toolkit" in gpu
    assert preloaded(gpu) == agent_images(cluster(), gpus=True)


def test_workers_settings_leave_the_control_plane_image_alone(cluster):
    changed = cluster(
        podNetwork="flannel", image={"preload": ["python"]}, pools={"gpu": {"vmSize": "Standard_NC24", "max": 9}}
    )
    assert bake.script(changed, "control-plane", []) == bake.script(cluster(), "control-plane", [])


def test_without_gangs_no_coscheduling_image_is_fetched(cluster):
    assert "scheduler-plugins" in bake.script(cluster(), "control-plane", [])
    assert "scheduler-plugins" not in bake.script(cluster(scheduler={"gang": False}), "control-plane", [])


def test_a_patch_release_and_a_mirror_reach_the_script(cluster):
    settings = cluster(kubernetesVersion="1.35.2", image={"mirror": "file:///srv/mirror/"})
    lines = bake.script(settings, "worker", []).splitlines()
    assert lines[:3] == ["#!/bin/bash", "MIRROR=file:///srv/mirror", "KUBERNETES=1.35.2"]
