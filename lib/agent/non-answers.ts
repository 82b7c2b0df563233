// Replies that call no tool but are not an answer either.
import { jsonIn } from '../formats/json.js'
import { wireName, type ModelRequest } from '../providers/index.js'

/** For each kind: the warning for the user, and the fault and advice that are sent to the model. */
export const NON_ANSWERS = {
  empty_reply: {
    warning: 'The model ended with an empty answer.',
    fault: 'was empty.',
    // Ollama returns a call that it cannot parse as an empty reply.
    advice: 'Give your final answer, or call one of your tools by its exact name.',
  },
  call_as_text: {
    warning:
      'The model wrote a tool call as text, which can mean that the chat template or the tool parser of its server is ' +
      'wrong.',
    fault: 'held a tool call as plain text, so no tool ran.',
    advice: 'Make a real tool call, or give your final answer with no call in it.',
  },
}

export type NonAnswer = keyof typeof NON_ANSWERS

/** How the chat formats of Hermes, Qwen, Mistral, Llama, Kimi, DeepSeek, gpt-oss, Gemini and Claude open a call. */
const CALL_MARKER =
  /<(tool|function)_calls?>|<function[= ]|<invoke name=|\[TOOL_CALLS\]|<\|(python_tag|tool_call\w*)\|>|<｜(tool▁call|DSML)|\bto=functions\.|^```tool_(code|call)/m
const CODE = /^```(?!tool_)[^]*?^```|`[^`\n]+`/gm
const JSON_NAME = /"name": ?"(?:(?:functions|default_api)[.:])?([^"\n]{1,128})"/g
const PYTHON_CALL = /^\[?([\w.-]{1,128})\([^]*\)\]?$/
const ARGUMENT_KEYS = ['arguments', 'parameters', 'args', 'input']

type RequestShape = Pick<ModelRequest, 'tools' | 'outputSchema'>

/** Classifies the text of a reply that has no tool calls. Returns undefined if it is an answer. */
export function nonAnswerOf(text: string, request: RequestShape): NonAnswer | undefined {
  if (text.trim() === '') return 'empty_reply'
  return request.tools.length > 0 && containsCall(text.trim(), request) ? 'call_as_text' : undefined
}

function containsCall(text: string, { tools, outputSchema }: RequestShape): boolean {
  const names = new Set(tools.flatMap(({ name }) => [name, wireName(name)]))
  const isOffered = (name = ''): boolean => names.has(name)

  // A typed answer may be meant to describe a call.
  const schema = JSON.stringify(outputSchema ?? {})
  const hasArguments = ARGUMENT_KEYS.some((key) => text.includes(`"${key}":`) && !schema.includes(`"${key}":`))
  if (hasArguments && [...text.matchAll(JSON_NAME)].some(([, name]) => isOffered(name))) return true
  if (jsonIn(text) !== undefined) return false

  // An answer may mention these markers. It then quotes them as code, or names no tool after them.
  const prose = text.replace(CODE, '')
  const at = prose.search(CALL_MARKER)
  const words = at < 0 ? [] : prose.slice(at).split(/[^\w.-]+|\.(?!\w)|\b(?:functions|default_api)\./)
  return at === 0 || words.some(isOffered) || isOffered(PYTHON_CALL.exec(text)?.[1])
}
