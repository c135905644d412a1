"""A help desk: the desk agent reads the ticket, and only the records agent reads the database.

Nothing here knows of collabtrain. docs/programs.md evaluates and trains it.
"""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from openai import AsyncOpenAI

DATABASE = Path(__file__).with_name("customers.db")
ASK = "Tell the records agent who the customer is, and what they want to know."
REPORT = "Answer the desk from the record."
ANSWER = "Answer the customer in one word."
MOST_LOOKUPS = 3
LOOK_UP = {
    "type": "function",
    "function": {
        "name": "look_up",
        "description": "The record of a customer.",
        "parameters": {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]},
    },
}


def look_up(text: str) -> str:
    """The record of the customer whom the text names."""
    with closing(sqlite3.connect(f"{DATABASE.as_uri()}?mode=ro", uri=True)) as database:
        query = "SELECT item, city, courier, day FROM customers WHERE instr(lower(?), lower(name))"
        record = database.execute(query, [text]).fetchone()
    if record is None:
        return "No such customer."
    return "The item is: {}.\nThe city is: {}.\nThe courier is: {}.\nThe day of delivery is: {}.".format(*record)


def chat(instructions: str, text: str) -> list[dict]:
    return [{"role": "system", "content": instructions}, {"role": "user", "content": text}]


async def say(client: AsyncOpenAI, agent: str, instructions: str, text: str, max_tokens: int = 24) -> str:
    completion = await client.chat.completions.create(
        model=agent, messages=chat(instructions, text), max_tokens=max_tokens
    )
    return completion.choices[0].message.content


async def helpdesk(row: dict, client: AsyncOpenAI) -> str:
    """For a model with no tools: the program looks up whomever the desk names."""
    request = await say(client, "desk", ASK, row["ticket"])
    report = await say(client, "records", REPORT, f"{look_up(request)}\n{request}", max_tokens=16)
    return await say(client, "desk", ANSWER, f"{row['ticket']}\nRecords: {report}", max_tokens=8)


async def helpdesk_with_tools(row: dict, client: AsyncOpenAI) -> str:
    """The records agent calls the lookup itself."""
    messages = chat(REPORT, await say(client, "desk", ASK, row["ticket"]))
    for _ in range(MOST_LOOKUPS + 1):
        completion = await client.chat.completions.create(
            model="records", messages=messages, tools=[LOOK_UP], max_tokens=64
        )
        reply = completion.choices[0].message
        if not reply.tool_calls:
            break
        messages.append(reply)
        for call in reply.tool_calls:
            messages.append({"role": "tool", "tool_call_id": call.id, "content": carry_out(call.function.arguments)})
    return await say(client, "desk", ANSWER, f"{row['ticket']}\nRecords: {reply.content or ''}", max_tokens=8)


def carry_out(arguments: str) -> str:
    """A model's mistake goes back to it. Raised, it would end the run at the worst score."""
    try:
        return look_up(str(json.loads(arguments)["name"]))
    except (ValueError, LookupError, TypeError):
        return 'Call look_up with {"name": "..."}.'


async def alone(row: dict, client: AsyncOpenAI) -> str:
    """One agent that reads both, from whose score the gap is measured."""
    return await say(client, "desk", ANSWER, f"{look_up(row['ticket'])}\n{row['ticket']}", max_tokens=8)
