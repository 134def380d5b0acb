"""Needs: pip install mirascope[openai]"""

from library import KEY, MODEL, PROMPT, URL, ask_all, find_book

# isort: split
from mirascope import llm

llm.register_provider("openai", base_url=URL, api_key=KEY)


@llm.call(f"openai/{MODEL}:completions", tools=[llm.tool(find_book)])
def librarian(request: str):
    return [llm.messages.system(PROMPT), llm.messages.user(request)]


def run(request):
    response = librarian(request)
    while response.tool_calls:
        response = response.resume(response.execute_tools())
    return response.text()


ask_all(run)
