import { createOpenAICompatible } from '@ai-sdk/openai-compatible'
import { stepCountIs, streamText, tool } from 'ai'
import { z } from 'zod'
import { MODEL, PROMPT, ROUNDS, TOOL } from './script.js'

export function converse({ url }, readPage) {
  const provider = createOpenAICompatible({ name: 'local', baseURL: url, includeUsage: true })
  const inputSchema = z.object({ page: z.number() })
  return streamText({
    model: provider(MODEL),
    prompt: PROMPT,
    tools: { [TOOL.name]: tool({ description: TOOL.description, inputSchema, execute: readPage }) },
    stopWhen: stepCountIs(ROUNDS),
    experimental_telemetry: { isEnabled: false },
  }).text
}
