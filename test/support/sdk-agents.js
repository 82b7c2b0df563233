// Agents as people have written them with other SDKs. Only their `fetch` is ours. This file is also a flow that runs one.
import { meteredFetch as fetch, z } from 'stepbook'

const PROMPT = 'Find it.'
const description = 'Looks something up.'
const parameters = { type: 'object', properties: { query: { type: 'string' } }, required: ['query'] }
const input = z.object({ query: z.string() })
const lookUp = ({ query }) => `nothing on ${query}`

async function openai(options) {
  const { default: OpenAI } = await import('openai')
  return new OpenAI({ ...options, fetch })
}

async function openaiChat(options, stream) {
  const client = await openai(options)
  const lookUpTool = { name: 'look_up', description, parameters, parse: JSON.parse, function: lookUp }
  const request = { model: 'gpt-4o-mini', messages: [{ role: 'user', content: PROMPT }], stream }
  const tools = [{ type: 'function', function: lookUpTool }]
  return client.chat.completions.runTools({ ...request, tools }, { maxChatCompletions: Infinity }).finalContent()
}

async function anthropic({ baseURL, apiKey }, isStreamed) {
  const { default: Anthropic } = await import('@anthropic-ai/sdk')
  const { messages: api } = new Anthropic({ baseURL: baseURL.replace(/\/v1$/, ''), apiKey, fetch })
  const messages = [{ role: 'user', content: PROMPT }]
  const tools = [{ name: 'look_up', description, input_schema: parameters }]
  for (;;) {
    const request = { model: 'claude-sonnet-4-6', max_tokens: 1000, messages, tools }
    const { content } = await (isStreamed ? api.stream(request).finalMessage() : api.create(request))
    const calls = content.filter(({ type }) => type === 'tool_use')
    if (calls.length === 0) return content[0].text
    const results = calls.map((call) => ({ type: 'tool_result', tool_use_id: call.id, content: lookUp(call.input) }))
    messages.push({ role: 'assistant', content }, { role: 'user', content: results })
  }
}

async function aiSdk(method, model) {
  const ai = await import('ai')
  const tools = { look_up: ai.tool({ description, inputSchema: input, execute: lookUp }) }
  const providerOptions = { openai: { store: false } }
  return (await ai[method]({ model, prompt: PROMPT, tools, stopWhen: () => false, providerOptions })).text
}

async function openaiAgents(options, stream) {
  const { Agent, OpenAIProvider, Runner, setTracingDisabled, tool } = await import('@openai/agents')
  setTracingDisabled(true)
  const runner = new Runner({ modelProvider: new OpenAIProvider({ openAIClient: await openai(options) }) })
  const tools = [tool({ name: 'look_up', description, parameters: input, execute: lookUp })]
  const agent = new Agent({ name: 'finder', instructions: 'Be brief.', model: 'gpt-4o-mini', tools })
  const result = await runner.run(agent, PROMPT, { maxTurns: 1e6, stream })
  await result.completed
  return result.finalOutput
}

/** Each is the protocol that it speaks, and a function from `{ baseURL, apiKey }` to its answer. */
export const SDK_AGENTS = {
  openai: ['chat', (options) => openaiChat(options, false)],
  'openai, streamed': ['chat', (options) => openaiChat(options, true)],
  '@anthropic-ai/sdk': ['anthropic', (options) => anthropic(options, false)],
  '@anthropic-ai/sdk, streamed': ['anthropic', (options) => anthropic(options, true)],
  ai: [
    'responses',
    async (options) =>
      aiSdk('generateText', (await import('@ai-sdk/openai')).createOpenAI({ ...options, fetch })('gpt-4o-mini')),
  ],
  'ai, streamed': [
    'anthropic',
    async (options) =>
      aiSdk(
        'streamText',
        (await import('@ai-sdk/anthropic')).createAnthropic({ ...options, fetch })('claude-sonnet-4-6'),
      ),
  ],
  '@openai/agents': ['responses', (options) => openaiAgents(options, false)],
  '@openai/agents, streamed': ['responses', (options) => openaiAgents(options, true)],
}

export default ({ sdk, baseURL }) =>
  SDK_AGENTS[sdk][1]({ baseURL, apiKey: process.env.OPENAI_API_KEY ?? process.env.ANTHROPIC_API_KEY })
