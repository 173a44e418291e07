"""Finds out which program a server is, so as to use all that it shows.

The provider's name does not say, as any of them can be reached as `server` or as `openai`.
"""

from soup_tui.engine.core.errors import InputError
from soup_tui.engine.core.wording import option_name
from soup_tui.engine.inference.client import Client
from soup_tui.engine.serving.parity.servers.compatible import CompatibleServer
from soup_tui.engine.serving.parity.servers.connection import Connection
from soup_tui.engine.serving.parity.servers.llamacpp import LlamaCppServer
from soup_tui.engine.serving.parity.servers.ollama import OllamaServer
from soup_tui.engine.serving.parity.servers.vllm import VllmServer

PROVIDERS = ("ollama", "llamacpp", "vllm", "server", "openai")


def connect(client: Client) -> CompatibleServer:
    """Raises an error if the server cannot be reached, or if it is not clear which model is meant."""
    if client.provider.name not in PROVIDERS or client.name == "api.openai.com":
        raise InputError(
            f"{client.provider.name} does not serve a run's model. Give your own server's address with "
            f"{option_name('base_url')}, and one of these as {option_name('provider')}: "
            f"{', '.join(PROVIDERS)}."
        )
    connection = Connection(client)
    # This request comes first, as it is the one that fails if the server cannot be reached.
    lists_models = bool(connection.listing)
    with connection.reading():
        # llama-server comes first, as it imitates some routes of both of the others.
        for server_type in (LlamaCppServer, OllamaServer, VllmServer):
            if server := server_type.detect(connection):
                return server
    if client.provider.name == "ollama" and not lists_models:  # A proxy may pass on only /api/chat.
        return OllamaServer(connection)
    return CompatibleServer(connection)
