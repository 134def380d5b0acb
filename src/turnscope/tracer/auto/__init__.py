"""`instrument`: traces a program that has not been changed for it.

Every Python process under `turnscope run` loads this as it starts. So it imports nothing, and only
says what to load when the program itself imports a library that we know.
"""

import os
from importlib import import_module

from turnscope.tracer.capture import program
from turnscope.tracer.imports import when_imported

STARTUP_FOLDER = os.path.join(os.path.dirname(__file__), "startup")  # noqa: PTH118, PTH120

# For each library, the module of this package that has its hooks.
_ADAPTERS = {
    **dict.fromkeys(("openai", "anthropic", "google.genai", "botocore"), "sdks"),
    **dict.fromkeys(("httpx", "httpx2", "requests"), "http"),
    **dict.fromkeys(("aiohttp", "urllib.request", "urllib3"), "http"),
    "agent_framework": "frameworks.microsoft",
    "agents": "frameworks.openai_agents",
    "agno": "frameworks.agno",
    "autogen_agentchat": "frameworks.autogen",
    "autogen_core": "frameworks.autogen",
    "crewai": "frameworks.crewai",
    "dspy": "frameworks.dspy",
    "google.adk": "frameworks.adk",
    "haystack": "frameworks.haystack",
    "langchain_core": "frameworks.langchain",
    "langchain_classic": "frameworks.langchain",
    "langgraph.pregel": "frameworks.langchain",
    "llama_index.core": "frameworks.llamaindex",
    "mcp": "frameworks.mcp",
    "mirascope": "frameworks.mirascope",
    "pydantic_ai": "frameworks.pydantic_ai",
    "smolagents": "frameworks.smolagents",
    "strands": "frameworks.strands",
    "workflows": "frameworks.llamaindex",
}


def instrument() -> None:
    """Trace this process and its Python subprocesses, as `turnscope run` does.

    Call it at any time, before or after a library is imported. A second call does nothing.
    """
    os.environ["PYTHONPATH"] = python_path()
    _start()


def start_in_subprocess() -> None:
    """Do the same in a process that has inherited the wish to, with its parent's settings."""
    for variable, value in list(os.environ.items()):
        if variable.startswith(program.HANDED_ON_PREFIX):
            os.environ[variable.replace(program.HANDED_ON_PREFIX, "TURNSCOPE_")] = value
    _start()


def python_path() -> str:
    """The value of PYTHONPATH under which Python calls `start_in_subprocess`."""
    entries = given.split(os.pathsep) if (given := os.environ.get("PYTHONPATH")) else []
    return os.pathsep.join([STARTUP_FOLDER, *(it for it in entries if it != STARTUP_FOLDER)])


def _start() -> None:
    if not program.is_instrumented:
        program.instrument()
        for library in _ADAPTERS:
            # Before its body, so that none of its modules is met when half imported.
            when_imported(library, _install, before_body=True)


def _install(library: str) -> None:
    from turnscope.errors import warn_once

    try:
        import_module(f"{__name__}.{_ADAPTERS[library]}").ADAPTER.install(library)
    except Exception as error:
        warn_once(f"trace {library}", error)
