"""`turnscope mcp`."""

import gc

import click

from turnscope.cli.options import db_option
from turnscope.settings import Settings


@click.command()
@click.option("--allow-feedback", is_flag=True, help="Also let the assistant mark sessions.")
@db_option
def command(allow_feedback: bool, settings: Settings) -> None:
    """Serve the store to a coding assistant, over MCP on stdio.

    For example: claude mcp add turnscope -- turnscope mcp
    """
    import asyncio

    gc.disable()  # loading makes no garbage, and collecting would be a quarter of its time
    try:
        from turnscope.handoff.mcp_server import StoreServer
        from turnscope.handoff.served_store import ServedStore
    except ImportError as error:
        if (error.name or "").partition(".")[0] != "mcp":
            raise
        problem = "this needs version 2 of the MCP SDK: install turnscope with its extra"
        raise click.ClickException(f"{problem}, as in pip install 'turnscope[mcp]'") from None
    finally:
        gc.enable()
    gc.freeze()  # or each full collection would go through all that is now loaded
    with ServedStore(settings) as store:
        asyncio.run(StoreServer(store, allow_feedback).serve())
