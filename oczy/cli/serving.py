"""The command that puts a learning assistant behind an OpenAI-compatible endpoint."""

from dataclasses import replace
from typing import Annotated

from typer import Context, Option, Typer

from oczy.cli.options import with_request
from oczy.core.extras import require_extra
from oczy.pipeline.configure import Request
from oczy.store.runs import default_home

commands = Typer()


@commands.command()
@with_request("model upstream upstream_model config overrides")
def serve(
    request: Request,
    context: Context,
    run: Annotated[
        str | None,
        Option(
            "--run",
            metavar="RUN",
            help="Use the model, settings and critic of this run. Default: the bundled reader.",
        ),
    ] = None,
    adapter: Annotated[
        list[str] | None,
        Option(metavar="RUN", help="Answer as `oczy` with this consolidation's adapter. Repeatable."),
    ] = None,
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 takes a free one.")] = 8000,
    host: Annotated[str, Option(metavar="ADDRESS", help="Any but loopback needs a key.")] = "127.0.0.1",
    api_key: Annotated[
        str | None, Option(metavar="KEY", envvar="OCZY_API_KEY", help="The key that clients must send.")
    ] = None,
    dataset: Annotated[
        str,
        Option(metavar="NAME", help="The dataset to log to, and the memories' name. An adapter has its own."),
    ] = "served",
    user_header: Annotated[
        str | None,
        Option(metavar="NAME", help="The header that names the user, such as X-OpenWebUI-User-Id."),
    ] = None,
    allow_origin: Annotated[
        list[str] | None, Option(metavar="ORIGIN", help="Let this site's web pages in. Repeatable.")
    ] = None,
) -> None:
    """Serve an OpenAI-compatible endpoint that learns from corrections."""
    require_extra("serve", "serve")
    from oczy.serving.access import Access
    from oczy.serving.launch import serve as launch

    source = context.get_parameter_source("dataset")
    named = dataset if source and source.name != "DEFAULT" else None
    access = Access(api_key, allow_origin or (), user_header)
    launch(default_home(), replace(request, logs=named, critic_run=run), host, port, access, adapter or ())
