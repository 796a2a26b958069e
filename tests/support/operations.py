"""Operations of the Pulumi CLI that the command itself never runs."""


def refresh(workspace, stack, sets=()):
    return workspace.run("Refreshing", stack, sets, "refresh", "--yes", "--skip-preview")


def destroy(workspace, stack):
    return workspace.run("Destroying", stack, (), "destroy", "--yes", "--skip-preview")
