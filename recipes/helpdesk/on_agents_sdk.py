"""The help desk with tools, on the OpenAI Agents SDK. Install the extra `frameworks` for it."""

from agents import Agent, ModelSettings, OpenAIChatCompletionsModel, RunConfig, Runner, function_tool
from openai import AsyncOpenAI

from recipes.helpdesk import app


@function_tool
def look_up(name: str) -> str:
    """The record of a customer."""
    return app.look_up(name)


async def helpdesk(row: dict, client: AsyncOpenAI) -> str:
    async def run(name: str, instructions: str, text: str, max_tokens: int, tools: tuple = ()) -> str:
        model = OpenAIChatCompletionsModel(name, client)  # the SDK's default is the Responses API
        settings = ModelSettings(max_tokens=max_tokens)
        agent = Agent(name, instructions=instructions, model=model, model_settings=settings, tools=list(tools))
        # Tracing would send every prompt to OpenAI.
        return (await Runner.run(agent, text, run_config=RunConfig(tracing_disabled=True))).final_output

    request = await run("desk", app.ASK, row["ticket"], 24)
    report = await run("records", app.REPORT, request, 64, (look_up,))
    return await run("desk", app.ANSWER, f"{row['ticket']}\nRecords: {report}", 8)
