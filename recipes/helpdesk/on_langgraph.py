"""The help desk with tools, on LangGraph. Install the extra `frameworks` for it."""

from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.runtime import Runtime
from openai import AsyncOpenAI

from recipes.helpdesk import app


class State(MessagesState):
    """Its messages are those of the records agent."""

    ticket: str
    answer: str


@tool
def look_up(name: str) -> str:
    """The record of a customer."""
    return app.look_up(name)


def model(name: str, runtime: Runtime, max_tokens: int) -> ChatOpenAI:
    client = runtime.context["client"]
    clients = {"root_async_client": client, "async_client": client.chat.completions}
    return ChatOpenAI(model=name, api_key="none", max_tokens=max_tokens, use_responses_api=False, **clients)


async def ask(state: State, runtime: Runtime) -> dict:
    request = await model("desk", runtime, 24).ainvoke(app.chat(app.ASK, state["ticket"]))
    return {"messages": [SystemMessage(app.REPORT), HumanMessage(request.text)]}


async def records(state: State, runtime: Runtime) -> dict:
    return {"messages": [await model("records", runtime, 64).bind_tools([look_up]).ainvoke(state["messages"])]}


async def answer(state: State, runtime: Runtime) -> dict:
    text = f"{state['ticket']}\nRecords: {state['messages'][-1].text}"
    return {"answer": (await model("desk", runtime, 8).ainvoke(app.chat(app.ANSWER, text))).text}


builder = StateGraph(State).add_node(ask).add_node(records).add_node(answer).add_node("tools", ToolNode([look_up]))
builder.add_edge(START, "ask").add_edge("ask", "records").add_edge("tools", "records")
builder.add_conditional_edges("records", tools_condition, {"tools": "tools", "__end__": "answer"})
graph = builder.compile()


async def helpdesk(row: dict, client: AsyncOpenAI) -> str:
    return (await graph.ainvoke({"ticket": row["ticket"]}, context={"client": client}))["answer"]
