"""evals image: the image that agents and checks run in."""

from contextlib import closing

import click


@click.group()
def image() -> None:
    """Build the container image that agents run in."""


@image.command()
@click.option(
    "--tag", help="The image's name. Default: localhost/evals-agent, which experiments use by default."
)
@click.option(
    "--base",
    help="Build on this image instead of the official Node image. It must be Debian 12 with Node 22.19 or "
    "newer.",
)
@click.option("--network", help="The network that the build uses, such as host.")
@click.option(
    "--push",
    is_flag=True,
    help="Push the image to the registry that --tag names, where a cluster can pull it.",
)
def build(tag: str | None, base: str | None, network: str | None, push: bool) -> None:
    """Build an image with Node, Pi, git, Python and bun on Docker or Podman, and print its digest."""
    from evals_dagster.environments.docker.engine import DockerEngine
    from evals_dagster.environments.errors import BuildFailed
    from evals_dagster.environments.specs import AGENT_CONTAINERFILE
    from evals_dagster.spec.experiment import DEFAULT_IMAGE
    from evals_dagster.spec.files import Tree

    tag, context = tag or DEFAULT_IMAGE, Tree.of({"Dockerfile": AGENT_CONTAINERFILE.read_bytes()})
    if push and tag.startswith("localhost/"):
        raise click.UsageError(
            "--push needs a name in a registry, such as --tag registry.example.org/evals-agent"
        )
    with closing(DockerEngine.connect()) as engine:
        try:
            for text in engine.build(tag, context, network, buildargs={"BASE": base} if base else None):
                click.echo(text, nl=False, err=True)
        except BuildFailed as error:
            raise BuildFailed(
                f"the build failed ({error}); if it could not download, try --network host, "
                "or name a base image that is at hand with --base"
            ) from None
        digest = engine.push(tag, tag) if push else engine.resolve(tag)
        click.echo(f'container: {{image: "{tag}", digest: "{digest}"}}')
