"""An agent on Python's openai package that knows nothing of Stepbook."""
from openai import OpenAI

TOOLS = [{"type": "function", "function": {"name": "bash", "parameters": {"type": "object", "properties": {}}}}]

client = OpenAI()
messages = [{"role": "user", "content": "Find it."}]
while True:
    message = client.chat.completions.create(model="gpt-4o-mini", messages=messages, tools=TOOLS).choices[0].message
    if "COMPLETE_TASK" in message.tool_calls[0].function.arguments:
        print("done")
        break
    messages.append(message)
    messages += [{"role": "tool", "tool_call_id": call.id, "content": "nothing"} for call in message.tool_calls]
