// Replies that call no tool, and yet are no answer.
import { isObject, jsonIn } from '../formats/json.js'
import type { ModelRequest } from '../providers/model.js'
import { wireName } from '../providers/names.js'

/** For each kind: the warning for the user, what was wrong with it, and what the model is asked to do. */
export const NON_ANSWERS = {
  empty_reply: {
    warning: 'The model ended with an empty answer, and is asked again.',
    fault: 'was empty.',
    // Ollama returns a call that it cannot parse as an empty reply.
    advice: 'Give your final answer, or call one of your tools by its exact name.',
  },
  call_as_text: {
    warning:
      'The model wrote a tool call as text, and is asked again. If that goes on, check the chat template and the ' +
      'tool parser of its server.',
    fault: 'held a tool call as plain text, so no tool ran.',
    advice: 'Make a real tool call, or give your final answer with no call in it.',
  },
}

export type NonAnswer = keyof typeof NON_ANSWERS

/** How the chat formats of Hermes, Qwen, Mistral, Llama, Kimi, DeepSeek, gpt-oss, Gemini and Claude open a call. */
const CALL_MARK =
  /<tool_calls?>|<function[= ]|<function_calls>|<invoke name=|\[TOOL_CALLS\]|<\|(python_tag|tool_call\w*)\|>|<｜(tool▁call|DSML)|\bto=functions\.|^```tool_(code|call)/m
const CODE = /^```(?!tool_)[^]*?^```|`[^`\n]+`/gm
const FENCED = /```(?:json)?\s*\n([^]*?)```\s*$/
const ARGUMENT_KEYS = ['arguments', 'parameters', 'args', 'input']

type Asked = Pick<ModelRequest, 'tools' | 'outputSchema'>

/** Why the text of a reply with no calls is not an answer, if it is not. */
export function nonAnswerOf(text: string, asked: Asked): NonAnswer | undefined {
  if (text.trim() === '') return 'empty_reply'
  return asked.tools.length > 0 && holdsCall(text.trim(), asked) ? 'call_as_text' : undefined
}

function holdsCall(text: string, { tools, outputSchema }: Asked): boolean {
  const names = tools.flatMap(({ name }) => [name, wireName(name)])
  const json = jsonIn(text)
  if (json === undefined) {
    // An answer may speak of these marks. It then quotes them as code, or names no tool after them.
    const prose = text.replace(CODE, '')
    const at = prose.search(CALL_MARK)
    if (at === 0 || (at > 0 && names.some((name) => prose.includes(name, at)))) return true
  }
  // A typed answer may be meant to describe a call.
  const keys = ARGUMENT_KEYS.filter((key) => !JSON.stringify(outputSchema ?? {}).includes(`"${key}":`))
  const isCall = (value: unknown): boolean => {
    const call = isObject(value) && isObject(value.function) ? value.function : value
    return isObject(call) && names.some((name) => name === call.name) && keys.some((key) => key in call)
  }
  return [json ?? jsonIn(FENCED.exec(text)?.[1] ?? text.slice(text.search(/^[[{]/m)))].flat().some(isCall)
}
